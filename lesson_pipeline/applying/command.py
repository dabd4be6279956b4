"""From the published advice to a patch on standard output, or to edited files."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from lesson_pipeline.applying.advice import read_advice
from lesson_pipeline.applying.editing import prepare_edits
from lesson_pipeline.applying.patch import as_patch, write_edits
from lesson_pipeline.catalog.settings_file import folder_of
from lesson_pipeline.config_loading import load_settings
from lesson_pipeline.ingest.discovery import require_source
from lesson_pipeline.wording import counted, inert


def apply_advice(
    source: Path, out: Path, config: Path | None, lessons: Sequence[str], say: Callable[[str], None], *, write: bool
) -> None:
    """Only the patch goes to standard output, so that it can be piped."""
    require_source(source)
    workspace = folder_of(Path(os.path.realpath(source)))
    advice = read_advice(out, lessons, say)
    if config:
        advice = advice._replace(manifest=load_settings(source, config).inputs.policy_manifest)
    edits = prepare_edits(workspace, advice)
    files = list(edits.files.values())
    if write:
        write_edits(workspace, files)
    elif sys.stdout.isatty():
        for line in as_patch(files).splitlines():
            print(inert(line.decode(errors="backslashreplace").expandtabs()))
    else:
        sys.stdout.buffer.write(as_patch(files))
        sys.stdout.flush()
    for sentence in edits.sentences:
        say(inert(sentence))
    if not files:
        say("Nothing to change. A lesson under review or on the prune list is only archived if you name it.")
    elif write:
        say(f"Changed {counted(len(files), 'file')} in {workspace}. The next run starts to follow what came of it.")
    else:
        say(f"Nothing is changed yet. Add --write, or give the patch to `git apply` in {workspace}.")
