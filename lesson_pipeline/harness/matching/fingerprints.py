"""Internal. Recognizing a lesson in a tool's output, by hashes of its longest lines.

A line is known by its last words, because `grep` and the like put a file name or a number in front of it.
"""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

MAX_LINES = 6
MIN_LINE_LENGTH = 10
MAX_OUTPUT_LENGTH = 1_000_000
_WORDS = 5


def fingerprints_of(bodies: Sequence[str]) -> list[list[int]]:
    """Each lesson's hashes. A line that several lessons have, as from a template, tells nothing and is not used."""
    lengths = [_line_lengths(body) for body in bodies]
    counts = Counter(mark for lines in lengths for mark in lines)
    fingerprints = []
    for lines in lengths:
        own = sorted((mark for mark in lines if counts[mark] == 1), key=lines.__getitem__, reverse=True)[:MAX_LINES]
        fingerprints.append([mark for mark in own if 2 * lines[mark] >= lines[own[0]]])
    return fingerprints


def marks_in(output: str) -> set[int]:
    """The hash of every way in which a line of `output` could end."""
    lines = output[:MAX_OUTPUT_LENGTH].replace("\\n", "\n").splitlines()  # JSON has a whole lesson on one line.
    return {_hash(words[start:]) for words in map(_last_words, lines) for start in range(len(words))}


def is_shown(fingerprint: Sequence[int], marks: set[int]) -> bool:
    """Whether at least half of the lines are there."""
    return 2 * len(marks.intersection(fingerprint)) >= len(fingerprint) > 0


def _line_lengths(body: str) -> dict[int, int]:
    lines = [line for line in map(str.strip, body.splitlines()) if len(line) >= MIN_LINE_LENGTH]
    telling = [line for line in lines if not line.startswith("#")] or lines
    return {_hash(words): len(line) for line in telling if (words := _last_words(line))}


def _last_words(line: str) -> list[str]:
    return re.findall(r"\w+", line.rstrip()[-80:])[-_WORDS:]


def _hash(words: list[str]) -> int:
    return zlib.crc32(" ".join(words).encode())
