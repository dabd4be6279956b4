"""Internal. Which lessons a text calls for: by keyword, wildcard, pattern and name as gptme reads them, and by BM25."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lesson_pipeline.core.text import NO_BREAK_SPACE, with_plain_spaces
from lesson_pipeline.harness.agents import CLAUDE_CODE
from lesson_pipeline.harness.matching.bm25 import score_documents, split_words
from lesson_pipeline.harness.matching.index import Index, IndexedLesson
from lesson_pipeline.harness.matching.pattern_filter import could_match, fold
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.timeouts import CPU_CLOCK, time_limit

DEFAULT_BM25_THRESHOLD = 3.0
MAX_TEXT_LENGTH = 100_000
PATTERN_CPU_SECONDS = 0.1
MAX_RUNAWAY_PATTERNS = 10
ALWAYS = "always"
_PATTERN, _SKILL, _BM25 = "pattern:", "skill:", "bm25:"
_CLIENTS_OWN_TEXT = r"(?s)<(system-reminder|task-notification|ide_opened_file|ide_selection)>.*?</\1>"


class Match(NamedTuple):
    """A lesson that matched, and how. Its text is read once it may get a coin."""

    lesson: str
    matched_by: Sequence[str]
    body: str | None = None


def match_lessons(
    index: Index, text: str, category: str | None, bm25_threshold: float, harness: str = CLAUDE_CODE
) -> list[Match]:
    """The matches, those with the most keywords and patterns first, then by BM25 score."""
    if not (text := matchable(text)):
        return []
    searcher = _Searcher(text)
    scores = score_documents(index.words, [lesson.n_words for lesson in index.lessons], set(split_words(text)))
    ranked = []
    for lesson, score in zip(index.lessons, scores, strict=True):
        if lesson.always or not _applies(lesson, category, harness):
            continue
        triggers = searcher.triggers(lesson)
        # BM25 is only named where it caused the match, or no keyword would ever be found to have fired alone.
        matched_by = triggers or ([f"{_BM25}{score:.2f}"] if score >= bm25_threshold else [])
        if matched_by:
            ranked.append(((-len(triggers), -score, lesson.id), Match(lesson.id, matched_by)))
    return [match for _, match in sorted(ranked)]


def always_on(index: Index, category: str | None, harness: str) -> list[Match]:
    """The lessons that need no trigger. In case there is no room for all, exempt ones come first, then by position."""
    lessons = [lesson.id for lesson in index.lessons if lesson.always and _applies(lesson, category, harness)]
    lessons.sort(key=lambda lesson: (index.policy.class_of(lesson) != "exempt", *index.origins.get(lesson, ())))
    return [Match(lesson, [ALWAYS]) for lesson in lessons]


def matchable(text: str) -> str:
    """A text without what the client itself put in it, and without its middle if it is very long."""
    if text.lstrip().startswith("<task-notification>"):
        return ""  # A background task's report, which may go on after the element.
    text = text.replace(NO_BREAK_SPACE, " ")
    if "</" in text:
        text = re.sub(_CLIENTS_OWN_TEXT, "\n", text)
    if len(text) > MAX_TEXT_LENGTH:
        return f"{text[: MAX_TEXT_LENGTH // 2]}\n{text[-MAX_TEXT_LENGTH // 2 :]}"
    return text


def expression_of(trigger: str) -> str:
    """A regular expression for an entry of `matched_by`. BM25 has no one place, so its expression finds the start."""
    if trigger.startswith(_PATTERN):
        return trigger.removeprefix(_PATTERN)
    if trigger.startswith(_SKILL):
        return "|".join(map(re.escape, _spellings(trigger.removeprefix(_SKILL))))
    return "" if trigger.startswith(_BM25) else _wildcard(trigger)


def _applies(lesson: IndexedLesson, category: str | None, harness: str) -> bool:
    in_category = not lesson.categories or with_plain_spaces(category or "").lower() in lesson.categories
    return in_category and (not lesson.harnesses or harness in lesson.harnesses)


def _wildcard(keyword: str) -> str:
    return r"\w*".join(re.escape(piece) for piece in keyword.split("*") if piece)


def _spellings(skill_name: str) -> Iterable[str]:
    return filter(str.strip, (skill_name.lower().replace("-", hyphen) for hyphen in ("-", " ", "")))


class _RunawayError(Exception):
    pass


class _Searcher:
    """Searches one text, and gives up on expressions that backtrack without end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lowered = text.lower()
        self._folded = fold(text)
        self._both = self._lowered if self._lowered == self._folded else self._lowered + self._folded
        self._runaways = 0

    def triggers(self, lesson: IndexedLesson) -> list[str]:
        if not any(map(self._both.__contains__, lesson.clues)):
            return []
        keywords = [keyword for keyword in lesson.keywords if self._has_keyword(lesson, keyword)]
        patterns = [
            _PATTERN + pattern
            for pattern, requirements in lesson.patterns.items()
            if could_match(requirements, self._folded) and self._search(lesson, pattern)
        ]
        if lesson.skill_name and any(name in self._lowered for name in _spellings(lesson.skill_name)):
            keywords.append(_SKILL + lesson.skill_name)
        return keywords + patterns

    def _has_keyword(self, lesson: IndexedLesson, keyword: str) -> bool:
        if "*" not in keyword:
            return keyword.lower() in self._lowered
        is_possible = all(piece in self._lowered for piece in keyword.lower().split("*"))
        return is_possible and self._search(lesson, _wildcard(keyword))

    def _search(self, lesson: IndexedLesson, expression: str) -> bool:
        if self._runaways == MAX_RUNAWAY_PATTERNS:
            return False
        try:
            # CPU time, so that a busy machine does not change what matches.
            with time_limit(PATTERN_CPU_SECONDS, CPU_CLOCK, _RunawayError()):
                return re.search(expression, self._text, re.IGNORECASE) is not None
        except _RunawayError:
            self._runaways += 1
            warn(f"{lesson.path}: gave up on {expression!r:.80} after {PATTERN_CPU_SECONDS} s; simplify it")
            if self._runaways == MAX_RUNAWAY_PATTERNS:
                warn(f"skipping the remaining patterns and wildcards, after giving up on {MAX_RUNAWAY_PATTERNS}")
            return False
