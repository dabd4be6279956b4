"""Internal. Replacing a file so that readers see the old one or the new one, and never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free path beside `path` to write to. It takes the place of `path` if the block ends well.

    A link stays a link, and permissions stay as they were.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    """Make `content` the whole of the file. Raises `OSError` and leaves the file as it was."""
    with replacing(path) as draft:
        draft.touch(0o600 if path.exists() else 0o666)  # A private file's draft is private too.
        draft.write_bytes(content)
