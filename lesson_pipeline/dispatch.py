"""Internal. `run` and `apply` serve both the weekly pipeline and a trial. The user's folder or settings say which."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.core import output
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.loading import load_settings

if TYPE_CHECKING:
    import polars as pl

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

    with output.locked(realpath(out), settings.schedule.lock_wait_seconds, say):
        try:
            logged = read_logged_runs(source, settings)
            flips, notes = _usable_flips(logged, settings)
            return publish_logged(source, realpath(out), *_as_trial(logged, flips), settings, [*logged.notes, *notes])
        except PipelineError as error:  # Or the earlier results would pass for those of today's logs.
            from lesson_pipeline.weekly.orchestration.run_status import Status
            from lesson_pipeline.weekly.store.folder import OutputFolder

            output.keep_out_of_git(realpath(out), output.ALWAYS_WRITTEN)
            Status(OutputFolder(realpath(out)), str(uuid.uuid4()), datetime.now(UTC)).fail(error)
            raise


def _usable_flips(logged: "LoggedRuns", settings: Settings) -> tuple["pl.DataFrame", list[str]]:
    """The coin flips that count, and notes on the others. A trial takes a withheld lesson to have been absent."""
    import polars as pl

    if (n_without := logged.sessions["task"].null_count()) or logged.sessions.is_empty():
        raise UsageError(
            f'With inputs.design = "trial" every row needs a `task`, and {n_without:,} of {logged.sessions.height:,} '
            'have none. Name its column under [inputs.columns], or set design = "live".'
        )
    left_out = logged.assignments["left_out"].drop_nulls().value_counts().sort("left_out").rows()
    notes = [f"Coin flips left out as `{reason}`: {n:,}." for reason, n in left_out]
    flips = logged.assignments.filter(pl.col("left_out").is_null())
    if flips.is_empty():
        problem = "No run has a coin flip that counts. Log `lessons`, `withheld` and the chance `epsilon` in each row."
        raise PipelineError(" ".join([problem, *notes]))
    arrivals = flips.filter(arm="withheld").group_by("lesson").agg(n=pl.sum("delivered"), share=pl.mean("delivered"))
    for lesson, n, share in arrivals.filter(pl.col("n") > 0).sort("share", "lesson", descending=True).rows():
        found = f"{lesson} arrived anyway in {counted(n, 'run')} ({percent(share)}) from which it was withheld"
        if share > settings.checks.max_delivered_anyway:
            raise PipelineError(
                f"{found}, so a trial would understate its effect. Keep a withheld lesson out of the whole run, or set "
                'inputs.design = "live", which corrects for this.'
            )
        notes.append(f"{found}, so its effect is understated by about that share.")
    return flips, notes


def _as_trial(logged: "LoggedRuns", flips: "pl.DataFrame") -> tuple["Ledger", "Subject"]:
    from lesson_pipeline.trial.ledger.entries import Draw, Ledger, ScoredRun
    from lesson_pipeline.trial.subject import Subject, TriedLesson, TriedTask

    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for key, metric, value in logged.grades.remove("is_one_of_several")["session_key", "metric", "value"].rows():
        scores[key][metric] = value
    by_run, runs = flips.rows_by_key("session_key", named=True), []
    for number, session in enumerate(logged.sessions.iter_rows(named=True), 1):
        own = {flip["lesson"]: flip for flip in by_run.get(session["session_key"], ())}
        run = ScoredRun(
            draw=Draw(number=number, task=session["task"], coins={name: own[name]["arm"] == "kept" for name in own}),
            started=session["ended_at"],
            scores=scores[session["session_key"]],
            versions={name: own[name]["version"] for name in own},
            rates={name: own[name]["epsilon"] for name in own},
            model=session["model"],
        )
        runs.append(run)
    keys = ("lesson", "file", "title", "version", "tokens", "target_grade")
    tried = logged.lessons.join(flips, on="lesson", how="semi", maintain_order="left").iter_rows(named=True)
    lessons = tuple(TriedLesson(**{key: row[key] for key in keys}, body=row["body"] or "") for row in tried)
    tasks = tuple(TriedTask(id=task) for task in logged.sessions["task"].unique().sort())
    return Ledger(runs=runs, next_number=len(runs) + 1), Subject(tasks=tasks, lessons=lessons)
