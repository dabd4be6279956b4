"""Internal. Where the harness finds and keeps things in a workspace, under the settings that the pipeline reads too."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text, section
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.catalog.settings_file import CONFIG_NAME, locate, read_settings_file

OWN_FOLDER = "state/lesson-hook"
SALT = f"{OWN_FOLDER}/salt.jsonl"
INDEX_CACHE = f"{OWN_FOLDER}/index.cache"
INDEX_LOCK = f"{OWN_FOLDER}/index.lock"
OUTPUT_FOLDER = "lesson-output"
DEFAULT_RESULTS = f"{OUTPUT_FOLDER}/loo-results.json"
DEFAULT_PLAN = f"{OUTPUT_FOLDER}/holdout-plan.json"
CLAUDE_TEAM_SETTINGS = ".claude/settings.json"
OFF_VARIABLE = "LESSON_HOOK_OFF"
TRIAL_COPY_VARIABLE = "LESSON_TRIAL_COPY"
"""Set by a trial: the copy in which a run works. It is the workspace then, whatever a command or a call names."""
_MAX_NAME_LENGTH = 100
_LOG_FOLDERS = ("dropout_dir", "injections_dir", "outcomes_dir")
_RATES = ("rate", "all_off_rate")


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
    rate: float | str = 0.2
    all_off_rate: float | str = 0.0
    """The coin checks the two rates, since a bad one must not cost the other settings."""

    def locate(self, setting: str) -> Path:
        return locate(self.root, setting)

    def dropout_log(self, session_id: str) -> Path:
        return self.locate(self.dropout_dir) / file_name(session_id)

    def injection_log(self, session_id: str) -> Path:
        return self.locate(self.injections_dir) / file_name(session_id)

    def outcome_logs(self, session_id: str) -> tuple[Path, Path]:
        """The file of the clone that ran the session, and the one that this clone writes if it did not."""
        path = self.locate(self.outcomes_dir) / file_name(session_id)
        return path, path.with_stem(f"{path.stem}@{clone_id(self.root)}")

    def grader_failure(self) -> Path:
        return state_root(self.root) / OWN_FOLDER / f"grader-failure-{clone_id(self.root)}.txt"

    def for_openings(self) -> "Workspace":
        """With logs that the pipeline does not read, for a client that is open and has not been asked anything."""
        folder = state_root(self.root) / OWN_FOLDER / "openings"
        return self._replace(dropout_dir=str(folder / "dropout"), injections_dir=str(folder / "injections"))

    def apart_in_a_trial(self) -> "Workspace":
        """A trial's run is no live session, so its logs are thrown away with its copy."""
        if not trial_copy():
            return self
        folders: dict[str, Any] = {name: str(state_root(self.root) / name) for name in _LOG_FOLDERS}
        return self._replace(**folders, grader="")


def trial_copy() -> Path | None:
    return Path(copy).absolute() if (copy := os.environ.get(TRIAL_COPY_VARIABLE)) else None


def state_root(root: Path) -> Path:
    """The folder below which the hook keeps its own files."""
    return copy.parent / "hook-state" if (copy := trial_copy()) else root


def clone_id(root: Path) -> str:
    """Tells this clone from a teammate's. It is the folder's inode, since a stored id would be copied with the logs."""
    return f"{root.stat().st_ino:x}"


def workspace_root(given: str | None) -> Path:
    """The folder that a command works in."""
    return Path(given or os.environ.get("CLAUDE_PROJECT_DIR") or ".").absolute()


def enclosing_workspace() -> Path:
    """The workspace of a session that may have begun in one of its subfolders. The search ends at the git root."""
    start, folders = workspace_root(None), []
    for folder in (start, *start.parents):
        if str(folder) == os.path.expanduser("~"):
            break  # The settings there are for every project.
        if os.path.exists(folder / CONFIG_NAME) or _has_teams_hook(folder):
            return folder
        folders.append(folder)
        if os.path.exists(folder / ".git"):
            return next((one for one in folders if os.path.isdir(one / "lessons")), start)
    return start


def _has_teams_hook(folder: Path) -> bool:
    with suppress(DocumentError):
        return "lesson-hook match" in read_text(folder / CLAUDE_TEAM_SETTINGS)
    return False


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
            values[name] = str(value) if name in _RATES and name in given else _as_type_of(default, value)
        except (TypeError, ValueError):
            raise ValueError(f"{root / CONFIG_NAME}: the setting {name} cannot be {value!r}") from None
    return Workspace(root, **values).apart_in_a_trial()


def rates_in_settings(workspace: Workspace) -> tuple[float, float]:
    """Raises `ValueError`."""
    place = f"{workspace.root / CONFIG_NAME}: hook"
    return checked_rate(workspace.rate, f"{place}.rate"), checked_rate(workspace.all_off_rate, f"{place}.all_off_rate")


def checked_rate(text: float | str, name: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ValueError(f"{name} must be a number from 0 to 1, not {text!r:.60}")


def _as_type_of(default: object, value: Any) -> object:
    if isinstance(default, float) and 0 <= float(value) < float("inf"):
        return float(value)
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return as_texts(list(value))
    if isinstance(default, str) and isinstance(value, str):
        return value
    raise ValueError(value)


def file_name(session_id: str) -> str:
    """The id itself where that is a safe name, else what is safe of it and a hash that keeps it distinct."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[:_MAX_NAME_LENGTH]
    if name != session_id:
        name += "-" + hashlib.sha256(session_id.encode()).hexdigest()[:16]
    return name + ".jsonl"
