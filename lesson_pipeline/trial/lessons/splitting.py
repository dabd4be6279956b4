"""How a section is divided into lessons, and what its parts are called.

A part's id is its section's id and its own first words, so it depends on nothing else in the file. Neighbours that are
one lesson are named after the first and the last of them, as in `claude/style/use-tabs..keep-lines-short`.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count
from unicodedata import normalize

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, without_item_mark
from lesson_pipeline.trial.lessons.parts import Part

MOST_LESSONS = 40
"""With more, each needs stronger evidence and is worth fewer tokens."""
LARGEST_SHARE = 0.2
"""A lesson that holds more of the varied text is divided even beyond `MOST_LESSONS`."""
LONG_TOKENS = 120
_FEWEST_IN_A_BARE_LIST = 4
_LEEWAY = 0.1
"""How far from its middle a piece may be cut, as a share of its length."""
_NAME_WORDS, _NAME_LENGTH, _TITLE_LENGTH = 4, 40, 60
_LOOSE_END = re.compile(r"(-(an?|the|and|or|to|of|in|on|for|with|that|is|are)?)+$")


@dataclass(eq=False)
class Section:
    """What is one lesson unless it is long: a section of a top-level file, or the whole of a rule or nested file."""

    file: InstructionFile
    part: Part
    id: str
    title: str
    is_opening: bool = False
    """Whether it is the text below the file's title."""
    other_ids: tuple[str, ...] = ()
    """Of the same section in other files."""
    known: Collection[str] = ()
    """Ids that are in use. A group of parts that has one is never cut through."""

    @cached_property
    def ids(self) -> dict[Part, tuple[str, ...]]:
        """By part: its id, and then those of the parts around it."""
        ids = {self.part: (self.id, *self.other_ids)}
        for part in self.part.walk():
            if len(part.children) == 1 and part.children[0] is self.file.title and part.kind == "file":
                ids[part.children[0]] = ids[part]
                continue
            names = [slug(title_of(self.file, child)) for child in part.children]
            n_alike, seen = Counter(names), Counter[str]()
            for child, name in zip(part.children, names, strict=True):
                if n_alike[name] > 1:
                    name += "-" + version_of(without_item_mark(self.file.text_of(child.lines)))[:4]
                seen[name] += 1
                ids[child] = (f"{ids[part][0]}/{name}{f'-{seen[name]}' if seen[name] > 1 else ''}", *ids[part])
        return ids


