"""A project's lessons: which text is one lesson, and whether a trial varies it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lesson_pipeline.catalog.documents import split_front_matter
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.safety import safety_word
from lesson_pipeline.catalog.sections import wording_of
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.core.paths import printable
from lesson_pipeline.trial.lessons.instruction_file import target_grade_in, without_item_mark, without_target_comments
from lesson_pipeline.trial.lessons.lesson_files import FileLesson
from lesson_pipeline.trial.lessons.loading import CLIENT_NAMES
from lesson_pipeline.trial.lessons.marks import uniform_pieces
from lesson_pipeline.trial.lessons.parts import Part
from lesson_pipeline.trial.lessons.reading import Instructions
from lesson_pipeline.trial.lessons.sectioning import copies_in, join_equal_sections, wording
from lesson_pipeline.trial.lessons.splitting import Piece, divide

NOT_NAMED = "`lessons` does not name it"
_LONGEST_OPENING = 50
"""In tokens. A short paragraph below the title says what the project is, and is no rule."""


@dataclass(frozen=True)
class FoundLesson:
    """A lesson with every place that holds it."""

    own_ids: tuple[str, ...]
    """Its id, and then those of the same text in other files."""
    path: Path
    title: str | None
    body: str
    version: str
    outer_ids: tuple[str, ...] = ()
    """Of the sections that it is a part of."""
    piece: Piece | None = None
    whole: FileLesson | None = None
    leaves: frozenset[Part] = frozenset()
    """What goes from instruction files when it is withheld, copies included."""
    target_grade: str | None = None
    safety_word: str | None = None
    is_loaded: bool = True
    fixed_because: str | None = None
    """Why no trial can vary it."""
    held_because: str | None = None
    """Why the user would not have it varied. Both sides of a comparison then get today's text."""

    @property
    def id(self) -> str:
        return self.own_ids[0]

    @property
    def ids(self) -> tuple[str, ...]:
        return self.own_ids + self.outer_ids

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.body)

    @property
    def stays_because(self) -> str | None:
        return self.fixed_because or self.held_because


