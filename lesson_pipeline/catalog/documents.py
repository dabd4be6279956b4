"""Small text and YAML documents, read within limits."""

import codecs
import os
import stat
from typing import Any

import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 100
MAX_VALUES = 100_000
DANGLING = "a link to a file that does not exist"

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class DocumentError(ValueError):
    """A file that cannot be used. The message gives the cause; the caller names the file."""


class _TextLoader(_Loader):  # type: ignore[misc]
    """Keeps scalars as written, so that the keywords `no`, `404` and `1.10` stay text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in _Loader.yaml_implicit_resolvers.items()
    }
    # The constructors of other tags, such as `!!float`, fail on bad text with all manner of exceptions.
    yaml_constructors = {  # noqa: RUF012
        tag: constructor
        for tag, constructor in _Loader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 or UTF-16 file of at most 1 MiB, with `\\n` line ends."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise DocumentError("not a regular file")
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        dangling = os.path.islink(path) and not os.path.exists(path)
        raise DocumentError(DANGLING if dangling else str(error.strerror)) from error
    if len(data) > MAX_BYTES:
        raise DocumentError("larger than the limit of 1 MiB")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise DocumentError(f"not valid UTF-8 at byte {error.start}; save it as UTF-8") from error


def load_mapping(text: str) -> dict[Any, Any]:
    """Parse YAML that holds a mapping, or nothing."""
    try:
        _refuse_if_huge(text)
        value = yaml.load(text, _TextLoader)
    except DocumentError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DocumentError(f"bad YAML{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise DocumentError(f"bad YAML: {error}") from error
    if value is not None and not isinstance(value, dict):
        raise DocumentError("bad YAML: expected `key: value` lines")
    return value or {}


def as_texts(value: object) -> tuple[str, ...]:
    """A list that may also be written as one string, or as null."""
    items = value if isinstance(value, list) else [value]
    return tuple(item.strip() for item in items if isinstance(item, str) and item.strip())


def _refuse_if_huge(text: str) -> None:
    """Measure depth and size with aliases expanded, from the parser's events and before anything is built."""
    total = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise DocumentError(f"YAML in which `&{event.anchor}` refers to itself")
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        if len(unclosed) > MAX_DEPTH:
            raise DocumentError(f"YAML nested deeper than the limit of {MAX_DEPTH}")
        if total > MAX_VALUES:
            raise DocumentError(f"YAML that expands to more than the limit of {MAX_VALUES:,} values")
