"""The headings of a Markdown text, and which of them start its sections.

A `#` in a code block, a quotation or a comment is no heading. A block that another tool manages, such as the one from
`<!-- BEGIN x -->` to `<!-- END x -->`, is never cut: it counts as one heading, at its first marker.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from lesson_pipeline.catalog.documents import comments_in, without_comments

# A line above `---` is more often a rule above a divider than a heading, so it counts only in a file without `#` ones.
_MARKDOWN = MarkdownIt("commonmark").disable(["inline", "lheading"])
_WITH_UNDERLINED_HEADINGS = MarkdownIt("commonmark").disable("inline")
_OPENING_WORDS = frozenset({"begin", "begins", "start", "starts"})
_CLOSING_WORDS = frozenset({"end", "ends", "stop", "/"})
_MAX_TITLES = 2


class Heading(NamedTuple):
    line: int
    """From 0."""
    level: int
    title: str


def headings_of(text: str, *, underlined: bool | None = None) -> list[Heading]:
    """`underlined` says whether a line above `===` or `---` is a heading, if the text is not to decide that."""
    if underlined is None:
        underlined = has_no_hash_heading(text)
    headings = list(_parse_headings(text, _WITH_UNDERLINED_HEADINGS if underlined else _MARKDOWN))
    for block in managed_blocks(text):
        if inside := [heading for heading in headings if heading.line in block]:
            whole = Heading(block.start, min(heading.level for heading in inside), inside[0].title)
            headings = sorted([whole, *(heading for heading in headings if heading.line not in block)])
    return headings


def has_no_hash_heading(text: str) -> bool:
    return not _parse_headings(text, _MARKDOWN)


def sections_in(text: str) -> list[tuple[Heading, range]]:
    """Each section's heading and lines. A title, and the text between it and the next section, is in none."""
    headings = headings_of(text)
    managed = {block.start for block in managed_blocks(text)}
    level = _section_level([heading for heading in headings if heading.line not in managed] or headings)
    edges = [heading for heading in headings if heading.level <= level]
    sections: list[tuple[Heading, range]] = []
    for heading, following in pairwise([*edges, Heading(text.count("\n") + 1, 0, "")]):
        is_afterthought = bool(sections) and following.level < level
        if heading.level == level or is_afterthought:  # A top-level heading with no section below it is one itself.
            sections.append((heading, range(heading.line, following.line)))
    return sections


def part_titles(text: str) -> dict[int, str]:
    """The top-level heading above each lower heading's line, unless one such heading stands above all the sections."""
    titles, above = {}, None
    for heading in headings_of(text):
        if heading.level == 1:
            above = heading
        elif above:
            titles[heading.line] = above
    n_parts = len({titles.get(heading.line) for heading, _ in sections_in(text)})
    return {line: part.title for line, part in titles.items()} if n_parts > 1 else {}


def managed_blocks(text: str) -> list[range]:
    """The lines from each opening marker to its closing one."""
    blocks: list[range] = []
    unclosed: list[tuple[int, set[str]]] = []
    for first, last, words in _markers(text):
        if words & _CLOSING_WORDS and (opening := _opening_of(words, unclosed)):
            unclosed.remove(opening)
            blocks.append(range(opening[0], last + 1))
        else:
            unclosed.append((first, words))
    return blocks


def has_only_headings(text: str) -> bool:
    parser = _WITH_UNDERLINED_HEADINGS if has_no_hash_heading(text) else _MARKDOWN
    blocks = (token for token in parser.parse(without_comments(text)) if token.level == 0)
    return all(block.type in ("heading_open", "heading_close", "hr") for block in blocks)


def prose_of(text: str) -> str:
    """The text without its code and comments."""
    paragraphs = (token.content for token in _MARKDOWN.parse(without_comments(text)) if token.type == "inline")
    return re.sub(r"(`+)[^`]*\1", "", "\n".join(paragraphs))


def _section_level(headings: list[Heading]) -> int:
    """The highest level, unless its headings are only titles over the real sections."""
    top = [heading for heading in headings if heading.level == 1]
    below = min((heading.level for heading in headings if heading.level > 1), default=2)
    if top in ([], headings[:1]):
        return below
    n_parents = sum(one.level == 1 and following.level > 1 for one, following in pairwise(headings))
    titles = [heading.title.lower() for heading in headings if heading.level == below]
    if n_parents > 1 and len(set(titles)) < len(titles):
        return 1  # As with a "Style" under both "Frontend" and "Backend": only the heading above tells them apart.
    return below if len(titles) > 1 and (len(top) <= _MAX_TITLES or n_parents <= 1) else 1


def _opening_of(closing: set[str], unclosed: list[tuple[int, set[str]]]) -> tuple[int, set[str]] | None:
    """`/x` closes `x`. `END x` closes `BEGIN x`, or else the last marker that begins anything."""
    openings = [marker for marker in unclosed if "/" in closing or marker[1] & _OPENING_WORDS]
    namesakes = [marker for marker in openings if closing - _CLOSING_WORDS <= marker[1]]
    candidates = namesakes if "/" in closing else namesakes or openings
    return candidates[-1] if candidates else None


def _markers(text: str) -> Iterator[tuple[int, int, set[str]]]:
    """The first line, the last line and the words of each comment. A leading `/` counts as a word."""
    line, position = 0, 0
    for comment in comments_in(text):
        line, position = line + text.count("\n", position, comment.start()), comment.start()
        words = re.findall(r"^/|[^\W_]+", comment[0].removeprefix("<!--").strip().lower())
        yield line, line + comment[0].count("\n"), set(words)


@lru_cache(maxsize=8)
def _parse_headings(text: str, parser: MarkdownIt) -> tuple[Heading, ...]:
    return tuple(
        Heading(token.map[0], int(token.tag[1]), " ".join(without_comments(words.content).split()))
        for token, words in pairwise(parser.parse(text))
        if token.type == "heading_open" and token.level == 0 and token.map
    )
