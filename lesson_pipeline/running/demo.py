"""Setting up the demo in an output folder, without ever touching a real history."""

import shutil
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from lesson_pipeline.config import Schedule
from lesson_pipeline.errors import PipelineError, UsageError
from lesson_pipeline.running.folder import OutputFolder
from lesson_pipeline.simulation.demo import LISTS_KEPT_FROM, demo_scenario
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.truth import Truth, planted_truth
from lesson_pipeline.simulation.workspace import write_workspace
from lesson_pipeline.store.migrations import get_meta, open_store, remove_database
from lesson_pipeline.weeks import last_finished_week


def prepare_demo(out: Path, say: Callable[[str], None]) -> tuple[Path, Truth]:
    """Replace any earlier demo in `out` with a workspace whose last week has just ended."""
    folder, workspace = OutputFolder(out), out / "simulated-workspace"
    with folder.locked(Schedule().lock_wait_seconds, say):
        if folder.store.exists():
            with closing(open_store(folder.store)) as store:
                source = get_meta(store, "source")
            if source is not None and not source.rstrip("'\"").endswith(f"/{workspace.name}"):
                raise UsageError(f"{out} holds the history of {source}. Give the demo a folder of its own with --out.")
        say(f"Writing a simulated workspace to {workspace}")
        simulation = simulate(demo_scenario(last_finished_week(datetime.now(UTC))))
        try:
            remove_database(folder.store)
            shutil.rmtree(workspace, ignore_errors=True)
            write_workspace(simulation, workspace, lists_kept_from=LISTS_KEPT_FROM, pair_log=True)
        except OSError as error:
            raise PipelineError(
                f"Cannot write {workspace}: {error.strerror}. Choose another folder with --out."
            ) from error
    return workspace, planted_truth(simulation)
