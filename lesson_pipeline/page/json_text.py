"""The text of every JSON document that is published."""

import json
from collections.abc import Mapping
from typing import Any

from lesson_pipeline.core.paths import hide_home

SCHEMA_VERSION = 1
"""Of every JSON document that the pipeline writes. Keys are added within a version, but never removed or changed."""


def to_json(document: Mapping[str, object]) -> str:
    """ASCII with one top-level key a line. Dates become ISO text, and a NaN is an error."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False, default=str)}" for key, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def without_homes(value: Any) -> Any:
    """A copy of a document, or of a part of one, with the home folders hidden in all its text."""
    kind = type(value)
    if kind is dict:
        return {key: without_homes(each) for key, each in value.items()}
    if kind is list:
        return [without_homes(each) for each in value]
    return hide_home(value) if kind is str else value
