"""The text of every JSON document that is published."""

import json
from collections.abc import Container, Mapping
from typing import Any

from lesson_pipeline.core.paths import hide_home

SCHEMA_VERSION = 1
"""Of every JSON document that the pipeline writes. A key goes only when the changelog says so."""


def to_json(document: Mapping[str, object]) -> str:
    """ASCII with one top-level key a line. Dates become ISO text, and a NaN is an error."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False, default=str)}" for key, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def without_homes(value: Any, skip: Container[str] = ()) -> Any:
    """A document with the home folders hidden in all its text. It saves time to `skip` keys that hold only figures."""
    if type(value) is dict:
        return {key: each if key in skip else without_homes(each, skip) for key, each in value.items()}
    if type(value) is list:
        return [without_homes(each, skip) for each in value]
    return hide_home(value) if type(value) is str else value
