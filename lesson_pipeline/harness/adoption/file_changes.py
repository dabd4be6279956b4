"""Internal. The files that a command will write or remove. It works all of them out first, so a preview is exact."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.atomic import refuse_read_only, replace_file


class FileChange(NamedTuple):
    path: Path
    content: bytes | None
    """`None` removes the file."""
    like: Path | None = None
    """The file whose owner and permissions it takes, if it is new."""

    @property
    def is_needed(self) -> bool:
        return self.content != (self.path.read_bytes() if self.path.exists() else None)


def make_changes(root: Path, changes: Iterable[FileChange]) -> None:
    """In the order given, and none if a file is read-only. A folder below `root` that this empties is removed."""
    needed = [change for change in changes if change.is_needed]
    for change in needed:
        refuse_read_only(change.path)
    for path, content, like in needed:
        if content is not None:
            replace_file(path, content, like=like)
            continue
        path.unlink()
        with suppress(OSError):
            for folder in (parent for parent in path.parents if root in parent.parents):
                folder.rmdir()
