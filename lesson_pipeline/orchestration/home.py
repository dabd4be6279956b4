"""Dagster's own storage inside the output folder, shared by the command line and the UI."""

import os
import shutil
from importlib.resources import files
from pathlib import Path

import dagster as dg

from lesson_pipeline.orchestration.event_log import ConnectedEventLog
from lesson_pipeline.running.folder import OutputFolder


def prepare_home(folder: OutputFolder) -> Path:
    """Create it on first use: under another name, so that a crash leaves no half-made databases. Needs the lock."""
    home = folder.dagster_home
    if not (home / "dagster.yaml").exists():
        unfinished = home.with_suffix(".new")
        for remains in (home, unfinished):
            shutil.rmtree(remains, ignore_errors=True)
        unfinished.mkdir()
        (unfinished / "dagster.yaml").write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
        with open_instance(unfinished) as instance:
            instance.all_asset_keys()  # Each storage makes its tables when it is first used.
            instance.get_runs_count()
            instance.all_instigator_state()
        os.replace(unfinished, home)
    return home


def open_instance(home: Path) -> dg.DagsterInstance:
    """The instance in `home`, for a run in this process."""
    event_log = {
        "module": ConnectedEventLog.__module__,
        "class": ConnectedEventLog.__name__,
        "config": {"base_dir": str(home / "history" / "runs")},
    }
    return dg.DagsterInstance.local_temp(str(home), overrides={"event_log_storage": event_log})
