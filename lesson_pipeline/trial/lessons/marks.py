"""What sets a part of a file apart from its neighbours: it must stay, it is a safety rule, or it has a target grade."""

import os
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from lesson_pipeline.catalog.files import parse_lesson
from lesson_pipeline.catalog.instructions import imports_in
from lesson_pipeline.catalog.outline import managed_blocks
from lesson_pipeline.catalog.safety import safety_word
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, target_grade_in
from lesson_pipeline.trial.lessons.parts import Part
from lesson_pipeline.trial.lessons.splitting import Piece, Section

PAST_THE_CAP = "Codex stops reading before it gets there"


class Mark(NamedTuple):
    """What holds for a part, and so for all the parts inside it."""

    stays_because: str | None = None
    safety_word: str | None = None
    target_grade: str | None = None
    lead_in: str = ""
    """The heading and the sentences that lead to it, as "Never do these:" does."""

    @property
    def kind(self) -> tuple[str | None, bool, str | None]:
        """Parts can be one lesson only if they agree in this."""
        return self.stays_because, bool(self.safety_word), self.target_grade


def marks_of(file: InstructionFile) -> dict[Part, Mark]:
    managed = {line for block in managed_blocks(file.saved.text) for line in block}
    front_matter = parse_lesson("", file.path, file.saved.text)
    marks: dict[Part, Mark] = {}

    def reason_to_stay(part: Part, text: str) -> str | None:
        if file.cut_at is not None and part.lines.start >= file.cut_at:
            return PAST_THE_CAP
        if any(os.path.isfile(path) for path in imports_in(text.lstrip(), file.path.parent)):
            return "it imports another file" if part.kind not in ("file", "section") else None
        return "another tool manages it" if not part.children and not managed.isdisjoint(part.lines) else None

    def visit(part: Part, outer: Mark) -> None:
        text = said = file.text_of(part.frame)
        if part in (file.root, file.title):  # A title names the project, unless it is a rule's.
            said = f"# {part.title or file.path.stem}" if file.source.is_rule else ""
        elif part.kind == "section":
            said = f"# {part.title}"
        marks[part] = Mark(
            outer.stays_because or reason_to_stay(part, text),
            outer.safety_word or safety_word(said, "" if part.kind == "section" else outer.lead_in),
            target_grade_in(text) or outer.target_grade,
            outer.lead_in,
        )
        lead_in = said if part.kind == "section" else f"{outer.lead_in}\n{said}"
        for child in part.children:
            visit(child, marks[part]._replace(lead_in=lead_in))

    visit(file.root, Mark(target_grade=next(iter(front_matter.target_grades), None)))
    return marks


def uniform_pieces(section: Section, marks: Mapping[Part, Mark], copies: Collection[Part]) -> Iterator[Piece]:
    """The section without `copies`. A part of another kind is a piece of its own, and the rest keeps the id."""

    def kinds(part: Part) -> set[object]:
        return {marks[leaf].kind for leaf in part.leaves if leaf not in copies}

    def odd_runs(part: Part, usual: object) -> Iterator[list[Part]]:
        for reason, neighbours in groupby(part.children, lambda child: marks[child].stays_because):
            run = list(neighbours)
            if reason and len(set().union(*map(kinds, run))) == 1:
                yield run
                continue
            for child in run:
                yield from odd_runs(child, usual) if usual in kinds(child) else [[child]]

    def pieces_of(parts: list[Part]) -> Iterator[Piece]:
        found = set().union(*map(kinds, parts))
        runs = list(odd_runs(parts[0], marks[parts[0]].kind)) if len(found) > 1 else []
        odd = {leaf for run in runs for part in run for leaf in part.leaves}
        if (rest := Piece(section, parts, odd.union(copies))).leaves:
            yield rest
        for run in runs:
            yield from pieces_of(run)

    return pieces_of([section.part])
