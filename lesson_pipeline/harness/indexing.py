"""Internal. Reading a workspace's lessons and policy into the form that the index caches."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.files import LessonFile, printable, read_lessons, walk_lessons
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.inventory import take_inventory
from lesson_pipeline.catalog.policy import MANIFEST, read_policy
from lesson_pipeline.harness.bm25 import split_words
from lesson_pipeline.harness.context import MAX_CHARACTERS
from lesson_pipeline.harness.index import Lesson, stamp
from lesson_pipeline.harness.literals import required_literals
from lesson_pipeline.harness.storage import Row

_MAX_TITLE_LENGTH = 200


def read_workspace(workspace: Path) -> Row:
    """Each file is stamped before it is read, so that an edit in between makes the cache stale and not wrong."""
    config, manifest, skills = workspace / "gptme.toml", workspace / MANIFEST, workspace / "skills"
    stamps = _stamps([config, manifest])
    layout = take_inventory(workspace, config.name, (), ())
    problems = [layout.problem] if layout.problem else []
    folders = [workspace / folder for folder in layout.lesson_folders]
    stamps |= _stamps(_searched_paths([*folders, skills]))

    files = read_lessons(folders, [skills])
    lessons = []
    for file in files:
        if file.status == "active" and file.problem:
            problems.append(f"{file.path}: {file.problem}; skipping this lesson")
        elif file.status == "active":
            lessons.append(_prepare(file, problems))
    if not lessons:
        problems.append(f"no active lesson in {', '.join(map(str, folders))}; check the workspace")

    known = [file.lesson for file in files]
    return {
        "stamps": stamps,
        "ids": known,
        "folders": layout.lesson_folders,
        "lessons": lessons,
        "lesson_problems": problems,
        **_policy(manifest, LessonIds(known, layout.lesson_folders)),
    }


def _stamps(paths: Iterable[Path]) -> dict[str, list[int] | None]:
    return {path: stamp(path) for path in map(str, paths)}


def _searched_paths(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        yield folder
        for parent, names in walk_lessons(folder, set()):
            yield parent
            yield from (parent / name for name in names)


def _prepare(file: LessonFile, problems: list[str]) -> Lesson:
    patterns = {}
    for pattern in file.patterns:
        try:
            patterns[pattern] = required_literals(pattern)
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            problems.append(f"{file.path}: bad pattern {pattern!r:.80}: {error}; skipping this pattern")
    return Lesson(
        id=file.lesson,
        path=printable(str(file.path)),
        title=file.title and file.title[:_MAX_TITLE_LENGTH],
        body=file.body[:MAX_CHARACTERS],
        categories=list(file.session_categories),
        keywords=[keyword for keyword in file.keywords if keyword.strip("* ")],
        patterns=patterns,
        words=" ".join(split_words(" ".join([file.title or "", file.description or "", *file.keywords]))),
    )


def _policy(manifest: Path, ids: LessonIds) -> Row:
    try:
        classes = read_policy(manifest)._asdict()
    except (DocumentError, OSError) as error:
        return {"policy": {}, "policy_problem": f"{manifest}: {error}"}
    policy = {name: [ids.resolve(spelling) for spelling in members] for name, members in classes.items()}
    return {"policy": policy, "policy_problem": None}
