"""The text of every JSON document that is published."""

import json
from collections.abc import Mapping

SCHEMA_VERSION = 1
"""Of every JSON document that the pipeline writes. Keys are added within a version, but never removed or changed."""


def to_json(document: Mapping[str, object]) -> str:
    """ASCII with one top-level key a line. Dates become ISO text, and a NaN is an error."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False, default=str)}" for key, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"
