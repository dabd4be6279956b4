"""Which rules look like safety rules. `import` and trials both leave those alone, unless the user names them."""

import re

from lesson_pipeline.catalog.documents import without_comments

_SAFETY_WORDS = re.compile(
    r"\b(?:safety|security|secrets?|credentials?|passwords?|api keys?|destructive|dangerous|irreversible|privacy"
    r"|production|force[- ]push\w*|push --force|rm -rf)\b",
    re.IGNORECASE,
)


def safety_word(text: str) -> str | None:
    """The words that make the text look like a safety rule, if any do."""
    found = _SAFETY_WORDS.search(without_comments(text))
    return found[0] if found else None
