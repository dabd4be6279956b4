"""A report in short, as plain blocks that the terminal and the Markdown both print."""

from collections.abc import Sequence
from typing import NamedTuple


class Item(NamedTuple):
    """An entry of a list. Its name is an id, such as a lesson's."""

    name: str
    text: str
    figures: Sequence[str] = ()


class Code(NamedTuple):
    """Lines to paste."""

    text: str


Block = str | Code | list[Item]


class Part(NamedTuple):
    """A heading, and what stands under it. Empty blocks are left out, and so is a part that has no others."""

    heading: str
    blocks: Sequence[Block | None]


class Summary(NamedTuple):
    """The whole of a short report."""

    title: str
    headline: str
    parts: Sequence[Part]

    def filled_parts(self) -> list[tuple[str, list[Block]]]:
        """Each heading that has something under it, with its blocks."""
        return [(part.heading, blocks) for part in self.parts if (blocks := list(filter(None, part.blocks)))]


def first_items(items: list[Item], most: int) -> list[Item]:
    """The first few, and how many more the full report has."""
    rest = [Item("", f"The full report has {len(items) - most:,} more.")] if items[most:] else []
    return items[:most] + rest
