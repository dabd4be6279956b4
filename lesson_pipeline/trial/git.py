"""Running git on the user's repository and on a run's copy."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lesson_pipeline.errors import PipelineError

# Inside a git hook, these would send the trial's commits and the agent's to the user's own repository.
REPOSITORY_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
)
NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
"""Without the user's settings, and so without their hooks, filters and signing."""


class GitError(PipelineError):
    """git is missing, or has failed."""


def git(folder: Path, *words: str | Path, variables: Mapping[str, str] | None = None) -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", **(variables or {})}
    try:
        result = subprocess.run(
            ["git", "-C", folder, *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except FileNotFoundError as error:
        raise GitError("A trial needs git, and it is not on PATH.") from error
    if result.returncode:
        raise GitError(f"git failed in {folder}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def listed(folder: Path, *words: str | Path) -> list[Path]:
    """The paths that a command prints with `-z`."""
    return [Path(os.fsdecode(name)) for name in git(folder, *words, "-z").split(b"\0") if name]
