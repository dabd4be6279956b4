"""A text file with its encoding and line ends, so that an edit changes only the lines that it means to."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_document, read_text
from lesson_pipeline.core.text import MARK, encoding_of

_LINE_END = re.compile(r"\r\n?|\n")


class SavedText(NamedTuple):
    lines: tuple[str, ...] = ()
    """Each with its own line end."""
    encoding: str = "utf-8"
    """A codec's name, and then ` with mark` if the file starts with a byte-order mark."""

    @classmethod
    def of(cls, data: bytes) -> "SavedText":
        """Raises `DocumentError`."""
        as_document(data)
        codec = encoding_of(data)
        text = data.decode(codec)
        return cls(split_lines(text.removeprefix(MARK)), f"{codec} with mark" if text.startswith(MARK) else codec)

    @classmethod
    def read(cls, path: Path) -> "SavedText":
        """Raises `DocumentError`, which names the file."""
        try:
            read_text(path)
        except DocumentError as error:
            raise DocumentError(f"cannot read {path}: {error}") from error
        return cls.of(path.read_bytes())

    @property
    def text(self) -> str:
        """With `\\n` line ends."""
        return with_line_end("".join(self.lines), "\n")

    @property
    def line_ends(self) -> list[str]:
        """Each kind that the file has, from the first on."""
        return list(dict.fromkeys(_LINE_END.findall("".join(self.lines))))

    def as_bytes(self) -> bytes:
        """Raises `DocumentError`."""
        codec, has_mark, _ = self.encoding.partition(" with mark")
        try:
            return "".join([MARK if has_mark else "", *self.lines]).encode(codec)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise DocumentError(f"a file in {codec} cannot hold {character!r}; save it as UTF-8") from error

    def edited(self, text: str) -> "SavedText":
        """With `text` as its content. Only the lines that differ are written anew."""
        old, new = split_lines(self.text), split_lines(text)
        lines = list(split_lines(with_line_end(text, next(iter(self.line_ends), "\n"))))
        for old_at, new_at, size in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
            lines[new_at : new_at + size] = self.lines[old_at : old_at + size]
        return self._replace(lines=tuple(lines))


def split_lines(text: str) -> tuple[str, ...]:
    """Unlike `str.splitlines`, only where Markdown ends a line."""
    return tuple(re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def with_line_end(text: str, line_end: str) -> str:
    return _LINE_END.sub(line_end, text)
