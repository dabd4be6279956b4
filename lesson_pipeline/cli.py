"""The `lesson-pipeline` command: parse, call, print. Commands import what they need, so that help is instant."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Mapping
from datetime import date, datetime
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from lesson_pipeline import __version__
from lesson_pipeline.core.errors import PipelineError, UsageError, is_interruption
from lesson_pipeline.core.wording import counted, escape_controls, first_few

if TYPE_CHECKING:
    from lesson_pipeline.trial.reading import Reading
    from lesson_pipeline.weekly.report.document import Results


class _Commands(TyperGroup):
    """Typer by itself says nothing on Ctrl-C, and shows a traceback for one that lands inside a query."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (PipelineError, typer.Exit):
            raise
        except BaseException as error:
            if not is_interruption(error):
                raise
            _say("Interrupted: The command was stopped before it finished. No file is half written.")
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


class FailOn(StrEnum):
    """What `--fail-on` can watch for."""

    UNHEALTHY = "unhealthy"
    WARNING = "warning"
    ACTION = "action"
    HARM = "harm"


class Format(StrEnum):
    """The forms of a report."""

    MARKDOWN = "markdown"
    HTML = "html"
    JSON = "json"


def _day(text: str) -> date:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date; write it as 2026-03-05.") from None


def _date_option(name: str, meaning: str) -> Any:
    return typer.Option(name, parser=_day, metavar="DATE", help=meaning)


Source = Annotated[
    Path,
    typer.Argument(
        metavar="SOURCE", readable=False, help="A workspace folder, or one JSON Lines, CSV or Parquet file."
    ),
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder of results and history.")]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings. [default: lesson-pipeline.toml in the source folder]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in the shape of results.json.")]
Transcripts = Annotated[bool, typer.Option("--transcripts", help="Also read lessons from gptme transcripts.")]
Conditions = Annotated[
    list[FailOn] | None,
    typer.Option(
        "--fail-on",
        help="After publishing, exit with 3 on an unhealthy experiment, a warning (not a note), a to-do, or harm.",
    ),
]
DEFAULT_OUT = Path("lesson-output")


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Which lessons help an AI agent? Weekly causal estimates from a randomized holdout.

    Exit status: 0 done, 1 failed or blocked by a check, 2 wrong usage or settings, 3 see --fail-on.
    """


@app.command()
def run(
    source: Source,
    out: Out = DEFAULT_OUT,
    config: Config = None,
    as_json: Json = False,
    week: Annotated[
        date | None, _date_option("--week", "Restate this date's week from today's data. It replaces the live files.")
    ] = None,
    transcripts: Transcripts = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Reread every log. Rows of files that have gone stay.")
    ] = False,
    forget_missing: Annotated[
        bool,
        typer.Option("--forget-missing", help="Back the store up, and drop all rows that have gone from the logs."),
    ] = False,
    moved: Annotated[bool, typer.Option("--moved", help="Accept this source although it has moved.")] = False,
    fail_on: Conditions = None,
) -> None:
    """Read the new logs and publish this week's results."""
    from lesson_pipeline.dispatch import read_trial, trial_settings

    if settings := trial_settings(source, out, config):
        if week or transcripts:
            raise UsageError(f"{'--week' if week else '--transcripts'} is for live sessions, and this is a trial.")
        return _conclude(read_trial(source, out, settings, _say), as_json, fail_on or [])
    flags = {"transcripts": transcripts, "rebuild": rebuild, "forget_missing": forget_missing, "moved": moved}
    results = _run_job(source, out, config, week=week and str(week), **flags)
    if week:
        _say(
            f"The live files in {out} now show the week of {results['week']}, restated from today's data, until the "
            "next run without --week. `lesson-pipeline report --week` prints a report as it was issued."
        )
    _summarise(results, out, as_json)
    harmful = [each["lesson"] for each in results["lessons"] if each["does_harm"] and each["is_to_do"]]
    return _fail_if(results, fail_on or [], harmful and f"harm is shown for {first_few(harmful)}")


