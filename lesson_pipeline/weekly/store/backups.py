"""Copies of the store from before anything in it is deleted or migrated, and the way back."""

import shlex
import shutil
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from lesson_pipeline.core.atomic import replacing
from lesson_pipeline.core.errors import PipelineError


def back_up(store: Path, occasion: str) -> Path:
    """Copy the store as of its last checkpoint, which is when it was opened. Backups are never deleted."""
    stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-before-{occasion}"
    names = (store.parent / "backups" / f"{stem}{f'-{n}' * (n > 1)}.duckdb" for n in count(1))
    backup = next(name for name in names if not name.exists())
    try:
        with replacing(backup) as draft:
            shutil.copy(store, draft)
    except OSError as error:
        raise PipelineError(
            f"Cannot back the store up in {backup.parent}: {error.strerror}. It was left as it was. Make room there."
        ) from error
    return backup


def how_to_undo(store: Path, backup: Path) -> str:
    """One sentence."""
    return f"To undo this, run `{shlex.join(['cp', str(backup), str(store)])}` while no run is going."


def how_to_restore(store: Path) -> str:
    """What to do about a store that is damaged or gone."""
    backups = sorted(store.parent.glob("backups/*.duckdb"), key=lambda path: path.stat().st_mtime_ns)
    own = f" The latest one made here is {backups[-1]}." if backups else ""
    return (
        f"To restore it, copy a backup to that path, and delete {store.name}.wal beside it if there is one.{own} "
        "To start afresh, from only the logs that are there now, choose another --out or move this output folder away."
    )
