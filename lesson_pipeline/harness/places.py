"""Internal. Where the harness finds and keeps things in a workspace, under the settings that the pipeline reads too."""

import hashlib
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_texts, section
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.catalog.settings_file import CONFIG_NAME, locate, read_settings_file

OWN_FOLDER = "state/lesson-hook"
SALT = f"{OWN_FOLDER}/salt.jsonl"
INDEX_CACHE = f"{OWN_FOLDER}/index.cache"
INDEX_LOCK = f"{OWN_FOLDER}/index.lock"
GRADER_FAILURE = f"{OWN_FOLDER}/grader-failure.txt"
OUTPUT_FOLDER = "lesson-output"
DEFAULT_RESULTS = f"{OUTPUT_FOLDER}/loo-results.json"
DEFAULT_PLAN = f"{OUTPUT_FOLDER}/holdout-plan.json"
_MAX_NAME_LENGTH = 100


class Workspace(NamedTuple):
    """A workspace's folder, and the settings that concern the harness. The full settings take too long to import."""

    root: Path
    dropout_dir: str = "state/lesson-dropout"
    injections_dir: str = "state/lesson-trajectories"
    outcomes_dir: str = "state/lesson-outcomes"
    gptme_config: str = "gptme.toml"
    lesson_dirs: Sequence[str] = ()
    skill_dirs: Sequence[str] = ("skills",)
    policy_manifest: str = MANIFEST
    validated_core_epsilon: float = 0.05
    grader: str = ""
    grader_seconds: float = 600.0

    def locate(self, setting: str) -> Path:
        return locate(self.root, setting)

    def dropout_log(self, session_id: str) -> Path:
        return self.locate(self.dropout_dir) / _file_name(session_id)

    def outcome_log(self, session_id: str) -> Path:
        return self.locate(self.outcomes_dir) / _file_name(session_id)

    def injection_log(self, ts: float) -> Path:
        return self.locate(self.injections_dir) / time.strftime("%Y-%m-%d.jsonl", time.gmtime(ts))


def workspace_root(given: str | None) -> Path:
    """The folder that a command works in."""
    return Path(given or os.environ.get("CLAUDE_PROJECT_DIR") or ".").absolute()


def existing_folder(path: str | os.PathLike[str]) -> Path:
    """The absolute path. A missing folder is an error, so that a typo cannot start a second set of logs."""
    root = Path(path).absolute()
    if not root.is_dir():
        raise NotADirectoryError(f"the workspace {root} is not a folder; create it or correct the path")
    return root


def claude_code_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def read_settings(root: Path) -> dict[str, Any]:
    """The workspace's settings as TOML reads them. Raises `ValueError`."""
    try:
        return read_settings_file(root / CONFIG_NAME)
    except DocumentError as error:
        raise ValueError(f"{root / CONFIG_NAME}: {error}") from error


def read_workspace(root: Path) -> Workspace:
    """Raises `ValueError` if the settings cannot be read."""
    settings = read_settings(root)
    given = section(settings, "inputs") | section(settings, "linking") | section(settings, "hook")
    values: dict[str, Any] = {}
    for name, default in Workspace._field_defaults.items():
        value = given.get(name, default)
        try:
            values[name] = _like(default, value)
        except (TypeError, ValueError):
            raise ValueError(f"{root / CONFIG_NAME}: the setting {name} cannot be {value!r}") from None
    return Workspace(root, **values)


def _like(default: object, value: Any) -> object:
    if isinstance(default, float) and 0 <= float(value) < float("inf"):
        return float(value)
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return as_texts(list(value))
    if isinstance(default, str) and isinstance(value, str):
        return value
    raise ValueError(value)


def _file_name(session_id: str) -> str:
    """The id itself where that is a safe name, else what is safe of it and a hash that keeps it distinct."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[:_MAX_NAME_LENGTH]
    if name != session_id:
        name += "-" + hashlib.sha256(session_id.encode()).hexdigest()[:16]
    return name + ".jsonl"
