"""Internal. A cheap test that rules a regular expression out without compiling it.

Compiling a few hundred patterns takes longer than all the rest of a call. Most patterns have plain words that a match
must contain, and most texts lack one of them. Whatever is not plain is replaced by a dot, and so not relied on.
"""

import re

Requirements = list[list[list[str]]]
"""For each of a pattern's alternatives, its choices of words. A match has a word of every choice of one alternative."""

_COMMA_ESCAPE_OR_CLASS = r",|\\(?:N\{[^}]*\}|[xuU0-9][0-9a-fA-F]*|.)|\[\^?\]?(?:\\.|[^\]\\])*\]"
_REQUIRED_CHOICE = r"\((?:\?:)?([A-Za-z ]+(?:\|[A-Za-z ]+)*)\)(?![*?{])"
_INNERMOST_GROUP = r"\([^()]*\)"
_OPTIONAL = r"[^|](?:[*?]|\{[\d.]*\})"
_COMMENT_OR_VERBOSE = r"\(\?(?:#|[a-zA-Z]*x)"


def required_words(pattern: str) -> Requirements:
    """Raises what `re.compile` raises."""
    re.compile(pattern, re.IGNORECASE)
    if re.search(_COMMENT_OR_VERBOSE, pattern):
        return [[]]
    plain, n_groups = re.sub(_COMMA_ESCAPE_OR_CLASS, ".", pattern, flags=re.DOTALL), 1
    plain = re.sub(_REQUIRED_CHOICE, lambda group: f".{group[1].replace('|', ',')}.", plain)
    while n_groups:
        plain, n_groups = re.subn(_INNERMOST_GROUP, ".", plain)
    alternatives = re.sub(_OPTIONAL, ".", plain).split("|")
    return [[choice.lower().split(",") for choice in re.findall(r"[A-Za-z ,]+", one)] for one in alternatives]


def rarest_words(requirements: Requirements) -> list[str]:
    """Words of which every match has one. The longest are taken to be the rarest."""
    best = (max(choices, key=lambda words: min(map(len, words)), default=[""]) for choices in requirements)
    return [word for words in best for word in words]


def could_match(requirements: Requirements, folded_text: str) -> bool:
    return any(all(any(word in folded_text for word in words) for words in choices) for choices in requirements)


def fold(text: str) -> str:
    """Lower case, with the three letters that only `re.IGNORECASE` takes for ASCII ones."""
    return text.replace("İ", "i").replace("ı", "i").replace("ſ", "s").lower()