def is_named(ids: Iterable[str], patterns: Collection[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in ids for pattern in patterns)


def find_lessons(
    found: Instructions,
    patterns: Sequence[str],
    known: Collection[str] = (),
    is_edited: Callable[[Part], bool] = lambda _: False,
) -> list[FoundLesson]:
    """In the order of their files.

    A part whose exact id is in `patterns`, in `known` or in the policy is one lesson, however long or short it is.
    In a comparison, a long lesson is divided until the leaves that `is_edited` are apart from the others.
    """
    wholes = [_from_file(found, one) for one in found.file_lessons]
    pieces, copies = _take_pieces(found, wholes, {*patterns, *known, *found.policy.exempt})
    all_ids = [name for piece in pieces for one in (piece, *piece.inner()) for name in one.ids]
    policy = found.policy.resolved(LessonIds([*all_ids, *(name for one in wholes for name in one.ids)]).resolve)
    exact = {*patterns, *known, *policy.exempt}

    def judged(lesson: FoundLesson) -> FoundLesson:
        if any(policy.class_of(name) == "exempt" for name in lesson.ids):
            return replace(lesson, held_because="it is exempt")
        if lesson.safety_word and not set(lesson.own_ids) & set(patterns):
            return replace(lesson, held_because=f'it says "{lesson.safety_word}", so it may be a safety rule')
        return lesson if is_named(lesson.ids, patterns) else replace(lesson, held_because=NOT_NAMED)

    def lesson_of(piece: Piece) -> FoundLesson:
        return judged(_from_piece(found, piece, copies, patterns))

    def must_divide(piece: Piece) -> bool:
        if piece.is_long and piece.ids[0] not in patterns and len(set(map(is_edited, piece.leaves))) > 1:
            return True
        inner = [one.ids[0] for one in piece.inner()]
        is_only_partly_named = not is_named(piece.ids, patterns) and is_named(inner, patterns)
        return is_only_partly_named or not exact.isdisjoint(inner)

    wholes = [judged(replace(one, leaves=_with_copies(one.leaves, copies))) for one in wholes]
    pieces = divide(
        pieces,
        [one.tokens for one in wholes if not one.stays_because],
        must_divide,
        stays_whole=lambda piece: not exact.isdisjoint(_own_ids(piece)),
        is_varied=lambda piece: not lesson_of(piece).stays_because,
    )
    places = {file: place for place, file in enumerate(found.documents)}
    pieces.sort(key=lambda piece: (places[piece.section.file], piece.lines[0]))
    return list(_with_unique_ids([*wholes, *map(lesson_of, pieces)]))


def _take_pieces(
    found: Instructions, wholes: list[FoundLesson], known: Collection[str]
) -> tuple[list[Piece], dict[Part, list[Part]]]:
    """The undivided pieces, and the copies of their leaves. A section with the text of one of `wholes` joins it."""
    by_wording = {wording_of(one.body): place for place, one in enumerate(wholes) if one.is_loaded}
    sections = []
    for section in found.sections:
        if (place := by_wording.get(wording(section))) is None:
            sections.append(replace(section, known=known))
        else:
            lesson = wholes[place]
            leaves = lesson.leaves | set(section.part.leaves)
            wholes[place] = replace(lesson, own_ids=(*lesson.own_ids, section.id), leaves=leaves)
    join_equal_sections(found.tree, sections)
    originals, copies = copies_in(found.tree, sections, found.marks), defaultdict(list)
    for copy, original in originals.items():
        copies[original].append(copy)
    return [piece for section in sections for piece in uniform_pieces(section, found.marks, originals)], copies


def _with_copies(leaves: Collection[Part], copies: dict[Part, list[Part]]) -> frozenset[Part]:
    return frozenset([*leaves, *(copy for leaf in leaves for copy in copies.get(leaf, ()))])


def _own_ids(piece: Piece) -> tuple[str, ...]:
    return piece.ids if piece.parts[0] is piece.section.part else piece.ids[:1]


def _from_file(found: Instructions, whole: FileLesson) -> FoundLesson:
    file, reason = whole.file, None
    if not whole.is_loaded:
        reason = f"{CLIENT_NAMES[str(found.agent)]} does not load it"
    elif not all(map(found.is_in_copy, whole.paths)):
        reason = "it is outside the workspace"
    body = without_target_comments(file.body).strip()
    return FoundLesson(
        own_ids=(file.lesson,),
        path=file.path,
        title=file.title,
        body=body,
        version=version_of(body),
        whole=whole,
        target_grade=next(iter(file.target_grades), None) or target_grade_in(file.body),
        safety_word=safety_word(body),
        is_loaded=whole.is_loaded,
        fixed_because=reason,
    )


def _from_piece(
    found: Instructions, piece: Piece, copies: dict[Part, list[Part]], patterns: Sequence[str]
) -> FoundLesson:
    section, mark, own_ids = piece.section, found.marks[piece.leaves[0]], _own_ids(piece)
    is_whole = piece.parts[0] is section.part
    text = without_target_comments(piece.text)
    body = split_front_matter(text)[1] if is_whole else text.rstrip()
    reason = mark.stays_because
    if not section.file.is_loaded:
        name = printable(found.tree.name(section.file.path).as_posix())
        reason = f"{CLIENT_NAMES[str(found.agent)]} does not load {name}"
    elif not reason and is_whole and _is_short_opening(piece) and section.id not in patterns:
        reason = "it only introduces its file"
    return FoundLesson(
        own_ids=own_ids,
        outer_ids=piece.ids[len(own_ids) :],
        path=section.file.path,
        title=piece.title,
        body=body,
        version=version_of(body if is_whole else without_item_mark(body)),
        piece=piece,
        leaves=_with_copies(piece.leaves, copies),
        target_grade=mark.target_grade,
        safety_word=mark.safety_word,
        is_loaded=section.file.is_loaded,
        fixed_because=reason,
    )


def _is_short_opening(piece: Piece) -> bool:
    is_prose = all(leaf.kind == "text" for leaf in piece.leaves)
    return piece.section.is_opening and is_prose and estimate_tokens(piece.text) <= _LONGEST_OPENING


def _with_unique_ids(lessons: Iterable[FoundLesson]) -> Iterator[FoundLesson]:
    """Two coins must never share a name, as the part `claude/git/push` and a lesson file of that id would."""
    n_seen: defaultdict[str, int] = defaultdict(int)
    for lesson in lessons:
        n_seen[lesson.id] += 1
        number = n_seen[lesson.id]
        yield lesson if number == 1 else replace(lesson, own_ids=(f"{lesson.id}~{number}", *lesson.own_ids[1:]))
