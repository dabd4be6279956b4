"""A Markdown text as a tree of parts: sections, lists, items and paragraphs.

A part without children is a leaf, and only leaves are withheld. The other lines of a part, such as its heading or the
sentence that leads into its list, are its frame. A frame goes when the last leaf inside it goes.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from lesson_pipeline.catalog.documents import split_front_matter, without_comments
from lesson_pipeline.catalog.outline import headings_of, managed_blocks
from lesson_pipeline.catalog.saved_text import split_lines

_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "lheading"])
_LISTS = ("bullet_list", "ordered_list")
_UNDERLINE = re.compile(r"\s*(=+|-+)\s*$")
_LONE_TAG = re.compile(r"</?[A-Za-z][\w-]*( [^<>]*)?>\s*$")
_LEAD_IN = re.compile(r"(?s).*:[*_]*|\*\*[^*]+\*\*|[^.\n]{1,60}")


@dataclass(eq=False)
class Part:
    kind: Literal["file", "section", "introduction", "list", "item", "text"]
    lines: range
    """From 0, with the blank lines at its end."""
    title: str = ""
    """Of a section."""
    children: list["Part"] = field(default_factory=list)
    list_start: int | None = None
    """For an item of a list that counts upwards, the list's first line."""

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def leaves(self) -> list["Part"]:
        return [part for part in self.walk() if not part.children and part.kind != "file"]

    @property
    def frame(self) -> list[int]:
        """The lines that are in no child."""
        inside = {line for child in self.children for line in child.lines}
        return [line for line in self.lines if line not in inside]


def parse_parts(text: str) -> Part:
    """`text` has `\\n` line ends. A section without any text is a piece of its parent's frame."""
    lines = list(split_lines(text))
    front_matter = split_front_matter(text)[0]
    start = 0 if front_matter is None else text.count("\n", 0, text.index("---")) + front_matter.count("\n") + 2
    shown = "\n" * start + "".join(lines[start:])
    headings, managed = headings_of(shown), {block.start for block in managed_blocks(shown)}
    root = Part("file", range(len(lines)))
    open_parts, ends = [(0, root)], [*(heading.line for heading in headings), len(lines)]
    root.children = _blocks(lines, range(start, ends[0]))
    for heading, end in zip(headings, ends[1:], strict=True):
        while open_parts[-1][0] >= heading.level:
            closed = open_parts.pop()[1]
            closed.lines = range(closed.lines.start, heading.line)
        body = heading.line if heading.line in managed else _below_heading(lines, range(heading.line, end))
        section = Part("section", range(heading.line, len(lines)), heading.title, _blocks(lines, range(body, end)))
        open_parts[-1][1].children.append(section)
        open_parts.append((heading.level, section))
    _tidy(root)
    return root


def _below_heading(lines: Sequence[str], span: range) -> int:
    if lines[span.start].lstrip().startswith("#"):
        return span.start + 1
    return 1 + next((line for line in span[1:] if _UNDERLINE.match(lines[line])), span.start)


def _tidy(part: Part) -> None:
    """Drop empty sections, and make one part of the text that stands above subsections."""
    sections = [child for child in part.children if child.kind == "section"]
    own = [child for child in part.children if child.kind != "section"]
    for section in sections:
        _tidy(section)
    if own and sections:
        own = [Part("introduction", range(own[0].lines.start, own[-1].lines.stop), children=own)]
    part.children = own + [section for section in sections if section.children]


def _blocks(lines: Sequence[str], span: range) -> list[Part]:
    """The parts between two headings. Comments, dividers and lines such as `<rules>` are left to the frame."""
    parsed = ["\n" if _LONE_TAG.match(lines[line]) else lines[line] for line in span]

    def lines_of(node: SyntaxTreeNode) -> range:
        first, end = node.map or (0, 0)
        while end > first + 1 and not parsed[end - 1].strip():
            end -= 1
        while end < len(span) and not lines[span[end]].strip():
            end += 1
        return range(span.start + first, span.start + end)

    def items_of(node: SyntaxTreeNode) -> list[Part]:
        numbers = [int(item.info) for item in node.children if item.info]
        counts_up = bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        items = []
        for item in node.children:
            own = lines_of(item)
            inner = [child for child in item.children if child.type in _LISTS and lines_of(child).start > own.start]
            children = [part for child in inner for part in items_of(child)]
            items.append(Part("item", own, children=children, list_start=lines_of(node).start if counts_up else None))
        return items

    parts: list[Part] = []
    leads_in = False
    for node in SyntaxTreeNode(_BLOCKS.parse("".join(parsed))).children:
        own = lines_of(node)
        said = without_comments("".join(lines[own.start : own.stop]))
        if node.type == "hr" or not said:
            continue
        follows = bool(parts) and parts[-1].lines.stop == own.start
        if node.type in _LISTS and follows and leads_in:
            parts[-1] = Part("list", range(parts[-1].lines.start, own.stop), children=items_of(node))
        elif node.type in _LISTS:
            parts += items_of(node)
        elif follows and (leads_in or node.type in ("fence", "code_block", "table")):  # It illustrates what is above.
            _extend(parts[-1], own.stop)
        else:
            parts.append(Part("text", own))
        leads_in = node.type == "paragraph" and parts[-1].lines == own and bool(_LEAD_IN.fullmatch(said))
        leads_in = leads_in and not said.startswith("@")
    return parts


def _extend(part: Part, end: int) -> None:
    if part.children and part.children[-1].lines.stop == part.lines.stop:
        _extend(part.children[-1], end)
    part.lines = range(part.lines.start, end)
