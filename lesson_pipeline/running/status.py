"""`status.json`: how the latest run ended, so that nobody takes last week's results for this week's."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from lesson_pipeline.report.json_text import SCHEMA_VERSION, to_json
from lesson_pipeline.running.folder import STATUS, OutputFolder, write_atomically


class Status:
    """One run's entries. A run that is killed leaves `running` behind."""

    def __init__(self, folder: OutputFolder, run_id: str, started_at: datetime) -> None:
        self._path = folder.path / STATUS
        before = read_status(folder)
        self.abandoned_run = before.get("run_id") if before.get("outcome") == "running" else None
        """The run before this one, if it never finished. Only the lock's holder can know that it is dead."""
        self._entries = {
            "schema_version": SCHEMA_VERSION,
            "run_id": run_id,
            "pid": os.getpid(),
            "started_at": started_at.isoformat(timespec="seconds"),
            "last_success": before.get("last_success"),
        }

    def write(self, outcome: str, cause: str | None = None, **more: object) -> None:
        """Replace the file. If that fails, remove it: no status is better than an earlier run's success."""
        finished_at = None if outcome == "running" else datetime.now(UTC).isoformat(timespec="seconds")
        entries = {"outcome": outcome, "cause": cause, **self._entries, "finished_at": finished_at, **more}
        if outcome == "success":
            entries["last_success"] = {"run_id": entries["run_id"], "finished_at": finished_at}
        try:
            write_atomically(self._path, to_json(entries))
        except OSError:
            with suppress(OSError):
                self._path.unlink()
            raise


def read_status(folder: OutputFolder) -> dict[str, Any]:
    """The file's entries, or none if it is absent or damaged."""
    try:
        entries = json.loads((folder.path / STATUS).read_bytes())
    except (OSError, ValueError):
        return {}
    return entries if isinstance(entries, dict) else {}
