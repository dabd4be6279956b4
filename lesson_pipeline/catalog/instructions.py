"""Instruction files: those that agents load into every session by themselves, and which agent loads which."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError, read_text
from lesson_pipeline.catalog.outline import prose_of
from lesson_pipeline.core.paths import realpath

CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
AGENTS_FILE = "AGENTS.md"
CLAUDE_RULES, CURSOR_RULES = ".claude/rules", ".cursor/rules"
SUBFOLDER_NOTICE = f"{CLAUDE_RULES}/lesson-hook-notice.md"
"""`setup --team` writes it for sessions that do not run the hook. It holds no rule."""
_FILE_IMPORT = re.compile(r"(?<!\S)@([\w~./-]*[\w-])")

Watcher = Callable[[Path], object]
"""Is told of each path before it is read, or looked for in vain."""


def instruction_sources(root: Path) -> list[Path]:
    """The workspace's instruction files and rules folders. Of several names for one file, the first is given."""
    named = [root / name for name in (*CLAUDE_FILES, AGENTS_FILE, CLAUDE_RULES, CURSOR_RULES)]
    in_folders = {realpath(file) for source in named for file in rule_files(source)}
    imported = [path for path in with_imports(named) if path.suffix == ".md" and path not in in_folders]
    sources: dict[Path, Path] = {}
    for path in (*named, *imported):
        if os.path.exists(path) and realpath(path).is_relative_to(realpath(root)):
            sources.setdefault(realpath(path), path)
    return list(sources.values())


def rule_files(folder: Path) -> list[Path]:
    """The files of a rules folder, Cursor's `.mdc` ones included."""
    paths = (path for path in folder.rglob("*.md*") if not path.match(SUBFOLDER_NOTICE))
    return sorted(path for path in paths if path.suffix in (".md", ".mdc") and path.is_file())


def claude_code_files(root: Path, watch: Watcher = str, exists: Callable[[Path], bool] = os.path.exists) -> list[Path]:
    """What Claude Code looks for in the workspace and its parents, but for rules folders. It follows `@` from these.

    One file of its own, in any of these folders, keeps it from loading `AGENTS.md` in all of them.
    """
    folders = (realpath(root), *realpath(root).parents)
    own = [folder / name for folder in folders for name in CLAUDE_FILES]
    for path in own:
        watch(path)
    return own if any(map(exists, own)) else [*own, *(folder / AGENTS_FILE for folder in folders)]


def with_imports(paths: Iterable[Path], watch: Watcher = str) -> dict[Path, str]:
    """The text of each file that can be read, and of those that it loads with `@`, by real path."""
    texts: dict[Path, str] = {}
    waiting = list(paths)
    for path in waiting:
        watch(path)
        if realpath(path) not in texts:
            with suppress(DocumentError):
                texts[realpath(path)] = read_text(path)
                waiting += imports_in(texts[realpath(path)], realpath(path).parent)
    return texts


def imports_in(text: str, folder: Path) -> list[Path]:
    """The paths that the text names with `@`, outside code and comments. They need not exist."""
    names = _FILE_IMPORT.findall(prose_of(text)) if "@" in text else []
    return [folder / os.path.expanduser(name) for name in names]
