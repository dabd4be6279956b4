"""Proving, before any run, that the sandbox holds on this machine."""

import os
import shutil
import sys
from pathlib import Path

from lesson_pipeline.catalog.instructions import AGENTS_FILE, CLAUDE_FILES
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.trial.running.enclosure import WAYS_OUT, enclosed, has_fixed_path
from lesson_pipeline.trial.running.orders import Project
from lesson_pipeline.trial.running.scratch import Scratch, SupervisorError, scratch_folder

_SECONDS = 60.0
_NESTED = ("bwrap", "--unshare-user", "--ro-bind", "/", "/", "true")
_INSTALL = "Install bubblewrap, as with `sudo apt-get install bubblewrap`"
_ALLOW = (
    "It needs user namespaces. On Ubuntu 24.04 and on GitHub's runners, allow them with "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. A container must be started with "
    "`--security-opt seccomp=unconfined --security-opt systempaths=unconfined`"
)


def probe(project: Project, scratch: Scratch) -> list[str]:
    """Raises `PipelineError` with the fix, unless a write outside the run fails. Returns warnings."""
    options = project.options
    _require_neutral_place(project, scratch.path)
    if not (options.sandbox or options.wrapper):
        return []
    is_ours = has_fixed_path(options)
    if is_ours and not shutil.which("bwrap"):
        raise _refusal("The program bwrap is not on PATH", _INSTALL)
    with scratch_folder() as other:
        # The first is in a folder that a run has a private one of. The second is in one that it sees.
        marks = [other.path / "written", Path.home() / f".lesson-probe-{other.path.name}"]
        try:
            with enclosed(project, scratch, Path.mkdir, None, bool) as run:
                write = ["sh", "-c", 'for mark; do (: > "$mark"); done; : > inside', "sh", *map(str, marks)]
                if (wrote := run.supervisor.run(write, run.top, _SECONDS, {})).status != 0:
                    raise SupervisorError(f"a write in the copy {wrote}")
                nests = (
                    options.agent != "codex" or not is_ours or run.supervisor.run(_NESTED, run.top, 9, {}).status == 0
                )
        except SupervisorError as error:
            fix = _ALLOW if is_ours else "Check that it runs the command that follows it, and passes input on"
            raise _refusal(f"The sandbox does not start ({error})", fix) from error
        finally:
            escaped = [mark for mark in marks if mark.exists()]
            for mark in escaped:
                mark.unlink()
    escaped = [mark for mark in escaped if not any(map(mark.is_relative_to, options.writable_paths))]
    if escaped and not options.wrapper:
        raise _refusal(f"A run could write to {escaped[0].parent}", "Check the installation of the sandbox")
    warnings = [
        f"your `wrapper` lets a run write outside its own folders, as to {mark.parent}" for mark in escaped[-1:]
    ]
    if options.agent == "codex" and not options.wrapper and (sys.platform == "darwin" or not nests):
        warnings.append("Codex's own sandbox cannot start inside ours. Put `--sandbox danger-full-access` in `args`")
    return warnings


def _refusal(problem: str, fix: str) -> PipelineError:
    return PipelineError(f"{problem}, so nothing was run. {fix}.\n{WAYS_OUT}.")


def _require_neutral_place(project: Project, folder: Path) -> None:
    """The clients also load instruction files from the folders above their own."""
    if any(map(folder.is_relative_to, project.hidden)):
        raise UsageError(f"The temporary folder {folder.parent} is in the project. Set TMPDIR to one outside it.")
    above = [Path("/")] if has_fixed_path(project.options) else folder.parents
    for path in (parent / name for parent in above for name in (*CLAUDE_FILES, AGENTS_FILE)):
        if os.path.exists(path):
            raise UsageError(f"Every run would load {path}, above its copy. Move it, or set TMPDIR to another folder.")
