"""Small edits to a YAML mapping that leave its comments and formatting as they are.

The parser says where each value stands in the text. Callers read the result back, since an unusual layout can defeat an
edit. A value with an anchor is refused with a `DocumentError`, since an edit would reach whatever else refers to it.
"""

import json
import re
from collections.abc import Iterator

import yaml

from lesson_pipeline.catalog.documents import DocumentError

_PLAIN = re.compile(r"\w[\w./-]*", re.ASCII)
_COMMENT = r"(?:\s|#.*)*"


def set_text(text: str, parent: str, key: str, value: str) -> str:
    """Set `key` where it stands, at the top or under `parent`. If it is in neither place, add it at the top."""
    node = next(_values(text, parent, key), None)
    if node is None:
        return _add_key(text, key, value)
    start, end = node.start_mark.index, node.end_mark.index
    quote = text[start] if start < end and text[start] in "'\"" else ""
    return f"{text[:start]}{' ' * (start == end)}{quote}{value}{quote}{text[end:]}"


def remove_item(text: str, parent: str, key: str, item: str) -> str:
    """Take `item`, in any letter case, out of the lists `key` at the top and under `parent`."""
    for listed in _values(text, parent, key):
        is_list = isinstance(listed, yaml.SequenceNode)
        for node in listed.value if is_list else [listed]:
            if isinstance(node, yaml.ScalarNode) and node.value.strip().lower() == item.lower():
                before, after = text[: node.start_mark.index], text[node.end_mark.index :]
                shorter = _close_gap(before, after) if is_list else f"{before}[]{after}"
                return remove_item(shorter, parent, key, item)
    return text


def add_item(text: str, key: str, item: str) -> str:
    """Add `item` to the list `key`, which may be absent, null or one text."""
    listed = next(_values(text, None, key), None)
    if listed is None:
        return add_item(_add_key(text, key, None), key, item)
    start, end = listed.start_mark.index, listed.end_mark.index
    written = item if _PLAIN.fullmatch(item) and not _is_json_like(text) else json.dumps(item, ensure_ascii=False)
    if start == end:
        return _add_line(text, end, f"  - {written}")
    if not isinstance(listed, yaml.SequenceNode):
        kept = "" if listed.tag.endswith(":null") else f"{text[start:end]}, "
        return f"{text[:start]}[{kept}{written}]{text[end:]}"
    if not listed.flow_style:
        return _add_line(text, listed.value[-1].end_mark.index, f"{' ' * listed.start_mark.column}- {written}")
    at, comma = (listed.value[-1].end_mark.index, ", ") if listed.value else (start + 1, "")
    return f"{text[:at]}{comma}{written}{text[at:]}"


def _root(text: str) -> yaml.MappingNode | None:
    root = yaml.compose(text, yaml.SafeLoader)
    return root if isinstance(root, yaml.MappingNode) else None


def _is_json_like(text: str) -> bool:
    return bool((root := _root(text)) and root.flow_style)


def _values(text: str, parent: str | None, key: str) -> Iterator[yaml.Node]:
    top = {name.value: value for name, value in root.value} if (root := _root(text)) else {}
    inner = top.get(parent)
    nested = {name.value: value for name, value in inner.value} if isinstance(inner, yaml.MappingNode) else {}
    for node in (mapping[key] for mapping in (top, nested) if key in mapping):
        if text.startswith("&", node.start_mark.index):
            raise DocumentError(f"`{key}` has a YAML anchor, so it cannot be edited safely; edit it by hand")
        yield node


def _add_key(text: str, key: str, value: str | None) -> str:
    root = _root(text)
    if root and root.flow_style:
        at = root.start_mark.index + 1
        return f"{text[:at]}{json.dumps(key)}: {json.dumps(value)}{', ' * bool(root.value)}{text[at:]}"
    line = f"{' ' * (root.start_mark.column if root else 0)}{key}: {value or ''}".rstrip()
    return _add_line(text, len(text) - 1, line) if text else f"{line}\n"


def _add_line(text: str, after: int, line: str) -> str:
    """Below the line that holds the position `after`."""
    end = text.find("\n", after)
    return f"{text}\n{line}" if end < 0 else f"{text[:end]}\n{line}{text[end:]}"


def _close_gap(before: str, after: str) -> str:
    """Join the text around a removed item, without its dash or comma, and without a line that is left empty."""
    if before.rstrip(" ").endswith("-"):
        before = before.rstrip(" ")[:-1]
    elif comma := re.match(rf"({_COMMENT}), *", after):
        after = comma[1] + after[comma.end() :]
    else:
        before = re.sub(r", *\Z", "", before)
    line_start, rest = before.rfind("\n"), after.partition("\n")[0]
    if before[line_start + 1 :].strip():
        return before + after
    return before + after.lstrip(" ") if rest.strip() else before[:line_start] + after[len(rest) :]
