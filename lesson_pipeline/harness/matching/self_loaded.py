"""Internal. The lessons that a client gives the model by itself. Withholding one would only make the log untrue."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError, read_text, without_comments
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.instructions import (
    AGENTS_FILE,
    CLAUDE_RULES,
    Watcher,
    claude_code_files,
    real,
    with_imports,
)
from lesson_pipeline.harness.places import Workspace, claude_code_home

_CODEX_FILES = (AGENTS_FILE, "AGENTS.override.md")
_GPTME_FILES = (AGENTS_FILE, "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")


def find_self_loaded(
    workspace: Workspace,
    prompt_files: Iterable[str],
    lessons: Sequence[LessonFile],
    watch: Watcher,
    files_below: Callable[[Iterable[Path]], list[Path]],
) -> dict[str, list[str]]:
    """For each client, the lessons whose file it loads, or whose text is in a file that it loads."""
    root, home = real(workspace.root), claude_code_home()
    folders = (root, *root.parents)
    in_repository = next((folders[: at + 1] for at, one in enumerate(folders) if os.path.exists(one / ".git")), [root])

    rules = files_below([*(folder / CLAUDE_RULES for folder in folders), home / "rules"])
    nested = [file.path for file in lessons if re.search(r"/CLAUDE\.md$|/\.claude/(rules|skills)/", str(file.path))]
    claude_code = with_imports([*claude_code_files(root, watch), home / "CLAUDE.md", *nested, *rules], watch)
    claude_code_skills = files_below([root / ".claude/skills", home / "skills"])
    codex_home = Path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
    codex = _texts((folder / name for folder in (*in_repository, codex_home) for name in _CODEX_FILES), watch)
    gptme_own = [folder / name for folder in folders for name in _GPTME_FILES]
    gptme = _texts([*gptme_own, *_named_in_gptme_config(workspace, prompt_files)], watch)

    paths = {file.lesson: real(file.path) for file in lessons}
    return {
        "claude-code": _among(lessons, paths, claude_code, claude_code_skills),
        "codex": _among(lessons, paths, codex, files_below([root / ".agents/skills"])),
        "gptme": _among(lessons, paths, gptme, []),
    }


def _among(
    lessons: Sequence[LessonFile], paths: dict[str, Path], texts: dict[Path, str], skills: list[Path]
) -> list[str]:
    loaded = {*texts, *map(real, skills)}
    # One lesson's file does not stand for another, though the two may share the lines of a template.
    instructions = texts.keys() - paths.values()
    told = {passage for path in instructions for passage in _passages(texts[path])}
    return [file.lesson for file in lessons if paths[file.lesson] in loaded or (told and _is_told(file.body, told))]


def _is_told(body: str, told: set[str]) -> bool:
    """Whether at least half of the text is there, so that a small edit to either copy does not hide it."""
    n_all = n_told = 0
    for paragraph in _paragraphs(body):
        whole = " ".join(paragraph)
        n_all += len(whole)
        n_told += len(whole) if whole in told else sum(len(line) for line in paragraph if line in told)
    return 2 * n_told >= n_all > 0


def _passages(text: str) -> Iterator[str]:
    """Each line, and each paragraph as one line, which is the same however it is wrapped."""
    for paragraph in _paragraphs(text):
        yield from (*paragraph, " ".join(paragraph))


def _paragraphs(text: str) -> Iterator[list[str]]:
    for paragraph in re.split(r"\n\s*\n|^#+ .*", without_comments(text), flags=re.MULTILINE):
        if lines := [" ".join(words) for line in paragraph.split("\n") if (words := line.split())]:
            yield lines


def _texts(paths: Iterable[Path], watch: Watcher) -> dict[Path, str]:
    texts = {}
    for path in paths:
        watch(path)
        with suppress(DocumentError):
            texts[real(path)] = read_text(path)
    return texts


def _named_in_gptme_config(workspace: Workspace, prompt_files: Iterable[str]) -> Iterator[Path]:
    for name in prompt_files:
        yield workspace.locate(name)
        with suppress(NotImplementedError, ValueError):  # Only a relative name can be a wildcard.
            yield from workspace.root.glob(name)
