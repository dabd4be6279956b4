"""The rules in instruction files, each with the id that it has as a lesson, for `import`, trials and `apply`."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import split_front_matter, without_comments
from lesson_pipeline.catalog.files import SKIPPED_FILES, LessonFile
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, name_of
from lesson_pipeline.catalog.instructions import instruction_sources, rule_files
from lesson_pipeline.catalog.origins import Imported, imported_lessons, put_back
from lesson_pipeline.catalog.outline import has_only_headings, managed_blocks, part_titles, sections_in
from lesson_pipeline.catalog.saved_text import SavedText, split_lines
from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline.core.paths import realpath

_MAX_NAME_LENGTH = 50


class Section(NamedTuple):
    """A section of an instructions file, or a whole file of a rules folder."""

    lesson: str
    path: Path
    """The real file, behind any link."""
    title: str
    text: str
    """With `\\n` line ends, and with its heading, its comments and any front matter."""
    lines: range | None
    """Where it is in its file, from 0. `None` for a rule file: to take that rule away, remove the file."""
    fixed_because: str | None = None
    """Why it cannot be taken out of its file."""
    part: str | None = None
    """The heading above it, if that stands above only some of the file's sections."""

    @property
    def body(self) -> str:
        """What `version_of` and `estimate_tokens` take."""
        return split_front_matter(self.text)[1]


def find_sections(root: Path, lessons: Sequence[LessonFile] = ()) -> list[Section]:
    """The rules of the workspace's instruction files that can be taken out, in their order. Raises `DocumentError`.

    `lessons` are the workspace's lesson files. A section takes no name of theirs, unless it has that lesson's text.
    """
    lesson_paths = {realpath(file.path) for file in lessons}
    sections: list[Section] = []
    for source in instruction_sources(root):
        taken = [name_of(one.lesson) for one in sections if one.lesson.startswith(f"{folder_for(source)}/")]
        known = lesson_paths | {one.path for one in sections}
        sections += [one for one in read_sections(root, source, lessons, taken) if one.path not in known]
    return [one for one in sections if not one.fixed_because and one.path.is_relative_to(realpath(root))]


def read_sections(
    root: Path, source: Path, lessons: Sequence[LessonFile] = (), taken: Collection[str] = ()
) -> list[Section]:
    """The rules of one file or rules folder. Raises `DocumentError`."""
    folder = folder_for(source)
    if source.is_dir():
        sections = [
            Section("", realpath(file), file.stem, SavedText.read(file).text, None) for file in rule_files(source)
        ]
    else:
        sections = _split(source, imported_lessons(root, lessons).get(realpath(source), []))
    names = {name_of(file.lesson).lower() for file in lessons} | set(taken)
    by_text = {wording_of(file.body): file.lesson for file in lessons if file.origin or file.always}
    for place, section in enumerate(sections):
        lesson = by_text.pop(wording_of(section.body), None) or f"{folder}/{_free_name(section.title, names)}"
        names.add(name_of(lesson))
        reason = section.fixed_because or ("it has no text" if has_only_headings(section.body) else None)
        sections[place] = section._replace(lesson=lesson, fixed_because=reason)
    return sections


def without_sections(data: bytes, sections: Iterable[Section]) -> bytes:
    """The bytes of a file without these sections of it. Every other byte stays as it is."""
    saved = SavedText.of(data)
    gone = {line for section in sections for line in section.lines or range(len(saved.lines))}
    return saved._replace(lines=tuple(line for at, line in enumerate(saved.lines) if at not in gone)).as_bytes()


def folder_for(source: Path) -> str:
    """The first part of the ids of a file's or a folder's rules."""
    return _free_name(source.stem, ARCHIVE_FOLDERS)


def wording_of(body: str) -> str:
    """Equal for two texts that tell the model the same."""
    return version_of(without_comments(body))


def _split(source: Path, imported: Sequence[Imported]) -> list[Section]:
    """A file is split as if nothing had been imported from it, since what is left of it could read differently."""
    path, saved = realpath(source), SavedText.read(source)
    text, lines = saved.text, split_lines(saved.text)
    if not text.strip():
        return []
    if split_front_matter(text)[0] is not None:
        return [Section("", path, source.stem, text, None)]
    whole = put_back(saved, imported)
    own_line = [0, *accumulate(owner is None for owner in whole.owners)]
    found, parts = sections_in(whole.saved.text), part_titles(whole.saved.text)
    spans = [
        (heading.title, range(own_line[span.start], own_line[min(span.stop, len(whole.owners))]), parts.get(span.start))
        for heading, span in found
        if whole.owners[heading.line] is None
    ]
    if not found and not any(whole.owners):  # A file without sections is one rule, unless an import has left it so.
        spans = [(source.stem, range(len(lines)), None)]
    sections, blocks = [], managed_blocks(text)
    for title, span, part in spans:
        is_managed = any(block.start < span.stop and span.start < block.stop for block in blocks)
        reason = "it holds a block that another tool manages" if is_managed else None
        sections.append(Section("", path, title, "".join(lines[span.start : span.stop]), span, reason, part))
    return sections


def _free_name(title: str, taken: Collection[str]) -> str:
    """A name that shadows no lesson, and that is not passed over as a template's or a README's would be."""
    name = "-".join(re.findall(r"[^\W_]+", title.lower().replace("template", "tmpl")))[:_MAX_NAME_LENGTH] or "rule"
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(name for name in numbered if name not in taken and f"{name}.md" not in SKIPPED_FILES)
