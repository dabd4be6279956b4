"""Internal. The one place that runs git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lesson_pipeline.core.errors import PipelineError

NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
"""Without the user's settings, and so without their hooks, filters and signing."""
# A partial clone would otherwise fetch what it lacks, and reading would otherwise take the index's lock.
_QUIET = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}


class GitError(PipelineError):
    """git is missing, or has failed. `cause` is in git's own words."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(folder, cause)
        self.folder, self.cause = folder, cause

    def __str__(self) -> str:
        return f"git failed in {self.folder}: {self.cause}"


def git(
    folder: Path,
    *words: str | Path,
    given: bytes = b"",
    variables: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> bytes:
    """What git prints in `folder`, with `given` as its standard input. It never uses the network."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, "-c", "core.fsmonitor=false", *words],
            env=without_git_variables(os.environ) | _QUIET | dict(variables or {}),
            input=given,
            capture_output=True,
            timeout=seconds,
        )
    except FileNotFoundError as error:
        raise GitError(folder, "the program git is not on PATH") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(folder, str(error)) from error
    if done.returncode:
        raise GitError(folder, " ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout


def listed(folder: Path, *words: str | Path) -> list[Path]:
    """The paths that a command prints with `-z`."""
    return paths_in(git(folder, *words, "-z"))


def paths_in(output: bytes) -> list[Path]:
    """The paths in output that has a null byte after each."""
    return [Path(os.fsdecode(name)) for name in output.split(b"\0") if name]


def without_git_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Inside a git hook, `GIT_DIR` and its like would send every command to the user's own repository."""
    kept = ("GIT_CONFIG", "GIT_EXEC_PATH", "GIT_SSL_")
    return {name: value for name, value in environment.items() if not name.startswith("GIT_") or name.startswith(kept)}
