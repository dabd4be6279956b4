"""Small text documents, read within limits. The hook reads these at every call, so nothing slow is imported."""

import os
import re
import stat
from pathlib import Path
from typing import Any

from lesson_pipeline.core.text import decode

MAX_BYTES = 1 << 20
DANGLING = "a link to a file that does not exist"
_WORD_PROCESSOR_MARKS = {
    "[\u201c-\u201e\u2018-\u201a]": 'curly quotes; type straight ones (")',
    "[\u00a0\u202f]": "a no-break space; type a plain one",
}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?)??\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_CODE_OR_COMMENT = (
    r"(?ms)^[ \t]*(?P<fence>`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?<!`)(?P<ticks>`+)(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`)"
    r"|(?P<comment><!--.*?-->)"
)


class DocumentError(ValueError):
    """A file that cannot be used. The message gives the cause; the caller names the file."""


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file of at most 1 MiB, as `as_document` gives it."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise DocumentError("not a regular file")
        with open(path, "rb") as file:
            return as_document(file.read(MAX_BYTES + 1))
    except OSError as error:
        dangling = os.path.islink(path) and not os.path.exists(path)
        raise DocumentError(DANGLING if dangling else str(error.strerror)) from error


def as_document(data: bytes) -> str:
    """A file's text with `\\n` line ends."""
    if len(data) > MAX_BYTES:
        raise DocumentError("larger than the limit of 1 MiB")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        raise DocumentError(f"not valid {error.encoding.upper()} at byte {error.start}; save it as UTF-8") from error
    if "\0" in text[:2]:
        raise DocumentError("not text, or UTF-16 without a byte-order mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's tables."""
    import tomllib

    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DocumentError(f"bad TOML: {error}{_unseen_cause(text, str(error))}") from error


def _unseen_cause(toml: str, message: str) -> str:
    """A word processor's characters look right, so the parser's message alone would puzzle."""
    place = re.search(r"at line (\d+), column (\d+)", message)
    lines = toml.split("\n")
    line, column = (lines[int(place[1]) - 1], int(place[2])) if place else (lines[-1], len(lines[-1]))
    for marks, cause in _WORD_PROCESSOR_MARKS.items():
        # The parser stops at the character itself, or at the line's end if that was to close a string.
        if re.match(marks, line[column - 1 :]) or (column >= len(line) and re.search(marks, line)):
            return f". That line has {cause}"
    return ""


def split_front_matter(text: str) -> tuple[str | None, str]:
    """The front matter, or `None` if there is none, and the body."""
    found = _FRONT_MATTER.match(text)
    return (found[1] or "", text[found.end() :].strip()) if found else (None, text.strip())


def comments_in(markdown: str) -> list[re.Match[str]]:
    """The HTML comments, but for those that are shown as code."""
    if "-->" not in markdown:
        return []
    end = (markdown + "\n").index("\n", markdown.rfind("-->"))  # Or each `<!--` below would be searched to the end.
    return [found for found in re.finditer(_CODE_OR_COMMENT, markdown[:end]) if found["comment"]]


def without_comments(markdown: str) -> str:
    """What Claude Code shows the model of an instructions file."""
    edges = [0, *(edge for comment in comments_in(markdown) for edge in comment.span()), len(markdown)]
    shown: list[str] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        follows_blank_line = not shown or shown[-1].endswith("\n\n")
        if part := markdown[start:end].lstrip("\n" if follows_blank_line else ""):
            shown.append(part)
    return "".join(shown).strip()


def section(document: dict[Any, Any], key: str) -> dict[Any, Any]:
    """The mapping under `key`, or an empty one."""
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def as_texts(value: object) -> tuple[str, ...]:
    """A list that may also be written as one string, or as null."""
    items = value if isinstance(value, list) else [value]
    return tuple(item.strip() for item in items if isinstance(item, str) and item.strip())
