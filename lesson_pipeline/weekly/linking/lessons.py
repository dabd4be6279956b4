"""The tables about lessons: every spelling in the logs resolved against today's files, and each lesson's past."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from lesson_pipeline.catalog.documents import DANGLING
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.ids import SKILL_PREFIX, LessonIds, name_of
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly.ingest.file_history import DELETED, FileState
from lesson_pipeline.weekly.linking.edits import Edit, find_edits
from lesson_pipeline.weekly.linking.renames import Names
from lesson_pipeline.weekly.linking.screening import start_of_history
from lesson_pipeline.weekly.linking.timeline import Calendar, Point
from lesson_pipeline.weekly.linking.versions import text_stretches, version_rows
from lesson_pipeline.weekly.store.lesson_history import LoggedLessons, SeenLessons
from lesson_pipeline.weekly.tables.declaration import TIME, Table
from lesson_pipeline.weekly.tables.linked import (
    HISTORY_PROBLEMS,
    LESSON_EDITS,
    LESSON_VERSIONS,
    LESSONS,
    REWARD,
    UNKNOWN,
)
from lesson_pipeline.weekly.weeks import HOUR

_MOST_NAMESAKES = 3


@dataclass
class _LessonFacts:
    """All that is known of one lesson, under any of its names. Lists are in time order."""

    file: tuple[str, LessonFile] | None = None
    spellings: list[str] = field(default_factory=list)
    title: str | None = None
    first_seen: float | None = None
    tokens: dict[str, int] = field(default_factory=dict)
    """By version."""
    logged: list[Point] = field(default_factory=list)
    file_history: list[FileState] = field(default_factory=list)
    promotions: list[FileState] = field(default_factory=list)
    renames: list[Edit] = field(default_factory=list)
    same_versions: list[tuple[str, ...]] = field(default_factory=list)
    graduated_to: str | None = None


def identify_lessons(
    logged: LoggedLessons, seen: SeenLessons, catalog: Catalog, settings: Settings
) -> dict[Table, pl.DataFrame]:
    """`lessons`, `lesson_versions` and `lesson_edits`, sorted by id, and `history_problems`."""
    start = start_of_history(logged.session_times, settings.linking)
    days = logged.days.filter(pl.col("first") >= start)
    spellings = [*logged.spellings["path"], *catalog.policy.exempt, *catalog.policy.validated_core]
    spellings += [*settings.lessons.same_versions, *settings.lessons.graduated]
    spellings += [row.lesson for row in seen.file_history if row.promoted_to]
    names = Names(spellings, days, seen.file_history, catalog, settings.lessons)
    facts = _gather(names, logged.spellings, days, seen, catalog, settings)
    _date_first_files(facts, start)
    policy = catalog.policy.resolved(names.resolve)
    placed = LessonIds(lesson for lesson, known in facts.items() if known.spellings and "/" in lesson)

    calendar = Calendar(seen.now, logged.session_times.drop_nulls().sort().to_list())

    lessons, versions, edits = [], [], []
    for lesson, known in facts.items():
        texts, merged = text_stretches(known.file_history, known.logged, known.same_versions, calendar)
        rows = version_rows(texts, merged, known.logged, known.first_seen, start or seen.now)
        in_file = known.file_history[-1].version if known.file and known.file_history else None
        version = in_file or rows[-1]["version"]
        for each in rows:
            body = None if each["version"] == in_file else seen.texts.get(each["version"])
            versions.append(each | {"lesson": lesson, "tokens": known.tokens.get(each["version"]), "body": body})
        row = _describe(lesson, known, catalog, names.today, placed) | {"policy": policy.class_of(lesson)}
        lessons.append(row | {"version": None if version == UNKNOWN else version, "tokens": known.tokens.get(version)})
        found = find_edits(texts, known.file_history, known.promotions, calendar, graduated=bool(row["graduated_to"]))
        in_order = sorted((*found, *known.renames), key=lambda edit: edit[:2])
        edits += [edit._asdict() | {"lesson": lesson} for edit in in_order if edit.at > start]
    problems = [*seen.problems, *_mistakes(names, facts, catalog, settings)]
    return {
        LESSONS: _framed(LESSONS, lessons),
        LESSON_VERSIONS: _framed(LESSON_VERSIONS, versions),
        LESSON_EDITS: _framed(LESSON_EDITS, edits),
        HISTORY_PROBLEMS: HISTORY_PROBLEMS.from_tuples([(problem,) for problem in problems]),
    }


def _gather(
    names: Names, spellings: pl.DataFrame, days: pl.DataFrame, seen: SeenLessons, catalog: Catalog, settings: Settings
) -> dict[str, _LessonFacts]:
    """The facts of each lesson that has a file or occurs in a log."""
    facts: dict[str, _LessonFacts] = defaultdict(_LessonFacts)
    for lesson, file in catalog.files.items():
        facts[lesson].file = catalog.paths[lesson], file
    ids = {path: names.resolve(path) for path in spellings["path"]}
    for path, title in spellings.select("path", "title").iter_rows():
        known = facts[ids[path]]
        known.spellings.append(path)
        known.title = title or known.title
    _add_logs(facts, days.with_columns(lesson=pl.col("path").replace(ids)))
    for row in sorted(seen.file_history, key=lambda row: (row.last_seen == seen.now and not row.commit, row.since)):
        lesson = names.resolve(row.lesson)
        known = facts[lesson]
        if row.promoted_to:
            known.promotions.append(row)
        elif row.status != DELETED or (row.lesson == lesson and names.resolve(row.renamed_to or "") != lesson):
            known.file_history.append(row)
            known.title, known.first_seen = row.title or known.title, min(row.since, known.first_seen or row.since)
            if row.version and row.tokens is not None:
                known.tokens[row.version] = row.tokens
    for at, old, new in names.renames():
        facts[names.resolve(old)].renames.append(Edit(at, "rename", old, new))
    for spelling, groups in settings.lessons.same_versions.items():
        facts[names.resolve(spelling)].same_versions += groups
    for spelling, home in settings.lessons.graduated.items():
        facts[names.resolve(spelling)].graduated_to = home
    return {lesson: known for lesson, known in sorted(facts.items()) if known.file or known.spellings}


def _add_logs(facts: dict[str, _LessonFacts], days: pl.DataFrame) -> None:
    for lesson, first in days.group_by("lesson").agg(pl.col("first").min()).iter_rows():
        facts[lesson].first_seen = first
    sizes = days.drop_nulls("tokens").sort("last", "tokens").unique(("lesson", "version"), keep="last")
    for lesson, version, tokens in sizes.select("lesson", "version", "tokens").iter_rows():
        facts[lesson].tokens[version or UNKNOWN] = tokens
    # Of many days with one version, only the first and the last moment say anything.
    is_edge = pl.any_horizontal(
        pl.col(name).ne_missing(pl.col(name).shift(step)) for name in ("lesson", "version") for step in (1, -1)
    )
    points = days.drop_nulls("version").unpivot(["first", "last"], index=["lesson", "version"], value_name="time")
    edges = points.sort("lesson", "time", "version").filter(is_edge)
    for lesson, time, version in edges.select("lesson", "time", "version").iter_rows():
        facts[lesson].logged.append(Point(time, version, "log"))


def _date_first_files(facts: dict[str, _LessonFacts], start: float) -> None:
    """The oldest files count from the first session: their own times may only be those of a copy or a first commit."""
    appeared = [(min(row.since for row in known.file_history), known) for known in facts.values() if known.file_history]
    oldest = min((time for time, _ in appeared), default=0)
    for time, known in appeared:
        if start and time <= oldest + HOUR:
            known.first_seen = min(time, start)


def _describe(
    lesson: str, known: _LessonFacts, catalog: Catalog, today: LessonIds, placed: LessonIds
) -> dict[str, Any]:
    row: dict[str, Any] = {"lesson": lesson, "spellings": known.spellings, "first_seen": known.first_seen}
    row |= {"title": known.title, "keywords": [], "session_categories": [], "target_grade": REWARD}
    if known.file:
        row |= _from_file(*known.file, earlier_title=known.title)
        is_gone = known.file[1].problem == DANGLING
    else:
        namesakes = (
            [] if known.file_history else today.namesakes(lesson) or ([] if "/" in lesson else placed.namesakes(lesson))
        )
        if len(namesakes) > 1:
            listed = (
                " or ".join(namesakes) if len(namesakes) <= _MOST_NAMESAKES else first_few(namesakes, _MOST_NAMESAKES)
            )
            row["problem"] = f"ambiguous: it could be {listed}, so it is counted apart from them"
        is_gone = "/" in lesson or "problem" not in row
    is_ghost = is_gone and bool(known.spellings) and _was_looked_for(lesson, known.spellings, catalog)
    home = known.graduated_to or (_graduated_to(lesson, row["title"], catalog) if is_ghost else None)
    return row | {"is_ghost": is_ghost, "graduated_to": home}


def _from_file(path: str, file: LessonFile, earlier_title: str | None) -> dict[str, Any]:
    target = next(iter(file.target_grades), REWARD)
    return {
        "title": file.title or earlier_title,
        "file": path,
        "status": file.status,
        "keywords": list(file.keywords),
        "target_grade": REWARD if target == "trajectory_grade" else target,
        "confound_note": file.confound_note,
        "problem": file.problem,
        "body": file.body,
        "checksum": file.checksum,
        "session_categories": list(file.session_categories),
    }


def _was_looked_for(lesson: str, spellings: list[str], catalog: Catalog) -> bool:
    """A file is not gone just because the folder that it would be in is not here."""
    if lesson.startswith(SKILL_PREFIX) and catalog.skill_folders:
        return True
    paths = ["/" + spelling.replace("\\", "/") for spelling in spellings]
    in_absent_folder = all(any(f"/{folder}/" in path for folder in catalog.absent_folders) for path in paths)
    return bool(catalog.folders) and not in_absent_folder


def _graduated_to(lesson: str, title: str | None, catalog: Catalog) -> str | None:
    names = "|".join(re.escape(name) for name in (name_of(lesson), title) if name and name.strip())
    mention = rf"(?i)(?<![\w-])(?:{names})(?![\w-])"
    return next((file for file, text in catalog.prompts.items() if names and re.search(mention, text)), None)


def _mistakes(names: Names, facts: dict[str, _LessonFacts], catalog: Catalog, settings: Settings) -> Iterator[str]:
    """Declarations that have no effect, which their author would not otherwise notice."""
    declared = settings.lessons
    named = {
        "same_versions": [*declared.same_versions],
        "graduated": [*declared.graduated],
        "renamed": [*declared.renamed.values()],
    }
    for setting, spellings in named.items():
        if strangers := [spelling for spelling in spellings if names.resolve(spelling) not in facts]:
            yield f"The setting lessons.{setting} names {first_few(strangers)}, but there is no such lesson."
    for old, new in declared.renamed.items():
        if names.resolve(old) != names.resolve(new):
            yield f"The setting lessons.renamed is ignored for {old}, because a file still has that id."
    for lesson, known in facts.items():
        if known.same_versions:
            had = {point.value for point in known.logged} | {row.version for row in known.file_history if row.version}
            if strangers := sorted({version for group in known.same_versions for version in group} - had):
                yield (
                    f"The setting lessons.same_versions gives {lesson} the version {first_few(strangers)}, which "
                    f"it never had. It has had: {first_few(sorted(had), 10) or 'none that is known'}."
                )
    as_the_hook_reads_it = catalog.policy.resolved(names.today.resolve)
    for spelling in (*catalog.policy.exempt, *catalog.policy.validated_core):
        lesson = names.resolve(spelling)
        if lesson in facts and facts[lesson].file and not as_the_hook_reads_it.class_of(lesson):
            yield (
                f"The policy manifest {settings.inputs.policy_manifest} lists {spelling}, which is now {lesson}. "
                "Correct it, or the hook misses it."
            )


def _framed(table: Table, rows: list[dict[str, Any]]) -> pl.DataFrame:
    """A table from rows whose times are in epoch seconds."""
    times = [name for name, (kind, _) in table.columns.items() if kind is TIME]
    frame = pl.DataFrame(rows, schema=table.schema | dict.fromkeys(times, pl.Float64()))
    return table.conform(frame.with_columns((pl.col(times) * 1e6).round().cast(pl.Int64)))
