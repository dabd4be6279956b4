"""A project's instruction files as sections, each with its id, and which of their text is a copy of other text."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, count
from pathlib import Path

from lesson_pipeline.catalog.documents import split_front_matter
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.catalog.sections import find_sections, folder_for, read_sections, wording_of
from lesson_pipeline.core.paths import printable, realpath
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, without_target_comments
from lesson_pipeline.trial.lessons.loading import Source, Tree
from lesson_pipeline.trial.lessons.marks import Mark
from lesson_pipeline.trial.lessons.parts import Part
from lesson_pipeline.trial.lessons.splitting import Section, slug

SHORTEST_COPY = 30
"""In characters. Two shorter texts may be equal by chance."""


def read_instruction_files(
    tree: Tree, sources: Sequence[Source], loaded: Collection[Path], lesson_files: Sequence[LessonFile]
) -> list[InstructionFile]:
    """Each real file once, under the first of its names. Raises `DocumentError`."""
    lesson_paths = {realpath(file.path) for file in lesson_files}
    files: dict[Path, InstructionFile] = {}
    for source in sources:
        path = realpath(source.path)
        is_ours = path.is_relative_to(tree.top) and not source.is_project_content
        if is_ours and path not in files and path not in lesson_paths:
            files[path] = InstructionFile(path, source, SavedText.read(path), is_loaded=path in loaded)
    return list(files.values())


def apply_cap(files: Sequence[InstructionFile], start_files: Sequence[Path], cap: int) -> None:
    """Note where Codex stops reading."""
    by_path = {file.path: file for file in files}
    for path in start_files:
        if file := by_path.get(path):
            sizes = (len(without_target_comments(line).encode()) for line in file.saved.lines)
            starts = list(accumulate(sizes, initial=0))
            file.cut_at = next((line for line, start in enumerate(starts[:-1]) if start >= cap), None)
            cap -= starts[-1]
        else:
            cap -= path.stat().st_size


def sections_of(tree: Tree, files: Sequence[InstructionFile], lesson_files: Sequence[LessonFile]) -> list[Section]:
    """A section that `lesson-hook import` knows has the id that it gives. Raises `DocumentError`."""
    named: defaultdict[Path, dict[int | None, str]] = defaultdict(dict)
    for known in find_sections(tree.workspace, lesson_files):
        named[known.path][known.lines.start if known.lines else None] = known.lesson
    taken = {name for ids in named.values() for name in ids.values()} | {file.lesson for file in lesson_files}

    def free(name: str) -> str:
        name = next(one for n in count(1) if (one := name if n == 1 else f"{name}-{n}") not in taken)
        taken.add(name)
        return name

    sections = []
    for file in files:
        prefix, ids = _prefix(tree, file.source), named[file.path]
        if not ids and not file.source.is_rule and file.source.folder in tree.outer_folders:
            for one in read_sections(tree.top, file.path):
                ids[one.lines.start if one.lines else None] = free(f"{prefix}/{name_of(one.lesson)}")
        starts = {part.lines.start for part in file.root.walk() if part.kind == "section"}
        whole = ids.get(None) or (ids.get(0) if 0 not in starts or _is_one_rule(file) else None)
        if whole or not ids:
            sections.append(Section(file, file.root, whole or free(prefix), _title(tree, file)))
            continue
        file.keeps_title = True
        for part, title, is_opening in _top_parts(file, file.root, ids):
            name = ids.get(part.lines.start) if part.kind == "section" else None
            sections.append(Section(file, part, name or free(f"{prefix}/{slug(title)}"), title, is_opening))
    return [section for section in sections if section.part.leaves]


def wording(section: Section) -> str:
    return wording_of(split_front_matter(section.file.text_of(section.part.lines))[1])


def join_equal_sections(tree: Tree, sections: Sequence[Section]) -> None:
    """A rule that is in both `CLAUDE.md` and `AGENTS.md` has the first one's id, and answers to the other's too."""
    equal = defaultdict(list)
    for section in sections:
        equal[_scope(tree, section), wording(section)].append(section)
    for group in equal.values():
        first, *others = (section.id for section in group)
        for section in group:
            section.id, section.other_ids = first, tuple(others)


def copies_in(tree: Tree, sections: Sequence[Section], marks: Mapping[Part, Mark]) -> dict[Part, Part]:
    """The original of each leaf that repeats one in another file. What the client loads is the original."""
    originals: dict[object, tuple[Section, Part]] = {}
    copies = {}
    for section in sorted(sections, key=lambda one: not one.file.is_loaded):
        file, seen = section.file, defaultdict[str, int](int)
        for leaf in section.part.leaves:
            said = file.wordings[leaf]
            seen[said] += 1
            anywhere = (_scope(tree, section), said, marks[leaf].kind[:2])
            in_namesake = (anywhere, section.title.lower(), seen[said])
            other, original = originals.get(in_namesake) or originals.get(anywhere) or (section, leaf)
            is_long = len(file.text_of(leaf.lines).strip()) >= SHORTEST_COPY
            if other is not section and (
                other.id == section.id or (other.file is not file and (is_long or in_namesake in originals))
            ):
                copies[leaf] = original
            else:
                originals.setdefault(in_namesake, (section, leaf))
                originals.setdefault(anywhere, (section, leaf))
    return copies


def _scope(tree: Tree, section: Section) -> Path:
    """The same words in the files of two inner folders are two rules, each about its own folder."""
    folder = section.file.source.folder
    return folder if folder.is_relative_to(tree.workspace) else tree.workspace


def _prefix(tree: Tree, source: Source) -> str:
    """`claude`, `rules/sql`, `api/agents` for an inner folder's file, and `root/agents` for a monorepo's."""
    if source.folder.is_relative_to(tree.workspace):
        place = source.folder.relative_to(tree.workspace).parts
    else:
        place = ("root", *source.folder.relative_to(tree.top).parts)
    return printable("/".join([*place, *(["rules"] if source.is_rule else []), folder_for(source.path)]))


def _title(tree: Tree, file: InstructionFile) -> str:
    is_top = file.source.folder == tree.workspace
    return file.source.path.stem if is_top else printable(tree.name(file.source.path).as_posix())


def _is_one_rule(file: InstructionFile) -> bool:
    """Whether it has no heading but its title."""
    return file.title is not None and all(part.kind != "section" for part in file.title.children)


def _top_parts(file: InstructionFile, part: Part, starts: Collection[int | None]) -> Iterator[tuple[Part, str, bool]]:
    """The named sections and all that lies between them, each with its title, and whether it opens the file."""
    for child in part.children:
        inner = (one for one in child.walk() if one is not child and one.kind == "section")
        if child.kind != "section":
            is_opening = part in (file.root, file.title)
            yield child, "Introduction" if is_opening else part.title, is_opening
        elif child.lines.start not in starts and any(one.lines.start in starts for one in inner):
            yield from _top_parts(file, child, starts)
        else:
            yield child, child.title, False
