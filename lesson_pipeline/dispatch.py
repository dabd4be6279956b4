"""Internal. `run` and `apply` serve both the weekly pipeline and a trial. The user's folder or settings say which."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.core import output
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.loading import load_settings

if TYPE_CHECKING:
    from lesson_pipeline.trial.ledger.entries import Ledger
    from lesson_pipeline.trial.reading import Reading
    from lesson_pipeline.trial.subject import Subject
    from lesson_pipeline.weekly.logged_runs import LoggedRuns


def trial_settings(source: Path, out: Path, config: Path | None) -> Settings | None:
    """The settings, if this is a trial: one of ours, or one that another program has logged."""
    if output.is_trial_folder(out):
        return load_settings(source, config)
    try:
        settings = load_settings(source, config)
    except UsageError:
        return None  # The weekly job reports it, in `status.json` too.
    return settings if settings.inputs.design == "trial" else None


def holds_trial(out: Path) -> bool:
    """Whether the folder is a trial's, or what is published there is."""
    if output.is_trial_folder(out):
        return True
    from lesson_pipeline.page.database import open_database

    with open_database(out) as (_, document):
        return bool(document["trial"])


def read_trial(source: Path, out: Path, settings: Settings, say: Callable[[str], None]) -> "Reading":
    """Analyse and publish it."""
    from lesson_pipeline.trial.reading import publish_logged, read_again

    if output.is_trial_folder(out):
        return read_again(source, out, settings, say)
    from lesson_pipeline.weekly.logged_runs import read_logged_runs

    logged = read_logged_runs(source, settings)
    with output.locked(realpath(out), settings.schedule.lock_wait_seconds, say):
        return publish_logged(source, realpath(out), *_as_trial(logged), settings, logged.notes)


def _as_trial(logged: "LoggedRuns") -> tuple["Ledger", "Subject"]:
    import polars as pl

    from lesson_pipeline.trial.ledger.entries import Draw, Ledger, ScoredRun
    from lesson_pipeline.trial.subject import Subject, TriedLesson, TriedTask

    if (n_without := logged.sessions["task"].null_count()) or logged.sessions.is_empty():
        raise UsageError(
            f'With inputs.design = "trial" every row needs a `task`, and {n_without:,} of {logged.sessions.height:,} '
            'have none. Name its column under [inputs.columns], or set design = "live".'
        )
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for key, metric, value in logged.grades.filter(~pl.col("is_one_of_several"))[
        "session_key", "metric", "value"
    ].rows():
        scores[key][metric] = value
    flips, versions = defaultdict(list), dict[str, str]()
    for flip in logged.assignments.filter(pl.col("left_out").is_null()).iter_rows(named=True):
        flips[flip["session_key"]].append(flip)
    runs = []
    for number, session in enumerate(logged.sessions.iter_rows(named=True), 1):
        own = {flip["lesson"]: flip for flip in flips[session["session_key"]]}
        run = ScoredRun(
            draw=Draw(number=number, task=session["task"], coins={name: own[name]["arm"] == "kept" for name in own}),
            started=session["ended_at"],
            scores=scores[session["session_key"]],
            versions={name: own[name]["version"] or "" for name in own},
            rates={name: own[name]["epsilon"] for name in own},
            model=session["model"],
        )
        runs.append(run)
        versions.update(run.versions)
    lessons = [
        TriedLesson(
            **{key: row[key] for key in ("lesson", "file", "title", "tokens", "target_grade")},
            body=row["body"] or "",
            version=row["version"] or versions[row["lesson"]],
        )
        for row in logged.lessons.iter_rows(named=True)
        if row["lesson"] in versions
    ]
    tasks = tuple(TriedTask(id=task) for task in logged.sessions["task"].unique().sort())
    return Ledger(runs=runs, next_number=len(runs) + 1), Subject(tasks=tasks, lessons=tuple(lessons))