@app.command()
def trial(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", readable=False, help="The project's folder, with lesson-trial.toml.")
    ],
    runs: Annotated[
        int | None,
        typer.Option("--runs", metavar="N", min=0, help="The total wanted. Without this, only the plan is shown."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option("--budget", metavar="USD", help="Stop before the total cost would pass this.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", metavar="N", min=1, max=1000, help="Runs at a time. [default: 1, or a cluster's threads]"
        ),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option("--cluster", metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="REF|none", help="Compare today's lessons with a commit's, or with none."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option("--seed", metavar="N", min=0, help="Chooses the coins. [default: random]")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="DIR", help="The trial's folder. [default: lesson-trial, or with --against one inside it]"
        ),
    ] = None,
    slim: Annotated[bool, typer.Option("--slim", help="Find lessons to cut, and prove the cut on fresh runs.")] = False,
    margin: Annotated[
        float | None,
        typer.Option(
            "--margin",
            metavar="LOSS",
            help="What a cut or an edit may cost, of the reward's range. [default: 0.05]",
        ),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Start again. The earlier runs stay on disk, and no longer count.")
    ] = False,
    as_json: Json = False,
    fail_on: Conditions = None,
) -> None:
    """Run your agent on your own tasks, to see which lessons matter, what can be cut, or what an edit costs."""
    from lesson_pipeline.trial.command import Request, conduct_trial
    from lesson_pipeline.trial.running.loop import Limits

    if not runs and (budget is not None or fail_on or restart):
        raise UsageError("--budget, --fail-on and --restart need --runs, with the number of runs wanted in all.")
    if budget is not None and not budget > 0:
        raise UsageError("--budget must be above 0.")
    if slim and against:
        raise UsageError("--slim proposes an edit, and --against tests yours. Give one of them.")
    if margin is not None and not ((slim or against) and 0 < margin < 1):
        raise UsageError("--margin goes with --slim or --against, and lies between 0 and 1: 0.05 is 5 passes in 100.")
    limits = None if runs is None else Limits(runs, budget, jobs)
    if reading := conduct_trial(
        Request(source, out, limits, against, slim, margin, seed, restart, as_json, cluster), _say
    ):
        _conclude(reading, as_json, fail_on or [])


@app.command()
def tasks(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", readable=False, help="The project's folder, in git.")],
    test: Annotated[
        str, typer.Option("--test", metavar="COMMAND", help="Runs tests. {files} stands for a commit's test files.")
    ],
    prepare: Annotated[
        str | None, typer.Option("--prepare", metavar="COMMAND", help="Installs dependencies in a copy of a commit.")
    ] = None,
    last: Annotated[int, typer.Option("--last", metavar="N", min=1, max=10**6, help="Commits to look at.")] = 150,
    jobs: Annotated[int, typer.Option("--jobs", metavar="N", min=1, max=100, help="Test runs at a time.")] = 1,
    write: Annotated[bool, typer.Option("--write", help="Add them to lesson-trial.toml, and print none.")] = False,
) -> None:
    """Find tasks for a trial in the git history: commits whose tests fail before them and pass after."""
    from lesson_pipeline.trial.mining import MiningRequest, mine_tasks

    mine_tasks(MiningRequest(source, test, prepare, last, jobs, write), _say)


@app.command()
def report(
    week: Annotated[date | None, _date_option("--week", "Print this date's week as it was first issued.")] = None,
    form: Annotated[Format, typer.Option("--format", help="The form to print.")] = Format.MARKDOWN,
    out: Out = DEFAULT_OUT,
) -> None:
    """Print the latest report, or an earlier week's."""
    from lesson_pipeline.weekly.report.published import issued_report

    sys.stdout.write(issued_report(out, week, form, _say))


