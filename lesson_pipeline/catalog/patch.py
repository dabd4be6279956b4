"""Edited files, as a patch or written in place."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.atomic import replacing
from lesson_pipeline.core.errors import PipelineError


class FileEdit(NamedTuple):
    """A file before and after. `before` is None for a new one, and `after` for one that is removed."""

    path: Path
    """Relative to the workspace, and through no link."""
    before: bytes | None
    after: bytes | None


def as_patch(edits: Sequence[FileEdit]) -> bytes:
    """A unified diff. It has no `diff --git` lines, which would make git start the paths at the repository's top."""
    return b"".join(line for edit in edits for line in _diff(edit))


def write_edits(workspace: Path, edits: Sequence[FileEdit]) -> None:
    """No file is replaced or removed until all have been drafted."""
    try:
        with ExitStack() as drafts:
            for edit in edits:
                if edit.after is not None:
                    drafts.enter_context(replacing(workspace / edit.path)).write_bytes(edit.after)
        for edit in edits:
            if edit.after is None:
                (workspace / edit.path).unlink()
    except OSError as error:
        raise PipelineError(f"Cannot write in {workspace}: {error}. Make it writable, and apply again.") from error


def _diff(edit: FileEdit) -> Iterator[bytes]:
    old, new = (BytesIO(content or b"").readlines() for content in (edit.before, edit.after))
    old_name = b"/dev/null" if edit.before is None else _named("a", edit.path)
    new_name = b"/dev/null" if edit.after is None else _named("b", edit.path)
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, old_name, new_name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _named(side: str, path: Path) -> bytes:
    """As git writes a name: quoted if it holds odd characters, and closed by a tab if it holds a space."""
    name = os.fsencode(f"{side}/{path.as_posix()}")
    escaped = re.sub(rb'["\\\x00-\x1f\x7f]', lambda found: b"\\%03o" % found[0][0], name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)
