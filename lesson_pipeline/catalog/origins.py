"""The place of an imported lesson in the file that it came from: recording it, and putting the lesson back there.

A lesson records the title of the section above it and its own position. The title finds the place after other sections
have come or gone. The position tells equal titles apart, and stands in for a title that has been changed.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import yaml

from lesson_pipeline.catalog.documents import DocumentError, split_front_matter, without_comments
from lesson_pipeline.catalog.files import LessonFile, Origin, parse_lesson
from lesson_pipeline.catalog.instructions import AGENTS_FILE, CLAUDE_RULES
from lesson_pipeline.catalog.outline import Heading, has_no_hash_heading, headings_of
from lesson_pipeline.catalog.saved_text import SavedText, split_lines, with_line_end
from lesson_pipeline.catalog.yaml_edits import set_text
from lesson_pipeline.core.paths import realpath

SOURCES_BY_FOLDER = {
    "claude": ("CLAUDE.md", ".claude/CLAUDE.md"),
    "claude-local": ("CLAUDE.local.md",),
    "agents": (AGENTS_FILE,),
    "rules": (CLAUDE_RULES,),
}
"""An earlier release recorded no origin, so only the folder of its lessons tells where they came from."""
_USUAL_LEVEL = 2


class Imported(NamedTuple):
    """A lesson that came from an instructions file."""

    file: LessonFile
    origin: Origin
    saved: SavedText
    """The lesson's own file."""

    @property
    def text(self) -> str:
        """All that is below the front matter, as it was saved, but for the white space at its end."""
        return "".join(self.saved.lines[_front_matter_lines(self.saved.text).stop + 1 :]).rstrip()


class WholeFile(NamedTuple):
    """An instructions file with imported lessons in their places."""

    saved: SavedText
    owners: list[str | None]
    """The lesson of each line, or `None` for the file's own lines."""

    def without(self, lessons: Iterable[str]) -> SavedText:
        gone = set(lessons)
        kept = (line for line, owner in zip(self.saved.lines, self.owners, strict=True) if owner not in gone)
        return self.saved._replace(lines=tuple(kept))

    def places(self) -> dict[str, tuple[int, str]]:
        """Each lesson's `Origin.position` and `Origin.after`."""
        headings, places = headings_of(self.saved.text), {}
        for lesson in filter(None, dict.fromkeys(self.owners)):
            start = self.owners.index(lesson)
            above = [heading for heading in headings if heading.line < start]
            level = _level_of([heading for heading in headings if self.owners[heading.line] == lesson])
            titles = [one.title for one in above if one.level <= level and self.owners[one.line] is None]
            places[lesson] = (len(above) + 1, titles[-1] if titles else "")
        return places


class _Piece(NamedTuple):
    """The lines from one heading to the next. The first piece of a text has no heading, and level 0."""

    level: int
    title: str
    lines: Sequence[str]
    lesson: str | None


def imported_lessons(root: Path, lessons: Iterable[LessonFile]) -> dict[Path, list[Imported]]:
    """By the real file that they came from, and in its order. Those of unknown position come last."""
    by_source = defaultdict(list)
    for file in lessons:
        if origin := origin_of(root, file):
            by_source[realpath(root / origin.file)].append(Imported(file, origin, SavedText.read(file.path)))
    for imported in by_source.values():
        imported.sort(key=lambda one: (not one.origin.position, one.origin.position, one.file.lesson))
    return dict(by_source)


def put_back(saved: SavedText, imported: Sequence[Imported]) -> WholeFile:
    """A lesson whose text is in the file already is not put there a second time."""
    present = _told_lines(saved.text)
    missing = [one for one in imported if _told_lines(one.file.body) not in present]
    underlined = all(map(has_no_hash_heading, [saved.text, *(one.file.body for one in missing)]))
    pieces, earliest = _pieces(saved.lines, None, underlined), 1
    for one in imported:
        if one not in missing:
            title = title_of(one.file)
            earliest = max(earliest, next((at + 1 for at, piece in enumerate(pieces) if piece.title == title), 0))
            continue
        line_end = (saved.line_ends or one.saved.line_ends)[0]
        text = one.text + one.origin.ending
        lines = split_lines(text if one.origin.mixed_line_ends else with_line_end(text, line_end))
        own = [piece for piece in _pieces(lines, one.file.lesson, underlined) if piece.lines]
        at = _place(pieces, one.origin, _level_of(own), earliest)
        pieces[at:at], earliest = own, at + len(own)
    unplaced = {one.file.lesson for one in missing if not one.origin.position}
    whole = _joined(saved, pieces, unplaced)
    # Without its last accent, a file in Windows-1252 reads as UTF-8. It goes back to that if it can hold the text.
    if saved.encoding == "utf-8" and saved.text.isascii() and any(one.origin.encoding == "cp1252" for one in missing):
        with suppress(UnicodeEncodeError):
            whole.saved.text.encode("cp1252")
            return whole._replace(saved=whole.saved._replace(encoding="cp1252"))
    return whole


