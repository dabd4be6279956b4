"""Internal. The lessons that a client gives the model by itself. Withholding one would only make the log untrue."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.catalog.documents import DocumentError, read_text, without_comments
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.agents.all_agents import AGENTS
from lesson_pipeline.harness.agents.interface import FileSearch
from lesson_pipeline.harness.matching.index import Index

if TYPE_CHECKING:  # It imports PyYAML, which is too slow for `match`.
    from lesson_pipeline.catalog.files import LessonFile


def find_self_loaded(search: FileSearch, lessons: Sequence["LessonFile"]) -> dict[str, list[str]]:
    """For each client, the lessons whose file it loads, or whose text is in a file that it loads."""
    paths = {file.lesson: realpath(file.path) for file in lessons}
    return {name: _among(lessons, paths, *agent.loads_by_itself(search)) for name, agent in AGENTS.items()}


def with_copies_in(index: Index, folder: Path, harness: str) -> Index:
    """Adds the imported lessons whose text is in a subfolder's or a worktree's file, for a client that starts there."""
    root, told = realpath(index.workspace.root), set[str]()
    for place in (one for one in (realpath(folder), *realpath(folder).parents) if not root.is_relative_to(one)):
        for name in {name for name, _ in index.origins.values()}:
            with suppress(DocumentError):
                told.update(_passages(read_text(place / name)))
    copied = [lesson for lesson in index.origins if told and _is_told(index.body_of(lesson) or "", told)]
    return index._replace(self_loaded={harness: [*index.self_loaded[harness], *copied]})


def _among(
    lessons: Sequence["LessonFile"], paths: dict[str, Path], texts: dict[Path, str], skills: list[Path]
) -> list[str]:
    loaded = {*texts, *map(realpath, skills)}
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
