"""Internal. A cheap test that rules a regular expression out without compiling it.

Compiling a few hundred patterns takes longer than all the rest of a call. Most patterns have plain words outside any
group, which each match must contain, and most texts lack one of them. Whatever is not plain is simply not relied on.
"""

import re

Requirements = list[list[str]]
"""The words of each of a pattern's alternatives. A match contains all the words of one."""

_ESCAPE_OR_CLASS = r"\\(?:N\{[^}]*\}|[xuU0-9][0-9a-fA-F]*|.)|\[\^?\]?(?:\\.|[^\]\\])*\]"
_INNERMOST_GROUP = r"\([^()]*\)"
_OPTIONAL = r"[^|](?:[*?]|\{[\d,]*\})"
_COMMENT_OR_VERBOSE = r"\(\?(?:#|[a-zA-Z]*x)"


def required_words(pattern: str) -> Requirements:
    """Raises what `re.compile` raises."""
    re.compile(pattern, re.IGNORECASE)
    if re.search(_COMMENT_OR_VERBOSE, pattern):
        return [[]]
    plain, n_groups = re.sub(_ESCAPE_OR_CLASS, ".", pattern, flags=re.DOTALL), 1
    while n_groups:
        plain, n_groups = re.subn(_INNERMOST_GROUP, ".", plain)
    alternatives = re.sub(_OPTIONAL, ".", plain).split("|")
    return [[word.lower() for word in re.findall(r"[A-Za-z]+", alternative)] for alternative in alternatives]


def could_match(requirements: Requirements, folded_text: str) -> bool:
    return any(all(word in folded_text for word in words) for words in requirements)


def fold(text: str) -> str:
    """Lower case, with the three letters that only `re.IGNORECASE` takes for ASCII ones."""
    return text.replace("İ", "i").replace("ı", "i").replace("ſ", "s").lower()