def with_origin(lesson: SavedText, origin: Origin) -> SavedText:
    """A lesson's file with this origin in its front matter. Raises `DocumentError`."""
    before = parse_lesson("", Path(), lesson.text)
    if before.origin == origin:
        return lesson
    given = {key: value for key, value in origin._asdict().items() if value != Origin._field_defaults.get(key)}
    record = "{" + ", ".join(f"{key}: {_as_yaml(value)}" for key, value in given.items()) + "}"
    lines, span = split_lines(lesson.text), _front_matter_lines(lesson.text)
    front_matter = set_text("".join(lines[span.start : span.stop]), "imported", "imported", record)
    text = "".join([*lines[: span.start], front_matter, *lines[span.stop :]])
    if parse_lesson("", Path(), text) != replace(before, origin=origin):
        raise DocumentError(f"its front matter cannot be edited safely; give it the line `imported: {record}`")
    return lesson.edited(text)


def title_of(file: LessonFile) -> str | None:
    """The first heading, at any level."""
    return next((heading.title for heading in headings_of(file.body)), None)


def origin_of(root: Path, file: LessonFile) -> Origin | None:
    """The recorded origin, or else the one that the lesson's folder suggests."""
    if file.origin:
        return file.origin
    folder, _, name = file.lesson.partition("/")
    source = next((source for source in SOURCES_BY_FOLDER.get(folder, ()) if os.path.exists(root / source)), None)
    if not (source and name and file.always):
        return None
    return Origin(f"{source}/{name}.md" if source == CLAUDE_RULES else source)


def _front_matter_lines(text: str) -> range:
    start = text.count("\n", 0, text.index("---")) + 1
    return range(start, start + (split_front_matter(text)[0] or "").count("\n"))


def _as_yaml(value: object) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    quoted: str = yaml.safe_dump(value, default_style='"', allow_unicode=True, width=float("inf"))
    return quoted.strip().replace("--", r"-\x2d")  # Some readers end the front matter at any three hyphens.


def _told_lines(text: str) -> str:
    """The lines that a model is shown, in a form in which one text can be looked for in another."""
    return "".join(f"\n{' '.join(line.split())}\n" for line in without_comments(text).split("\n") if line.strip())


def _pieces(lines: Sequence[str], lesson: str | None, underlined: bool) -> list[_Piece]:
    headings = headings_of(with_line_end("".join(lines), "\n"), underlined=underlined)
    edges = pairwise([Heading(0, 0, ""), *headings, Heading(len(lines), 0, "")])
    return [_Piece(one.level, one.title, lines[one.line : following.line], lesson) for one, following in edges]


def _level_of(headings: Sequence[Heading | _Piece]) -> int:
    return (headings[0].level if headings else 0) or _USUAL_LEVEL


def _place(pieces: list[_Piece], origin: Origin, level: int, earliest: int) -> int:
    """After the section that it followed, that section's subsections, and the lessons that came before it."""
    namesakes = [at for at, piece in enumerate(pieces) if piece.title == origin.after and piece.level <= level]
    if not origin.position:
        start = len(pieces)
    elif not origin.after:
        start = 0
    elif namesakes:
        start = 1 + max((at for at in namesakes if at < origin.position), default=namesakes[0])
    else:
        start = origin.position
    return next((at for at in range(max(start, earliest), len(pieces)) if pieces[at].level <= level), len(pieces))


def _joined(saved: SavedText, pieces: list[_Piece], unplaced: set[str]) -> WholeFile:
    """Where text now follows what was the end of the file, a line end and a blank line keep the two apart."""
    line_end = next(iter(saved.line_ends), "\n")
    lines: list[str] = []
    owners: list[str | None] = []
    for piece in pieces:
        if lines and piece.lesson != owners[-1]:
            was_unended = not lines[-1].endswith(("\n", "\r"))
            if was_unended:
                lines[-1] += line_end
            if lines[-1].strip() and (was_unended or piece.lesson in unplaced):
                lines.append(line_end)
                owners.append(owners[-1] or piece.lesson)
        lines += piece.lines
        owners += [piece.lesson] * len(piece.lines)
    return WholeFile(saved._replace(lines=tuple(lines)), owners)
