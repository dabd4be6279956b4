"""Internal. Reporting a problem that must not stop the agent."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from lesson_pipeline.harness.places import OWN_FOLDER, state_root

_alerts: ContextVar[list[str]] = ContextVar("alerts")


def warn(message: str) -> None:
    """Log a warning, which reaches standard error unless the host program has configured logging."""
    import logging  # Costs half a bare Python start, and most calls have nothing to report.

    logging.getLogger("lesson_pipeline.harness").warning("lesson-hook: %s", message)


def alert(message: str) -> None:
    """Warn of what spoils the experiment. Clients hide a hook's standard error, so the hook also has this displayed."""
    warn(message)
    _alerts.get([]).append(message)


@contextmanager
def collecting_alerts() -> Iterator[list[str]]:
    alerts: list[str] = []
    token = _alerts.set(alerts)
    try:
        yield alerts
    finally:
        _alerts.reset(token)


def is_first_showing(message: str, root: Path, session_id: str) -> bool:
    """True the first time in a session. The problem may be that the workspace cannot be written to remember that."""
    import tempfile

    marker = hashlib.sha256(ascii([str(root), session_id, message]).encode()).hexdigest()[:32]
    folders = [state_root(root) / OWN_FOLDER / "shown"] if root.is_dir() else []
    with suppress(OSError):  # On a full disk there is no temporary folder.
        folders.append(Path(tempfile.gettempdir(), f"lesson-hook-{os.getuid()}"))
    for folder in folders if session_id else []:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                (folder / marker).touch(exist_ok=False)
            except FileExistsError:
                return False
            break
    return True
