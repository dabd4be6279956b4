"""YAML whose values stay as they were written, so that the keywords `no`, `404` and `1.10` are text."""

from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from lesson_pipeline.catalog.documents import DocumentError

MAX_DEPTH = 100
MAX_VALUES = 100_000

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def load_mapping(text: str) -> dict[str, Any]:
    """Parse YAML that holds a mapping, or nothing."""
    try:
        _refuse_if_huge(text)
        root = yaml.compose(text, _Loader)
        value = root and _as_written(root)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DocumentError(f"bad YAML{line}: {error.problem}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise DocumentError(f"bad YAML: {error}") from error
    if value is not None and not isinstance(value, dict):
        raise DocumentError("bad YAML: expected `key: value` lines")
    return value or {}


def _as_written(node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        SafeConstructor().flatten_mapping(node)  # Applies `<<` keys.
        return {key.value: _as_written(value) for key, value in node.value if isinstance(key, yaml.ScalarNode)}
    if isinstance(node, yaml.SequenceNode):
        return [_as_written(item) for item in node.value]
    return None if node.tag.endswith(":null") else node.value


def _refuse_if_huge(text: str) -> None:
    """Measure depth and size with aliases expanded, from the parser's events and before anything is built."""
    total = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise DocumentError(f"YAML in which `&{event.anchor}` refers to itself")
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        if len(unclosed) > MAX_DEPTH:
            raise DocumentError(f"YAML nested deeper than the limit of {MAX_DEPTH}")
        if total > MAX_VALUES:
            raise DocumentError(f"YAML that expands to more than the limit of {MAX_VALUES:,} values")
