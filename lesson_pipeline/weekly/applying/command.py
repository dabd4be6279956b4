"""From the published advice to a patch on standard output, or to edited files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from lesson_pipeline.catalog.settings_file import folder_of
from lesson_pipeline.core.paths import hide_home, realpath
from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly.applying.editing import prepare_edits
from lesson_pipeline.weekly.applying.published_advice import read_advice
from lesson_pipeline.weekly.ingest.discovery import require_source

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
    advice = read_advice(out, lessons, say, prune=prune)
    # The results write every home folder as `~`, which need not be this user's.
    is_same_source = hide_home(str(realpath(source))) == str(advice.source)
    advice = advice._replace(source=source if is_same_source else Path(os.path.expanduser(advice.source)))
    if config or advice.manifest.startswith("~"):
        manifest = load_settings(source, config).inputs.policy_manifest
        if config or hide_home(manifest) == advice.manifest:
            advice = advice._replace(manifest=manifest)
    edits = prepare_edits(folder_of(realpath(source)), advice)
    edits.finish(out, say, write=write)
    for remark in advice.remarks:
        say(escape_controls(remark))
    if not edits.files:
        say("Nothing to change." if advice.steps else _EMPTY_LIST if prune else _NO_TO_DO)
    elif write:
        say("The next run lists this under your changes.")