@dataclass(eq=False)
class Piece:
    """One part of a section, or several neighbours, less the leaves that are set apart."""

    section: Section
    parts: Sequence[Part]
    apart: Collection[Part] = field(default_factory=frozenset)

    @cached_property
    def leaves(self) -> list[Part]:
        return [leaf for part in self.parts for leaf in part.leaves if leaf not in self.apart]

    @cached_property
    def lines(self) -> list[int]:
        return sorted(line for part in self.parts for line in self._lines_of(part))

    @cached_property
    def text(self) -> str:
        return self.section.file.text_of(self.lines)

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """Its own, and then those of what it is a part of."""
        first, last = self.section.ids[self.parts[0]], self.section.ids[self.parts[-1]]
        if len(self.parts) == 1:
            return first
        return (f"{first[1]}/{name_of(first[0])}..{name_of(last[0])}", *first[1:])

    @property
    def title(self) -> str:
        if self.parts[0] is self.section.part:
            return self.section.title
        more = f" (and {len(self.parts) - 1} more)" if len(self.parts) > 1 else ""
        return f"{self.section.title}: {title_of(self.section.file, self.parts[0])}{more}"

    @property
    def is_long(self) -> bool:
        """A group has no meaning of its own, so it always counts as long. So does a file that is one bare list."""
        part, file = self.parts[0], self.section.file
        n_items = sum(leaf.kind == "item" for leaf in self.leaves)
        is_bare_list = part.kind == "file" and not file.source.is_rule and n_items >= _FEWEST_IN_A_BARE_LIST
        return len(self.parts) > 1 or is_bare_list or estimate_tokens(self.text) > LONG_TOKENS

    @cached_property
    def halves(self) -> tuple["Piece", ...]:
        """Empty if it cannot be divided."""
        parts = self.parts
        while len(parts) == 1:
            parts = [child for child in parts[0].children if any(leaf not in self.apart for leaf in child.leaves)]
        if not parts:
            return ()
        sizes = list(accumulate(len(self.section.file.text_of(part.lines).rstrip()) for part in parts))
        offsets = {at: abs(sizes[at - 1] / sizes[-1] - 0.5) for at in range(1, len(parts))}
        # Near the middle the name decides, so that a small edit elsewhere in a list does not move the cut.
        ids = [self.section.ids[part][0] for part in parts]
        inside = set(_inside_known_groups(ids, self.section.known))
        at = min(offsets, key=lambda at: (at in inside, max(offsets[at], _LEEWAY), version_of(ids[at])))
        return Piece(self.section, parts[:at], self.apart), Piece(self.section, parts[at:], self.apart)

    def inner(self) -> Iterator["Piece"]:
        """Every piece that it can be divided into."""
        for half in self.halves:
            yield half
            yield from half.inner()

    def _lines_of(self, part: Part) -> list[int]:
        if all(leaf in self.apart for leaf in part.leaves):
            return []
        return [*part.frame, *(line for child in part.children for line in self._lines_of(child))]


def _inside_known_groups(ids: Sequence[str], known: Collection[str]) -> Iterator[int]:
    places = {name: place for place, name in enumerate(ids)}
    for first, _, last in (name.rpartition("..") for name in known):
        if first in places:
            yield from range(places[first] + 1, places.get(f"{first.rpartition('/')[0]}/{last}", 0) + 1)


def divide(
    pieces: Sequence[Piece],
    others: Sequence[int],
    must_divide: Callable[[Piece], bool],
    stays_whole: Callable[[Piece], bool],
    is_varied: Callable[[Piece], bool],
) -> list[Piece]:
    """Halve the largest long piece until there are enough. `others` has the tokens of the other varied lessons."""
    waiting, ready = list(pieces), []
    for piece in waiting:
        if piece.halves and must_divide(piece):
            waiting += piece.halves
        else:
            ready.append(piece)
    order = count()
    heap = [(-estimate_tokens(piece.text), next(order), piece) for piece in ready if is_varied(piece)]
    heapq.heapify(heap)
    n_lessons, total = len(heap) + len(others), sum(others) - sum(entry[0] for entry in heap)
    done = [piece for piece in ready if not is_varied(piece)]
    while heap:
        size, _, piece = heapq.heappop(heap)
        has_room = n_lessons < MOST_LESSONS or -size > LARGEST_SHARE * total
        if has_room and piece.is_long and piece.halves and not stays_whole(piece):
            n_lessons += 1
            for half in piece.halves:
                heapq.heappush(heap, (-estimate_tokens(half.text), next(order), half))
        else:
            done.append(piece)
    return done


def title_of(file: InstructionFile, part: Part) -> str:
    """A section's heading, or else the first words."""
    if part.kind in ("section", "introduction"):
        return part.title or "Introduction"
    text = without_item_mark(without_comments(file.text_of(part.lines if not part.children else part.frame)))
    text = " ".join(re.sub(r"\]\([^)]*\)|^(`{3,}|~{3,}).*|[*\[]", "", text, flags=re.MULTILINE).split())
    return text if len(text) <= _TITLE_LENGTH else text[:_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"


def slug(title: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"['\u2019]|^\d+[.)] ", "", normalize("NFC", title).lower()))
    return _LOOSE_END.sub("", "-".join(words[:_NAME_WORDS])[:_NAME_LENGTH]) or "rule"
