"""The `lesson-pipeline` command: parse, call, print. Commands import what they need, so that help is instant."""

import atexit
import gc
import os
import signal
import sys
from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lesson_pipeline import __version__
from lesson_pipeline.errors import PipelineError, UsageError
from lesson_pipeline.wording import inert

if TYPE_CHECKING:
    from lesson_pipeline.running.attempt import Request

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _day(text: str) -> date:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date; write it as 2026-03-05.") from None


def _date_option(name: str, meaning: str) -> Any:
    return typer.Option(name, parser=_day, metavar="DATE", help=meaning)


Source = Annotated[
    Path, typer.Argument(metavar="SOURCE", readable=False, help="A workspace folder, or one JSON Lines file.")
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder of results and history.")]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings. [default: lesson-pipeline.toml in the source folder]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in the shape of results.json.")]
Transcripts = Annotated[bool, typer.Option("--transcripts", help="Also read lessons from gptme transcripts.")]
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

    Exit status: 0 done, 1 failed or blocked by a check, 2 wrong usage or settings.
    """


@app.command()
def run(
    source: Source,
    out: Out = DEFAULT_OUT,
    config: Config = None,
    as_json: Json = False,
    week: Annotated[
        date | None, _date_option("--week", "Report on this date's week, not the last finished one.")
    ] = None,
    transcripts: Transcripts = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Reread every log. Rows of files that have gone stay.")
    ] = False,
    forget_missing: Annotated[
        bool, typer.Option("--forget-missing", help="Drop the rows of files that have gone.")
    ] = False,
    moved: Annotated[
        bool, typer.Option("--moved", help="This is the output folder's workspace, however changed.")
    ] = False,
) -> None:
    """Read the new logs and publish this week's results."""
    flags = {"transcripts": transcripts, "rebuild": rebuild, "forget_missing": forget_missing, "moved": moved}
    _summarise(_execute(_request(source, out, config, week=week, **flags)), out, as_json)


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
    from lesson_pipeline.weeks import backfill_weeks

    results = _execute(_request(source, out, config, backfill=backfill_weeks(first, last), transcripts=transcripts))
    _summarise(results, out, as_json)


@app.command()
def ui(
    source: Source,
    port: Annotated[int, typer.Option("--port", metavar="N", min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    out: Out = DEFAULT_OUT,
    config: Config = None,
) -> None:
    """Serve Dagster's UI and run the weekly schedule, until Ctrl-C."""
    from lesson_pipeline.orchestration.server import serve

    serve(_request(source, out, config), port, _say)


@app.command()
def demo(out: Out = DEFAULT_OUT) -> None:
    """Run on a simulated workspace, and set the estimates beside the planted truth."""
    from lesson_pipeline.report.demo import print_truth
    from lesson_pipeline.running.demo import prepare_demo

    workspace, truth = prepare_demo(out.resolve(), _say)
    results = _execute(_request(workspace, out, None))
    _summarise(results, out, as_json=False)
    print_truth(results, truth)


@app.command()
def explain(
    lesson: Annotated[str, typer.Argument(metavar="LESSON", help="Its id, path, name or title.")],
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Show one lesson's verdict and the evidence for it."""
    from lesson_pipeline.report.explanation import print_explanation
    from lesson_pipeline.running.published import explanation, find_lesson, open_published

    with open_published(out, _say) as (connection, results):
        explained = explanation(connection, results, find_lesson(connection, lesson))
    (_print_json if as_json else print_explanation)(explained)


@app.command()
def compare(
    at: Annotated[date, _date_option("--at", "The first day after the change.")],
    lesson: Annotated[str | None, typer.Option("--lesson", metavar="LESSON", help="One lesson, not the KPI.")] = None,
    out: Out = DEFAULT_OUT,
    as_json: Json = False,
) -> None:
    """Compare the sessions before and after a change."""
    from lesson_pipeline.report.comparison import print_comparison
    from lesson_pipeline.running.comparing import comparison
    from lesson_pipeline.running.published import find_lesson, open_published

    with open_published(out, _say) as (connection, results):
        compared = comparison(connection, results, at, None if lesson is None else find_lesson(connection, lesson))
    (_print_json if as_json else print_comparison)(compared)


def main() -> None:
    """The entry point."""
    _tune_process()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` starts a process with it ignored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Unless under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    try:
        app()
    except PipelineError as error:
        _say(f"{'Error' if isinstance(error, UsageError) else error.outcome.capitalize()}: {error}")
        sys.exit(error.exit_status)


def _tune_process() -> None:
    """Before the heavy imports."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # With matrices this small, threads get in each other's way.
    gc.set_threshold(200_000, 20, 20)  # Imports leave many objects that live to the end, not worth searching often.
    atexit.register(gc.freeze)


def _request(source: Path, out: Path, config: Path | None, **options: Any) -> "Request":
    from lesson_pipeline.running.attempt import Request

    return Request(source.resolve(), out.resolve(), config and config.resolve(), **options)


def _execute(request: "Request") -> dict[str, Any]:
    from lesson_pipeline.report.progress import ProgressBars
    from lesson_pipeline.running.attempt import attempt

    with attempt(request, say=_say) as current, ProgressBars() as bars:
        from lesson_pipeline.running.run import Run

        with closing(Run(current, bars)) as opened:
            opened.renderer.start()
            with current.timing("listing"):
                opened.begin_reading()  # Dagster takes seconds to start, on one core.
            from lesson_pipeline.orchestration.launch import launch

            return launch(opened)


def _summarise(results: dict[str, Any], out: Path, as_json: bool) -> None:
    from lesson_pipeline.report.summary import print_summary

    _print_json(results) if as_json else print_summary(results, out)


def _print_json(document: dict[str, Any]) -> None:
    from lesson_pipeline.report.json_text import to_json

    sys.stdout.write(to_json(document))


def _say(message: str) -> None:
    print("\n".join(map(inert, message.split("\n"))), file=sys.stderr)
