"""Where a project keeps instructions, and which of those files each client loads."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.files import SKIPPED_FOLDERS, is_lesson_file
from lesson_pipeline.catalog.instructions import (
    AGENTS_FILE,
    CLAUDE_FILES,
    CLAUDE_RULES,
    CURSOR_RULES,
    claude_code_files,
    rule_files,
    with_imports,
)
from lesson_pipeline.core.git import GitError, git
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.trial.clients import codex
from lesson_pipeline.trial.clients.user_settings import read_settings
from lesson_pipeline.trial.file_sets import is_among, working_tree

CLAUDE_CODE, CODEX, GPTME = "claude-code", "codex", "gptme"
CLIENT_NAMES = {CLAUDE_CODE: "Claude Code", CODEX: "Codex", GPTME: "gptme"}
SKILL_FOLDERS = {".claude/skills": CLAUDE_CODE, ".agents/skills": CODEX, ".codex/skills": CODEX}
"""Where a client finds skills by itself."""
CODEX_CAP = 32 * 1024
"""The bytes of instructions that Codex reads at its start, unless `CODEX_CAP_SETTING` says otherwise."""
CODEX_CAP_SETTING = "project_doc_max_bytes"

_OVERRIDE_FILE = "AGENTS.override.md"
_OTHER_FILES = ("GEMINI.md", "COPILOT.md", ".github/copilot-instructions.md", ".cursorrules", ".windsurfrules")
_GPTME_FILES = (AGENTS_FILE, CLAUDE_FILES[0], *_OTHER_FILES)
_FILES = (*CLAUDE_FILES, AGENTS_FILE, _OVERRIDE_FILE, *_OTHER_FILES)
_RULE_FOLDERS = (CLAUDE_RULES, CURSOR_RULES)
_PLACE = re.compile(
    rf"(?:^|/)(?:(?:{'|'.join(map(re.escape, _FILES))})$"
    rf"|(?:{'|'.join(map(re.escape, (*_RULE_FOLDERS, *SKILL_FOLDERS)))})(?:/|$))"
)
# An instruction file in one of these belongs to a dependency, or is data that the project's code and tests read.
_OTHERS_FOLDERS = SKIPPED_FOLDERS | {
    *("site-packages", "vendor", "third_party"),
    *("fixtures", "__fixtures__", "testdata", "template", "templates"),
}
_PROJECT_DOCUMENTS = frozenset({"readme", "changelog", "changes", "history", "news", "license", "todo", "roadmap"})
_GUIDES_FOR_PEOPLE = frozenset({"contributing", "security", "code_of_conduct"})
"""Project content too, unless an instruction file is a link to one."""


@dataclass(frozen=True)
class Places:
    """Where instruction files, rules, skills and lesson files are or could be, as paths from the workspace."""

    known: frozenset[Path] = frozenset()
    lesson_folders: frozenset[Path] = frozenset()

    def holds_instructions(self, name: Path) -> bool:
        if is_among(name, self.known):
            return True
        if is_lesson_file(name.name) and is_among(name, self.lesson_folders):
            return SKIPPED_FOLDERS.isdisjoint(name.parts)
        return _folder_served_by(name) is not None


class Source(NamedTuple):
    """An instruction file or a rule file, under one of its names."""

    path: Path
    """As the client looks for it. It may be a link."""
    folder: Path
    """The folder whose work it is about."""
    is_rule: bool = False
    is_import: bool = False

    @property
    def is_project_content(self) -> bool:
        """Whether an instruction file merely leads to it. A task may change it, so it comes with the task's code."""
        real = realpath(self.path)
        if self.is_import and (self.path.suffix != ".md" or real.stem.lower() in _GUIDES_FOR_PEOPLE):
            return not self.is_rule
        return real.stem.lower() in _PROJECT_DOCUMENTS and not self.is_rule


