"""Internal. The demo: a simulated workspace, and its estimates beside what was planted."""

import shutil
from collections.abc import Callable
from contextlib import closing
from datetime import date
from pathlib import Path

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.output import DATABASE, RESULTS
from lesson_pipeline.core.wording import interval, signed
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.settings.declarations import Schedule
from lesson_pipeline.simulation.demo_scenario import LISTS_KEPT_FROM, demo_scenario
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.truth import Truth, planted_truth
from lesson_pipeline.simulation.workspace import write_workspace
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.lookups import weeks_on
from lesson_pipeline.weekly.store.folder import DEMO_WORKSPACE, OutputFolder
from lesson_pipeline.weekly.store.migrations import get_meta, open_store, remove_database
from lesson_pipeline.weekly.weeks import clock, last_finished_week

_NOTABLE = 0.02


def prepare_demo(out: Path, say: Callable[[str], None]) -> tuple[Path, Truth]:
    """Replace any earlier demo in `out` with a workspace whose last week has just ended. A real history is refused."""
    folder, workspace = OutputFolder(out), out / DEMO_WORKSPACE
    with folder.locked(Schedule().lock_wait_seconds, say):
        if folder.store.exists():
            with closing(open_store(folder.store)) as store:
                source = get_meta(store, "source")
            if source is not None and not source.rstrip("'\"").endswith(f"/{workspace.name}"):
                raise UsageError(f"{out} holds the history of {source}. Give the demo a folder of its own with --out.")
        elif (out / RESULTS).exists() or folder.reports.exists():
            raise UsageError(f"{out} holds results already. Give the demo a folder of its own with --out.")
        say(f"Writing a simulated workspace to {workspace}")
        simulation = simulate(demo_scenario(last_finished_week(clock())))
        try:
            remove_database(folder.store)
            for earlier in (workspace, folder.reports):
                shutil.rmtree(earlier, ignore_errors=True)
            for name in (DATABASE, RESULTS):
                (out / name).unlink(missing_ok=True)
            write_workspace(simulation, workspace, lists_kept_from=LISTS_KEPT_FROM, pair_log=True)
        except OSError as error:
            raise PipelineError(
                f"Cannot write {workspace}: {error.strerror}. Choose another folder with --out."
            ) from error
    return workspace, planted_truth(simulation)


def print_truth(results: Results, truth: Truth) -> None:
    """List the lessons with a planted effect, and count the intervals that hold the truth."""
    planted = dict(
        truth.effects.filter(week=date.fromisoformat(str(results["week"]))).select("lesson", "effect").iter_rows()
    )
    rows, covered = [], []
    for lesson in sorted(results["lessons"], key=lambda lesson: -(planted.get(lesson["lesson"]) or 0)):
        estimates = lesson["estimates"].get(REWARD)
        if estimates and estimates["causal"]["delta"] is not None:
            effect, observational, causal = planted[lesson["lesson"]], estimates["observational"], estimates["causal"]
            covered.append(causal["ci_low"] <= effect <= causal["ci_high"])
            if abs(effect) >= _NOTABLE:
                rows.append(
                    (
                        lesson["lesson"],
                        signed(effect),
                        interval(causal["delta"], causal["ci_low"], causal["ci_high"]),
                        signed(observational["delta"]),
                    )
                )
    weekly = {str(week): value for week, value in truth.kpi.iter_rows()}
    weeks = [week for week in weeks_on(results) if week["lesson_delta"] is not None]
    weeks_covered = sum(week["ci_low"] <= weekly[str(week["week"])] <= week["ci_high"] for week in weeks)

    screen = Screen()
    screen.line()
    screen.heading("Estimates beside the planted truth, on the reward")
    screen.columns(rows, header=("lesson", "planted", "holdout estimate", "observational"))
    screen.paragraph(
        f"The 95% interval holds the truth for {sum(covered)} of {len(covered)} lessons, and for {weeks_covered} of "
        f"{len(weeks)} weekly KPIs. The planted KPI went from {signed(weekly[min(weekly)])} "
        f"to {signed(weekly[max(weekly)])}."
    )
