"""Which text a lesson has, and about how much context it takes."""

import hashlib
import math

_CHARACTERS_PER_TOKEN = 4
_VERSION_LENGTH = 12


def version_of(body: str) -> str:
    """A short hash of a lesson's text below its front matter. White space makes no difference."""
    return hashlib.sha256("".join(body.split()).encode(errors="replace")).hexdigest()[:_VERSION_LENGTH]


def estimate_tokens(body: str) -> int:
    """An estimate from the length alone, since each model has a tokenizer of its own."""
    return math.ceil(len(body) / _CHARACTERS_PER_TOKEN)
