"""Internal. Which lessons a text calls for: by keyword, wildcard and pattern as gptme reads them, and by BM25."""

import re
from collections.abc import Sequence

from lesson_pipeline.harness.bm25 import score_documents, split_words
from lesson_pipeline.harness.holdout import Match
from lesson_pipeline.harness.index import Lesson
from lesson_pipeline.harness.literals import could_match, fold
from lesson_pipeline.harness.problems import warn
from lesson_pipeline.harness.timeouts import CPU_CLOCK, time_limit

DEFAULT_BM25_THRESHOLD = 3.0
MAX_TEXT_LENGTH = 100_000
PATTERN_CPU_SECONDS = 0.1
MAX_RUNAWAY_PATTERNS = 10


def match_lessons(lessons: Sequence[Lesson], text: str, category: str | None, bm25_threshold: float) -> list[Match]:
    """The matches, those with the most keywords and patterns first, then by BM25 score."""
    if len(text) > MAX_TEXT_LENGTH:
        text = f"{text[: MAX_TEXT_LENGTH // 2]}\n{text[-MAX_TEXT_LENGTH // 2 :]}"
    searcher = _Searcher(text)
    scores = score_documents([lesson.words.split() for lesson in lessons], set(split_words(text)))
    ranked = []
    for lesson, score in zip(lessons, scores, strict=True):
        if lesson.categories and (category or "").lower() not in lesson.categories:
            continue
        triggers = searcher.triggers(lesson)
        # BM25 is only named where it caused the match, or no keyword would ever be found to have fired alone.
        matched_by = triggers or ([f"bm25:{score:.2f}"] if score >= bm25_threshold else [])
        if matched_by:
            ranked.append(((-len(triggers), -score, lesson.id), Match(lesson.id, lesson.title, matched_by)))
    return [match for _, match in sorted(ranked)]


class _RunawayError(Exception):
    pass


class _Searcher:
    """Searches one text, and gives up on expressions that backtrack without end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lowered = text.lower()
        self._folded = fold(text)
        self._runaways = 0

    def triggers(self, lesson: Lesson) -> list[str]:
        keywords = [keyword for keyword in lesson.keywords if self._has_keyword(lesson, keyword)]
        patterns = [
            f"pattern:{pattern}"
            for pattern, requirements in lesson.patterns.items()
            if could_match(requirements, self._folded) and self._search(lesson, pattern)
        ]
        return keywords + patterns

    def _has_keyword(self, lesson: Lesson, keyword: str) -> bool:
        if "*" not in keyword:
            return keyword.lower() in self._lowered
        pieces = [piece for piece in keyword.split("*") if piece]
        is_possible = all(piece.lower() in self._lowered for piece in pieces)
        return is_possible and self._search(lesson, r"\w*".join(map(re.escape, pieces)))

    def _search(self, lesson: Lesson, expression: str) -> bool:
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