@app.command()
def apply(
    source: Source,
    lessons: Annotated[
        list[str] | None,
        typer.Argument(metavar="LESSON", help="Only these. One with no other advice is archived."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Make the edits, and print no patch.")] = False,
    out: Out = DEFAULT_OUT,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="Settings. [default: those of the last run]")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Archive the prune list, or the lessons named.")] = False,
) -> None:
    """Print the week's advice, or a trial's proved cut, as a patch for `git apply`."""
    from lesson_pipeline.dispatch import holds_trial

    if holds_trial(out):
        from lesson_pipeline.settings.loading import load_settings
        from lesson_pipeline.trial.applying import apply_cut

        if prune and not lessons:
            raise UsageError("A trial has no prune list. Without --prune, `apply` removes the cut that it has proved.")
        apply_cut(source, out, load_settings(source, config), lessons or [], _say, write=write)
    else:
        from lesson_pipeline.weekly.applying.command import apply_advice

        apply_advice(source, out, config, lessons or [], _say, write=write, prune=prune)


@app.command()
def backfill(
    source: Source,
    first: Annotated[date, _date_option("--from", "A date in the first week.")],
    last: Annotated[
        date | None, _date_option("--to", "A date in the last week. [default: the last finished week]")
    ] = None,
    out: Out = DEFAULT_OUT,
    config: Config = None,
    as_json: Json = False,
    transcripts: Transcripts = False,
) -> None:
    """Issue the snapshots of a range of weeks anew, in one run."""
    from lesson_pipeline.weekly.weeks import backfill_weeks

    weeks = [str(week) for week in backfill_weeks(first, last)]
    _summarise(_run_job(source, out, config, backfill=weeks, transcripts=transcripts), out, as_json)


@app.command()
def forget(
    files: Annotated[
        list[str] | None, typer.Option("--file", metavar="F", help="Rows of this file, folder or pattern.")
    ] = None,
    before: Annotated[date | None, _date_option("--before", "Rows from before this day.")] = None,
    after: Annotated[date | None, _date_option("--after", "Rows from after this day.")] = None,
    sessions: Annotated[list[str] | None, typer.Option("--session", metavar="ID", help="Rows of this session.")] = None,
    missing: Annotated[bool, typer.Option("--missing", help="Rows that are no longer in any log.")] = False,
    batch: Annotated[
        int | None, typer.Option("--batch", metavar="N", help="Rows that one run kept; its note gives the number.")
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Back the store up, and delete them.")] = False,
    out: Out = DEFAULT_OUT,
) -> None:
    """Show the stored rows that meet all the conditions given, and with --write delete them. Logs are not touched."""
    from lesson_pipeline.weekly.store.folder import OutputFolder
    from lesson_pipeline.weekly.store.forgetting import Choice, forget_rows

    choice = Choice(tuple(files or ()), tuple(sessions or ()), before, after, batch, missing)
    for line in forget_rows(OutputFolder(Path(os.path.realpath(out))), choice, _say, write=write):
        print(escape_controls(line))


@app.command()
def ui(
    source: Source,
    port: Annotated[int, typer.Option("--port", metavar="N", min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    out: Out = DEFAULT_OUT,
    config: Config = None,
) -> None:
    """Serve Dagster's UI and run the weekly schedule, until Ctrl-C."""
    from lesson_pipeline.weekly.orchestration.project import Project
    from lesson_pipeline.weekly.orchestration.server import serve

    serve(Project.at(source, out, config), port, _say)


@app.command()
def demo(out: Out = DEFAULT_OUT) -> None:
    """Run on a simulated workspace, and set the estimates beside the planted truth."""
    from lesson_pipeline.simulation.demo import prepare_demo, print_truth

    workspace, truth = prepare_demo(Path(os.path.realpath(out)), _say)
    results = _run_job(workspace, out)
    _summarise(results, out, as_json=False)
    print_truth(results, truth)


@app.command()
def explain(
    lesson: Annotated[str, typer.Argument(metavar="LESSON", help="Its id, path, name or title.")],
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Show one lesson's verdict and the evidence for it."""
    from lesson_pipeline.page.database import find_lesson
    from lesson_pipeline.weekly.report.published import open_published

    with open_published(out, _say) as (connection, results):
        product = import_module(f"lesson_pipeline.{'trial' if results['trial'] else 'weekly'}.report.explain")
        explained = product.explanation(connection, results, find_lesson(connection, lesson))
    (_print_json if as_json else product.print_explanation)(explained)


@app.command()
def compare(
    at: Annotated[date, _date_option("--at", "The first day after the change.")],
    lesson: Annotated[str | None, typer.Option("--lesson", metavar="LESSON", help="One lesson, not the KPI.")] = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Compare the sessions before and after a change."""
    from lesson_pipeline.page.database import find_lesson
    from lesson_pipeline.weekly.report.published import open_published
    from lesson_pipeline.weekly.report.reanalysis import comparison, print_comparison

    with open_published(out, _say) as (connection, results):
        _refuse_trial(results, "compare")
        compared = comparison(connection, results, at, None if lesson is None else find_lesson(connection, lesson))
    (_print_json if as_json else print_comparison)(compared)


@app.command()
def selftest(
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
    seed: Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Chooses the new coins.")] = 0,
) -> None:
    """Draw the last run's coins anew, to see how often the method errs on your sessions and what it can find."""
    from lesson_pipeline.weekly.report.published import open_published
    from lesson_pipeline.weekly.report.reanalysis import print_selftest, tested

    with open_published(out, _say) as (connection, results):
        _refuse_trial(results, "selftest")
        document = tested(connection, results, seed)
    (_print_json if as_json else print_selftest)(document)


def main() -> None:
    """The entry point."""
    if sys.platform == "win32":
        sys.exit("lesson-pipeline needs Linux, macOS or WSL. It does not run on Windows itself.")
    _tune_process()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` starts a process with it ignored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Unless under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace", line_buffering=True)
    logging.getLogger("lesson_pipeline").addFilter(_print_notice)
    try:
        app()
    except PipelineError as error:
        _say(f"{'Error' if isinstance(error, UsageError) else error.outcome.capitalize()}: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        _say(f"Failed: Cannot use {error.filename or 'standard output'}: {error.strerror}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try the same write again on leaving.
        sys.exit(1)


def _tune_process() -> None:
    """Before the heavy imports."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # With matrices this small, threads get in each other's way.
    gc.set_threshold(2_000_000, 20, 20)  # Imports leave many objects that live to the end, not worth searching often.
    atexit.register(gc.freeze)


def _run_job(source: Path, out: Path, config: Path | None = None, **flags: Any) -> "Results":
    from lesson_pipeline.page.progress import showing_progress
    from lesson_pipeline.weekly.orchestration.launch import launch
    from lesson_pipeline.weekly.orchestration.project import Project
    from lesson_pipeline.weekly.orchestration.steps import PROGRESS

    with showing_progress(PROGRESS):
        return launch(Project.at(source, out, config, **flags))


def _refuse_trial(results: Mapping[str, Any], command: str) -> None:
    if results["trial"]:
        raise UsageError(f"`{command}` is for live sessions, and these are a trial's results. See `trial --against`.")


def _conclude(reading: "Reading", as_json: bool, conditions: list[FailOn]) -> None:
    """A trial that could not have shown harm does not pass a gate against it."""
    from lesson_pipeline.trial.report.summary import print_summary

    result = reading.result
    _print_json(reading.document) if as_json else print_summary(result, reading.subject, reading.about)
    _fail_if(reading.document, conditions, "; ".join(result.harms) or result.cannot_show_harm)


def _fail_if(results: Mapping[str, Any], conditions: list[FailOn], harm: object) -> None:
    failed = [check["name"] for check in results["checks"] if not (check["passed"] or check["is_note"])]
    found = {
        FailOn.UNHEALTHY: not results["is_healthy"] and "the experiment is unhealthy",
        FailOn.WARNING: failed and f"{counted(len(failed), 'check')} failed: {first_few(failed)}",
        FailOn.ACTION: results["actions"] and f"there is something to do about {first_few(results['actions'])}",
        FailOn.HARM: harm,
    }
    for condition in conditions:
        if found[condition]:
            _say(f"The results are published. Exit status 3, for --fail-on {condition}: {found[condition]}.")
            raise typer.Exit(3)


def _summarise(results: "Results", out: Path, as_json: bool) -> None:
    from lesson_pipeline.weekly.report.summary import print_summary

    _print_json(results) if as_json else print_summary(results, out)


def _print_json(document: Mapping[str, object]) -> None:
    from lesson_pipeline.page.json_text import to_json

    sys.stdout.write(to_json(document))


def _print_notice(record: logging.LogRecord) -> bool:
    _say(record.getMessage())
    return False


def _say(message: str) -> None:
    print("\n".join(map(escape_controls, message.split("\n"))), file=sys.stderr)
