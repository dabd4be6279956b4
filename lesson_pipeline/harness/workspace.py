"""Internal. Where the harness keeps its files in a workspace."""

import hashlib
import os
import re
import time
from pathlib import Path

SALT = "state/lesson-hook/salt.jsonl"
INDEX_CACHE = "state/lesson-hook/index.cache"
_MAX_NAME_LENGTH = 100


def existing_workspace(path: str | os.PathLike[str]) -> Path:
    """The absolute path. A missing folder is an error, so that a typo cannot start a second set of logs."""
    workspace = Path(path).absolute()
    if not workspace.is_dir():
        raise NotADirectoryError(f"the workspace {workspace} is not a folder; create it or correct the path")
    return workspace


def dropout_log(workspace: Path, session_id: str) -> Path:
    return workspace / "state/lesson-dropout" / _file_name(session_id)


def outcome_log(workspace: Path, session_id: str) -> Path:
    return workspace / "state/lesson-outcomes" / _file_name(session_id)


def injection_log(workspace: Path, ts: float) -> Path:
    return workspace / "state/lesson-trajectories" / time.strftime("%Y-%m-%d.jsonl", time.gmtime(ts))


def _file_name(session_id: str) -> str:
    """The id itself where that is a safe name, else what is safe of it and a hash that keeps it distinct."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[:_MAX_NAME_LENGTH]
    if name != session_id:
        name += "-" + hashlib.sha256(session_id.encode()).hexdigest()[:16]
    return name + ".jsonl"
