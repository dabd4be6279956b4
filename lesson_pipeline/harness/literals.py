"""Internal. A cheap test that rules a regular expression out without compiling it.

Compiling a few hundred patterns takes longer than all the rest of a call. Nearly every pattern contains a literal that
each of its matches must contain, and most texts lack it.
"""

import re
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]  # The standard library has no public view of a parsed pattern.
from typing import Any

_ANY_TEXT = [""]


def required_literals(pattern: str) -> list[str]:
    """Texts of which at least one is in `fold(text)` wherever `pattern` matches. Raises what `re.compile` raises."""
    re.compile(pattern, re.IGNORECASE)
    return _of_sequence(_parser.parse(pattern))


def fold(text: str) -> str:
    """Lower case, with the three letters that only `re.IGNORECASE` takes for ASCII ones."""
    return text.replace("İ", "i").replace("ı", "i").replace("ſ", "s").lower()


def _of_sequence(nodes: Any) -> list[str]:
    """Every part of a sequence must match, so the most selective part will do."""
    options = [_ANY_TEXT]
    for is_literal, run in groupby(nodes, _is_plain_literal):
        if is_literal:
            options.append(["".join(chr(code) for _, code in run).lower()])
        else:
            options.extend(_of_node(*node) for node in run)
    return max(options, key=lambda literals: min(map(len, literals)))


def _of_node(kind: Any, value: Any) -> list[str]:
    if kind is _parser.SUBPATTERN:
        return _of_sequence(value[-1])
    if kind is _parser.BRANCH:
        return [literal for branch in value[-1] for literal in _of_sequence(branch)]
    return _ANY_TEXT


def _is_plain_literal(node: tuple[Any, Any]) -> bool:
    """Beyond ASCII, `str.lower` and `re.IGNORECASE` are only sure to agree on characters that have no case."""
    kind, code = node
    return kind is _parser.LITERAL and (chr(code).isascii() or chr(code).lower() == chr(code).upper())
