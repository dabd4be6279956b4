"""Internal. A cheap test that rules a regular expression out without compiling it.

Compiling a few hundred patterns takes longer than all the rest of a call. Nearly every pattern has literals that each
of its matches must contain, and most texts lack one of them.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]  # The standard library has no public view of a parsed pattern.
from typing import Any

Requirements = list[list[str]]
"""Groups of literals. A match contains at least one literal of every group."""


def required_literals(pattern: str) -> Requirements:
    """Raises what `re.compile` raises."""
    re.compile(pattern, re.IGNORECASE)
    return list(_requirements(_parser.parse(pattern)))


def could_match(requirements: Requirements, folded_text: str) -> bool:
    return all(any(literal in folded_text for literal in group) for group in requirements)


def fold(text: str) -> str:
    """Lower case, with the three letters that only `re.IGNORECASE` takes for ASCII ones."""
    return text.replace("İ", "i").replace("ı", "i").replace("ſ", "s").lower()


def _requirements(nodes: Any) -> Iterator[list[str]]:
    for is_literal, run in groupby(nodes, _is_plain_literal):
        if is_literal:
            yield ["".join(chr(code) for _, code in run).lower()]
            continue
        for kind, value in run:
            if kind is _parser.SUBPATTERN:
                yield from _requirements(value[-1])
            elif kind is _parser.BRANCH:
                yield [literal for branch in value[-1] for literal in _most_selective(branch)]


def _most_selective(nodes: Any) -> list[str]:
    return max(_requirements(nodes), key=lambda group: min(map(len, group)), default=[""])


def _is_plain_literal(node: tuple[Any, Any]) -> bool:
    """Beyond ASCII, `str.lower` and `re.IGNORECASE` are only sure to agree on characters that have no case."""
    kind, code = node
    return kind is _parser.LITERAL and (chr(code).isascii() or chr(code).lower() == chr(code).upper())
