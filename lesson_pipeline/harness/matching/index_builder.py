"""Internal. Reading a workspace's settings, lessons and policy into the form that is cached."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.files import LessonFile, read_lessons, walk_lessons
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.inventory import take_inventory
from lesson_pipeline.catalog.origins import origin_of
from lesson_pipeline.catalog.policy import Policy, read_policy
from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.core.paths import printable
from lesson_pipeline.harness.agents.interface import FileSearch
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.matching.bm25 import invert, split_words
from lesson_pipeline.harness.matching.fingerprints import fingerprints_of
from lesson_pipeline.harness.matching.index import IndexedLesson, stamp
from lesson_pipeline.harness.matching.pattern_filter import rarest_words, required_words
from lesson_pipeline.harness.matching.self_loaded import find_self_loaded
from lesson_pipeline.harness.places import Workspace, rates_in_settings, read_workspace


class _Stamps(dict[str, list[int] | None]):
    """Each file is stamped before it is read, so that an edit in between makes the cache stale and not wrong."""

    def watch(self, path: Path) -> Path:
        self.setdefault(str(path), stamp(str(path)))
        return path

    def watch_below(self, folders: Iterable[Path]) -> list[Path]:
        """Watch the folders and all that is searched in them, and return the files."""
        files: list[Path] = []
        for folder in folders:
            for parent, names in walk_lessons(self.watch(folder), set()):
                self.watch(parent)
                files += [self.watch(parent / name) for name in names]
        return files


def build_index(root: Path) -> Row:
    stamps, workspace, obstacle = _Stamps(), Workspace(root), None
    stamps.watch(root / CONFIG_NAME)
    try:
        workspace = read_workspace(root)
        rates_in_settings(workspace)
    except ValueError as error:
        obstacle = str(error)
    stamps.watch(workspace.locate(workspace.gptme_config))
    inventory = take_inventory(root, workspace.gptme_config, workspace.lesson_dirs, workspace.skill_dirs)
    folders = [workspace.locate(folder) for folder in inventory.lesson_folders]
    skill_folders = [workspace.locate(folder) for folder in inventory.skill_folders]
    stamps.watch_below(folders + skill_folders)

    files = read_lessons(folders, skill_folders)
    problems = [f"{inventory.problem}; its lesson folders are left out"] if inventory.problem else []
    lessons, words = _prepare_all([file for file in files if file.status == "active"], problems)
    if not lessons:
        expected = ", ".join(str(workspace.locate(folder)) for folder in inventory.expected_folders)
        problems.append(f"no active lesson in {expected}; check the workspace")
    real_paths = {file.lesson: os.path.realpath(file.path) for file in files}

    manifest = stamps.watch(workspace.locate(workspace.policy_manifest))
    try:
        policy = read_policy(manifest).resolved(LessonIds(real_paths, inventory.lesson_folders).resolve)
    except (DocumentError, OSError) as error:
        policy, obstacle = Policy(), f"{manifest}: {error}"

    search = FileSearch(
        workspace, inventory.prompt_files, [file.path for file in files], stamps.watch, stamps.watch_below
    )
    return {
        "settings": workspace[1:],
        "folders": inventory.lesson_folders,
        "lessons": lessons,
        "words": words,
        "files": real_paths,
        "inactive": {file.lesson: file.status for file in files if file.status != "active"},
        "origins": {file.lesson: (found.file, found.position) for file in files if (found := origin_of(root, file))},
        "self_loaded": find_self_loaded(search, files),
        "policy": policy,
        "lesson_problems": problems,
        "unreadable": [file.lesson for file in files if file.problem and file.status == "active"],
        "obstacle": obstacle,
        "stamps": stamps,
    }


def _prepare_all(files: list[LessonFile], problems: list[str]) -> tuple[list[IndexedLesson], dict[str, str]]:
    problems += [f"{file.path}: {file.problem}; skipping this lesson" for file in files if file.problem]
    files = [file for file in files if not file.problem]
    fingerprints = fingerprints_of([file.body for file in files])
    words = [split_words(" ".join([file.title or "", file.description or "", *file.keywords])) for file in files]
    lessons = [_prepare(*parts, problems) for parts in zip(files, fingerprints, map(len, words), strict=True)]
    return lessons, invert(words)


def _prepare(file: LessonFile, fingerprint: list[int], n_words: int, problems: list[str]) -> IndexedLesson:
    patterns = {}
    for pattern in file.patterns:
        try:
            patterns[pattern] = required_words(pattern)
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            problems.append(f"{file.path}: bad pattern {pattern!r:.80}: {error}; skipping this pattern")
    keywords = [keyword for keyword in file.keywords if keyword.strip("* ")]
    clues = [max(keyword.lower().split("*"), key=len) for keyword in keywords]
    clues += [word for requirements in patterns.values() for word in rarest_words(requirements)]
    return IndexedLesson(
        id=file.lesson,
        path=printable(str(file.path)),
        always=file.always,
        categories=list(file.session_categories),
        harnesses=list(file.harnesses),
        keywords=keywords,
        patterns=patterns,
        skill_name=file.skill_name,
        clues=[*clues, file.skill_name.lower().partition("-")[0]] if file.skill_name else clues,
        n_words=n_words,
        fingerprint=fingerprint,
    )
