"""Internal. Replacing a file so that readers see the old one or the new one, and never half of either."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH  # For root, `os.access` is always true.


@contextmanager
def replacing(path: Path, *, like: Path | None = None) -> Iterator[Path]:
    """Yield a free path beside `path` to write to. It takes the place of `path` if the block ends well.

    A link stays a link. The file keeps its owner and permissions, and a new one takes those of `like`.
    """
    target = Path(os.path.realpath(path))
    refuse_read_only(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        if model := target if target.exists() else like:
            _copy_owner_and_mode(model.stat(), draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes, *, like: Path | None = None) -> None:
    """Make `content` the whole of the file. Raises `OSError` and leaves the file as it was."""
    with replacing(path, like=like) as draft:
        draft.touch(0o600 if like or path.exists() else 0o666)  # A private file's draft is private too.
        draft.write_bytes(content)


def refuse_read_only(path: Path) -> None:
    """Raises `PermissionError`. Renaming over a file, or removing it, would take no notice of its permissions."""
    if path.exists() and not (path.stat().st_mode & _WRITABLE and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))


def _copy_owner_and_mode(status: os.stat_result, draft: Path) -> None:
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away, but any member may keep its group.
            os.chown(draft, owner, group)
    draft.chmod(status.st_mode)