@dataclass(frozen=True)
class Tree:
    """A workspace in its repository. Paths are real."""

    workspace: Path
    top: Path
    """The repository's top folder, which in a monorepo is above the workspace."""
    names: Collection[Path]
    """The workspace's files that git does not ignore."""

    @classmethod
    def of(cls, workspace: Path) -> "Tree":
        return cls(workspace, _top_of(workspace), frozenset(working_tree(workspace)))

    @property
    def outer_folders(self) -> list[Path]:
        """The workspace, and then each folder above it in the repository."""
        return [folder for folder in (self.workspace, *self.workspace.parents) if folder.is_relative_to(self.top)]

    @cached_property
    def inner_folders(self) -> list[Path]:
        """Those below the workspace that have instructions of their own."""
        served = {_folder_served_by(name) for name in self.names} - {Path()}
        return sorted(self.workspace / folder for folder in served if folder)

    def name(self, path: Path) -> Path:
        """From the workspace, so it may start with `..`."""
        return Path(os.path.relpath(path, self.workspace))

    def is_personal(self, path: Path) -> bool:
        """`CLAUDE.local.md` is personal even if git does not ignore it: Claude Code does not read it in a trial."""
        may_be = ".local." in path.name or path.name == _OVERRIDE_FILE
        return path.name == CLAUDE_FILES[2] or (may_be and not self.is_shared(path))

    def is_shared(self, path: Path) -> bool:
        """Whether the file is there, and git does not ignore it."""
        if path.is_relative_to(self.workspace) or not (path.is_relative_to(self.top) and os.path.lexists(path)):
            return self.name(path) in self.names
        is_commit = not os.path.lexists(self.top / ".git")
        return is_commit or bool(git(self.top, "--literal-pathspecs", "ls-files", "-co", "--exclude-standard", path))

    def sources(self) -> list[Source]:
        """Every client's files, each folder's followed by what they import. One file may come under several names."""
        found: list[Source] = []
        for folder in (*self.outer_folders, *self.inner_folders):
            named = [Source(folder / name, folder) for name in _FILES if os.path.isfile(folder / name)]
            named += [Source(path, folder, True) for name in _RULE_FOLDERS for path in rule_files(folder / name)]
            shared = [source.path for source in named if not self.is_personal(source.path)]
            imported = with_imports(shared).keys() - set(map(realpath, shared))
            found += [*named, *(Source(path, folder, is_import=True) for path in sorted(imported))]
        return found


def loaded_files(tree: Tree, sources: Sequence[Source], agent: str | None, prompt_files: Sequence[str]) -> set[Path]:
    """The real files that the client loads at its start, or once it works in their folder.

    `prompt_files` are the wildcards in gptme's settings. A shell command, whose `agent` is null, may read any file.
    """
    paths = {source.path for source in sources}
    if agent == CLAUDE_CODE:
        return set(with_imports(_claude_code_files(tree, sources, paths)))
    if agent == CODEX:
        paths = set(_codex_files([*tree.outer_folders, *tree.inner_folders], paths))
    elif agent == GPTME:
        wildcards = [one for one in prompt_files if not one.startswith(("/", "~"))]
        paths &= {
            *(source.folder / name for source in sources for name in _GPTME_FILES),
            *(path for wildcard in wildcards for path in tree.workspace.glob(wildcard)),
            *rule_files(tree.workspace / CURSOR_RULES),
        }
    return set(map(realpath, paths))


def codex_start_files(tree: Tree, sources: Sequence[Source]) -> list[Path]:
    """The real files that share Codex's cap, in the order in which it reads them."""
    return list(map(realpath, _codex_files(tree.outer_folders[::-1], {source.path for source in sources})))


def codex_cap(workspace: Path, args: Sequence[str]) -> int:
    """As `-c` in the client's arguments sets it, or else the project's settings, if Codex trusts them."""
    if given := re.findall(rf"{CODEX_CAP_SETTING}\s*=\s*(\d+)", " ".join(args)):
        return int(given[-1])
    is_trusted = "--trust" in args or codex.project_settings(workspace).get("is_trusted")
    cap = read_settings(workspace / ".codex/config.toml").get(CODEX_CAP_SETTING) if is_trusted else None
    return cap if isinstance(cap, int) else CODEX_CAP


def _claude_code_files(tree: Tree, sources: Sequence[Source], paths: Collection[Path]) -> Iterator[Path]:
    for folder in (tree.workspace, *tree.inner_folders):
        yield from (path for path in claude_code_files(folder, exists=paths.__contains__) if path in paths)
    for path, folder, *_ in sources:
        if path.suffix == ".md" and path.is_relative_to(folder / CLAUDE_RULES):
            yield path


def _codex_files(folders: Sequence[Path], paths: Collection[Path]) -> Iterator[Path]:
    """Codex does not load a file below its own folder, but it tells the model to read it."""
    for folder in folders:
        yield from [folder / name for name in (_OVERRIDE_FILE, AGENTS_FILE) if folder / name in paths][:1]


def _folder_served_by(name: Path) -> Path | None:
    """`api` for `api/AGENTS.md` and `api/.claude/rules/sql.md`. Null for a path where no client looks."""
    found = _PLACE.search(name.as_posix())
    folder = Path(name.as_posix()[: found.start()]) if found else None
    return folder if folder is not None and _OTHERS_FOLDERS.isdisjoint(folder.parts) else None


def _top_of(workspace: Path) -> Path:
    """A repository that tracks nothing here is not this project's, and one at the home folder holds personal files."""
    with suppress(GitError):
        top = realpath(Path(os.fsdecode(git(workspace, "rev-parse", "--show-toplevel").rstrip(b"\n"))))
        if top in workspace.parents and top != realpath(Path.home()) and git(workspace, "ls-files"):
            return top
    return workspace
