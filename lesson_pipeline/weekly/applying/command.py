"""From the published advice to a patch on standard output, or to edited files."""

import shlex
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from lesson_pipeline.catalog.patch import as_patch, write_edits
from lesson_pipeline.catalog.settings_file import folder_of
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, escape_controls
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.trial.lessons.finding import find_lessons
from lesson_pipeline.weekly.applying.advice import read_advice
from lesson_pipeline.weekly.applying.editing import prepare_edits
from lesson_pipeline.weekly.ingest.discovery import require_source
from lesson_pipeline.weekly.store.folder import OutputFolder

_NO_TO_DO = "Nothing to change. To archive a lesson anyway, name it. To archive the prune list, add --prune."
_EMPTY_LIST = "Nothing to change: the prune list is empty."


def apply_advice(
    source: Path,
    out: Path,
    config: Path | None,
    lessons: Sequence[str],
    say: Callable[[str], None],
    *,
    write: bool,
    prune: bool = False,
) -> None:
    """Only the patch goes to standard output, so that it can be piped."""
    require_source(source)
    workspace, is_trial = folder_of(realpath(source)), OutputFolder(out).is_trial
    advice = read_advice(out, lessons, say, prune=prune)
    if config:
        advice = advice._replace(manifest=load_settings(source, config).inputs.policy_manifest)
    tried = find_lessons(workspace, load_settings(source, config).inputs) if is_trial else None
    edits = prepare_edits(workspace, advice, tried)
    files = list(edits.files.values())
    copy = _keep_copy(out, as_patch(files)) if write and edits.removes_text else None
    if write:
        write_edits(workspace, files)
    else:
        _print(as_patch(files))
    for sentence in (*edits.sentences, *advice.remarks):
        say(escape_controls(sentence))
    if not files:
        say("Nothing to change." if advice.steps else _EMPTY_LIST if prune else _NO_TO_DO)
        return
    if write:
        say(f"Changed {counted(len(files), 'file')} in {workspace}.")
    else:
        say(f"Nothing is changed yet. Add --write, or give the patch to `git apply` in {workspace}.")
    if copy:
        say(f"To bring back what was removed, run this there: git apply --reverse {shlex.quote(str(copy))}")
    if is_trial:
        confirm = shlex.join(["lesson-pipeline", "trial", str(source), "--against", "HEAD", "--runs", "200"])
        say(f"Lessons affect each other, so confirm the edit before you commit it: {confirm}")
    elif write:
        say("The next run lists this under your changes.")


def _keep_copy(out: Path, patch: bytes) -> Path:
    """Removed text may be in no commit."""
    path = realpath(out) / "applied" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}.patch"
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(patch)
    except OSError as error:
        raise PipelineError(
            f"Cannot keep a copy of the removed text in {path.parent}: {error}. Nothing was changed."
        ) from error
    return path


def _print(patch: bytes) -> None:
    if sys.stdout.isatty():
        for line in patch.splitlines():
            print(escape_controls(line.decode(errors="backslashreplace").expandtabs()))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
