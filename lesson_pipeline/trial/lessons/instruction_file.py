"""One instruction file: its text, its parts, and its bytes once some parts are withheld."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from lesson_pipeline.catalog.documents import comments_in
from lesson_pipeline.catalog.saved_text import SavedText, split_lines
from lesson_pipeline.catalog.sections import wording_of
from lesson_pipeline.trial.lessons.loading import Source
from lesson_pipeline.trial.lessons.parts import Part, parse_parts

_TARGET_COMMENT = re.compile(r"<!--[ \t]*target[_ -]grade[ \t]*[:=][ \t]*[\"']?([^\s\"']+?)[\"']?[ \t]*-->", re.I)
_ITEM_MARK = re.compile(r"\A\s*(?:[-*+]|\d+[.)])\s")


@dataclass(eq=False)
class InstructionFile:
    path: Path
    """The real file."""
    source: Source
    saved: SavedText
    is_loaded: bool = True
    cut_at: int | None = None
    """The first line that is past Codex's cap."""
    keeps_title: bool = False
    """Whether its title stays when all of its sections are withheld."""

    @cached_property
    def lines(self) -> tuple[str, ...]:
        return split_lines(self.saved.text)

    @cached_property
    def root(self) -> Part:
        return parse_parts(self.saved.text)

    @cached_property
    def title(self) -> Part | None:
        """The section that holds all others."""
        sections = [part for part in self.root.children if part.kind == "section"]
        return sections[0] if len(sections) == 1 and self.lines[sections[0].lines.start][:2] != "##" else None

    @cached_property
    def wordings(self) -> dict[Part, str]:
        """By leaf. Equal for two that say the same, whatever their bullets or numbers."""
        return {leaf: wording_of(without_item_mark(self.text_of(leaf.lines))) for leaf in self.root.leaves}

    def text_of(self, lines: Iterable[int]) -> str:
        return "".join(self.lines[line] for line in lines)

    def without(self, leaves: Collection[Part], lines: Collection[int] = ()) -> SavedText:
        """Without these leaves and lines, and with no heading left over nothing and no gap in a list's numbers."""
        parts = list(self._emptied(self.root, leaves))
        gone = {line for part in parts for line in part.lines}
        leaf_ends = {leaf.lines.stop for leaf in self.wordings}
        headings = {part.lines.start for part in parts if part.kind == "section"}
        for is_gone, group in groupby(range(len(self.lines)), set(gone).__contains__):
            run = list(group)
            is_inner = is_gone and run[0] in leaf_ends and run[-1] + 1 < len(self.lines) and run[0] not in headings
            if is_inner and self.lines[run[0] - 1].strip() and not self.lines[run[-1]].strip():
                gone.remove(run[-1])  # This blank line ends the list whose last item goes.
        renumbered = self._renumbered(gone)
        gone.update(lines)
        kept = (renumbered.get(at, line) for at, line in enumerate(self.saved.lines) if at not in gone)
        return self.saved._replace(lines=tuple(kept))

    def _emptied(self, part: Part, leaves: Collection[Part]) -> Iterator[Part]:
        own = part.leaves
        if own and all(leaf in leaves for leaf in own) and not (self.keeps_title and part in (self.root, self.title)):
            yield part
        else:
            for child in part.children:
                yield from self._emptied(child, leaves)

    def _renumbered(self, gone: Collection[int]) -> dict[int, str]:
        n_gone: defaultdict[int, int] = defaultdict(int)
        lines = {}
        for item in self.root.walk():
            if item.list_start is None:
                continue
            if (at := item.lines.start) in gone:
                n_gone[item.list_start] += 1
            elif n_gone[item.list_start]:
                before, number, after = re.split(r"(\d+)", self.saved.lines[at], maxsplit=1)
                lines[at] = f"{before}{int(number) - n_gone[item.list_start]}{after}"
        return lines


def without_item_mark(text: str) -> str:
    return _ITEM_MARK.sub("", text)


def target_grade_in(text: str) -> str | None:
    """The grade that a comment such as `<!-- target_grade: uses_uv -->` names."""
    named = (_TARGET_COMMENT.fullmatch(comment[0]) for comment in comments_in(text))
    return next((found[1].lower() for found in named if found), None)


def without_target_comments(text: str) -> str:
    """Only Claude Code hides comments from the model, and a model that read this one would know what is graded."""
    for comment in reversed(comments_in(text)):
        if _TARGET_COMMENT.fullmatch(comment[0]):
            before, after = text[: comment.start()].rstrip(" \t"), text[comment.end() :]
            if before[-1:] in ("", "\n", "\r"):
                after = re.sub(r"\A[ \t]*(\r\n?|\n)?", "", after)
                after = after.lstrip("\r\n") if re.search(r"\n\r?\n\Z", before) else after
            text = before + after
    return text
