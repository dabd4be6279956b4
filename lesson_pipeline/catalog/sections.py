"""Internal. The sections of a Markdown file. A `#` in a code block, a quotation or a comment starts none."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

# A line above `---` is more often a rule above a divider than a heading, so it counts only in a file without `#` ones.
_MARKDOWN = MarkdownIt("commonmark").disable("lheading")
_WITH_UNDERLINED_HEADINGS = MarkdownIt("commonmark")


class Heading(NamedTuple):
    start: int
    level: int
    title: str


def section_headings(text: str) -> list[Heading]:
    """Those of the highest level, leaving aside one title over the whole file."""
    headings = _headings(text, _MARKDOWN) or _headings(text, _WITH_UNDERLINED_HEADINGS)
    if [heading for heading in headings if heading.level == 1] == headings[:1]:
        headings = headings[1:]
    top = min((heading.level for heading in headings), default=0)
    return [heading for heading in headings if heading.level == top]


def has_only_headings(text: str) -> bool:
    blocks = (token for token in _MARKDOWN.parse(text) if token.level == 0)
    return all(block.type in ("heading_open", "heading_close", "hr") for block in blocks)


def prose_of(text: str) -> str:
    """The text without its code."""
    paragraphs = (token.content for token in _MARKDOWN.parse(text) if token.type == "inline")
    return re.sub(r"`[^`\n]*`", "", "\n".join(paragraphs))


def _headings(text: str, parser: MarkdownIt) -> list[Heading]:
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    return [
        Heading(line_starts[token.map[0]], int(token.tag[1]), " ".join(words.content.split()))
        for token, words in pairwise(parser.parse(text))
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
