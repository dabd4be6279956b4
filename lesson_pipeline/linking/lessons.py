"""The `lessons` table: every spelling in the logs resolved against today's files."""

import re
from collections import defaultdict
from typing import Any

import polars as pl

from lesson_pipeline.catalog.documents import DANGLING
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.ids import SKILL_PREFIX, LessonIds, name_of
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.ingest.lesson_catalog import Catalog
from lesson_pipeline.tables.linked import LESSONS, REWARD


def identify_lessons(spellings: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """One row per lesson, sorted by id, from the logs' `path` and `title` values and the catalog."""
    files = {file.lesson: (path, file) for path, file in catalog.files.items()}
    ids = LessonIds(files, catalog.folders + catalog.absent_folders)
    resolved = ids.resolve_all([*spellings["path"], *catalog.policy.exempt, *catalog.policy.validated_core])
    policy = catalog.policy.resolved(resolved.__getitem__)
    spelt, titles = defaultdict(list), {}
    for path, title in spellings.select("path", "title").iter_rows():
        spelt[resolved[path]].append(path)
        if title:
            titles[resolved[path]] = title
    logged = LessonIds(lesson for lesson in spelt if "/" in lesson)

    rows = []
    for lesson in sorted(files.keys() | spelt.keys()):
        row: dict[str, Any] = {"lesson": lesson, "spellings": spelt[lesson], "policy": policy.class_of(lesson)}
        row |= {
            "title": titles.get(lesson),
            "keywords": [],
            "session_categories": [],
            "target_grade": REWARD,
            "is_ghost": False,
        }
        namesakes = ids.namesakes(lesson) or logged.namesakes(lesson)
        if lesson in files:
            row |= _from_file(*files[lesson], logged_title=row["title"])
        elif len(namesakes) > 1 and (ids.namesakes(lesson) or "/" not in lesson):
            row["problem"] = f"ambiguous: it could be {' or '.join(namesakes)}, so it is counted apart from them"
        is_gone = files[lesson][1].problem == DANGLING if lesson in files else "/" in lesson or "problem" not in row
        if is_gone and spelt[lesson] and _was_looked_for(lesson, spelt[lesson], catalog):
            row |= {"is_ghost": True, "graduated_to": _graduated_to(lesson, row["title"], catalog)}
        rows.append(row)
    return LESSONS.from_dicts(rows)


def _from_file(path: str, file: LessonFile, logged_title: str | None) -> dict[str, Any]:
    target = next(iter(file.target_grades), REWARD)
    return {
        "title": file.title or logged_title,
        "file": path,
        "status": file.status,
        "keywords": list(file.keywords),
        "target_grade": REWARD if target == "trajectory_grade" else target,
        "confound_note": file.confound_note,
        "problem": file.problem,
        "version": version_of(file.body),
        "tokens": estimate_tokens(file.body),
        "body": file.body,
        "session_categories": list(file.session_categories),
    }


def _was_looked_for(lesson: str, spellings: list[str], catalog: Catalog) -> bool:
    """A file is not gone just because the folder that it would be in is not here."""
    if lesson.startswith(SKILL_PREFIX) and catalog.has_skill_folder:
        return True
    paths = ["/" + spelling.replace("\\", "/") for spelling in spellings]
    in_absent_folder = all(any(f"/{folder}/" in path for folder in catalog.absent_folders) for path in paths)
    return bool(catalog.folders) and not in_absent_folder


def _graduated_to(lesson: str, title: str | None, catalog: Catalog) -> str | None:
    names = "|".join(re.escape(name) for name in (name_of(lesson), title) if name and name.strip())
    mention = re.compile(rf"(?<![\w-])(?:{names})(?![\w-])", re.IGNORECASE)
    return next((file for file, text in catalog.prompts.items() if names and mention.search(text)), None)
