"""Internal. Resolving paths, and showing them."""

import os
from pathlib import Path


def realpath(path: Path) -> Path:
    """With every link followed. Unlike `Path.resolve`, it accepts a loop of links."""
    return Path(os.path.realpath(path))


def printable(name: str) -> str:
    """A file name as valid Unicode: bytes that are not UTF-8 become escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def shown(path: Path, source: Path) -> str:
    """A path as results name it: relative to the source folder if inside it."""
    root = source if source.is_dir() else source.parent
    return printable((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())
