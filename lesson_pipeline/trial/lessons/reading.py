"""All that a project tells its agent, as read from today's files or from a commit's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.inventory import take_inventory
from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.catalog.saved_text import SavedText, split_lines
from lesson_pipeline.catalog.versions import estimate_tokens
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.settings.lesson_catalog import read_catalog
from lesson_pipeline.trial.file_sets import Files, files_at, is_among, read_files
from lesson_pipeline.trial.lessons import loading, sectioning
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, without_target_comments
from lesson_pipeline.trial.lessons.lesson_files import FileLesson, file_lessons
from lesson_pipeline.trial.lessons.loading import CODEX, Places, Source, Tree
from lesson_pipeline.trial.lessons.marks import Mark, marks_of
from lesson_pipeline.trial.lessons.parts import Part
from lesson_pipeline.trial.lessons.splitting import Section


@dataclass(frozen=True)
class Instructions:
    tree: Tree
    agent: str | None
    sources: Sequence[Source]
    """Personal files are not among them, but in `personal`."""
    personal: Sequence[Path]
    loaded: set[Path]
    documents: Sequence[InstructionFile]
    sections: Sequence[Section]
    file_lessons: Sequence[FileLesson]
    lesson_folders: Sequence[Path]
    policy: Policy
    cap: int
    capped: Sequence[Path]
    """The files of which Codex reads the first `cap` bytes. There are none for another client."""

    @cached_property
    def marks(self) -> dict[Part, Mark]:
        return {part: mark for file in self.documents for part, mark in marks_of(file).items()}

    @cached_property
    def wordings(self) -> dict[Part, tuple[Path, str]]:
        """By leaf: its file's name, and what it says."""
        return {
            leaf: (self.tree.name(file.path), said) for file in self.documents for leaf, said in file.wordings.items()
        }

    @cached_property
    def places(self) -> Places:
        tree = self.tree
        paths = [*(file.path for file in self.documents), *(path for one in self.file_lessons for path in one.paths)]
        folders = [folder for folder in map(realpath, self.lesson_folders) if tree.workspace in folder.parents]
        known = {tree.name(path) for path in paths if self.is_in_copy(path)}
        return Places(frozenset(known | self._named_files.keys()), frozenset(map(tree.name, folders)))

    @cached_property
    def files(self) -> Files:
        """All that is at `places`, as it is saved, but for personal files."""
        names = set(filter(self.places.holds_instructions, self.tree.names)) - set(map(self.tree.name, self.personal))
        return read_files(self.tree.workspace, names) | self._named_files

    @cached_property
    def loaded_names(self) -> set[Path]:
        """Those of `files` that can reach the model."""
        paths = [source.path for source in self.sources if realpath(source.path) in self.loaded]
        paths += [*self.loaded, *(path for one in self.file_lessons if one.is_loaded for path in one.paths)]
        places = set(map(self.tree.name, paths))
        return {name for name in self.files if is_among(name, places)}

    def is_in_copy(self, path: Path) -> bool:
        """Above the workspace, a copy has only what the clients look for there."""
        tree = self.tree
        return path.is_relative_to(tree.workspace) or tree.name(path) in self._named_files

    def tokens_in(self, files: Files) -> int:
        """Of the text in these files that the agent can load."""
        texts = {
            file.path: without_target_comments(SavedText.of(files[name].data).text)
            for file in self.documents
            if file.is_loaded and (name := self.tree.name(file.path)) in files
        }
        capped = "".join(texts.pop(path, "") for path in self.capped).encode()[: self.cap].decode(errors="ignore")
        bodies = [
            one.file.body
            for one in self.file_lessons
            if one.is_loaded and (self.tree.name(one.paths[0]) in files or not self.is_in_copy(one.paths[0]))
        ]
        return sum(map(estimate_tokens, [capped, *texts.values(), *bodies]))

    @cached_property
    def _named_files(self) -> Files:
        """The files that hold lessons, whether git ignores them or not, and the links that lead to them."""
        tree = self.tree
        outer = [
            source.path
            for source in self.sources
            if not (source.is_project_content and source.path.is_relative_to(tree.workspace) and source.is_import)
        ]
        outer += [one.file.path for one in self.file_lessons if not one.needs_hook]
        outer += [path for one in self.file_lessons if not one.needs_hook for path in one.paths]
        inner = [path for one in self.file_lessons if one.needs_hook for path in (one.file.path, *one.paths)]
        content = {realpath(source.path) for source in self.sources if source.is_project_content}
        content -= {file.path for file in self.documents}
        files = read_files(tree.workspace, files_at(tree.workspace, inner))
        for name, file in read_files(tree.top, files_at(tree.top, outer)).items():
            if not (tree.top / name in content and (tree.top / name).is_relative_to(tree.workspace)):
                files[tree.name(tree.top / name)] = file
        return files


def read_instructions(tree: Tree, inputs: Inputs, agent: str | None, cap: int) -> Instructions:
    catalog = read_catalog(tree.workspace, inputs)
    prompt_files = take_inventory(tree.workspace, inputs.gptme_config, (), ()).prompt_files
    everyones = tree.sources()
    sources = [source for source in everyones if not tree.is_personal(source.path)]
    loaded = loading.loaded_files(tree, sources, agent, prompt_files)
    lessons = list(catalog.files.values())
    personal = [source.path for source in everyones if source not in sources]
    personal += [file.path for file in lessons if _is_personal(tree, file)]
    capped = loading.codex_start_files(tree, sources) if agent == CODEX else []
    try:
        documents = sectioning.read_instruction_files(tree, sources, loaded, lessons)
        sectioning.apply_cap(documents, capped, cap)
        sections = sectioning.sections_of(tree, documents, lessons)
    except DocumentError as error:
        raise UsageError(f"An instruction file cannot be used: {error}.") from error
    shared = [file for file in lessons if file.path not in personal]
    return Instructions(
        tree=tree,
        agent=agent,
        sources=sources,
        personal=personal,
        loaded=loaded,
        documents=documents,
        sections=sections,
        file_lessons=file_lessons(tree, shared, list(catalog.places.values()), agent),
        lesson_folders=[path for name, path in catalog.places.items() if name not in catalog.skill_folders],
        policy=catalog.policy,
        cap=cap,
        capped=capped,
    )


def as_given(files: Files) -> Files:
    """As a run gets them: without the comments that name a target grade."""
    given = dict(files)
    for name, file in files.items():
        if name.suffix in (".md", ".mdc", "") and b"target" in file.data.replace(b"\0", b"").lower():
            try:
                saved = SavedText.of(file.data)
            except DocumentError:  # It is a skill's material, and no text.
                continue
            lines = split_lines(without_target_comments("".join(saved.lines)))
            given[name] = file._replace(data=saved._replace(lines=lines).as_bytes())
    return given


def _is_personal(tree: Tree, file: LessonFile) -> bool:
    """`import` keeps the lessons of a personal file out of git."""
    is_ignored = tree.name(file.path) not in tree.names
    return is_ignored and file.origin is not None and tree.is_personal(tree.workspace / file.origin.file)
