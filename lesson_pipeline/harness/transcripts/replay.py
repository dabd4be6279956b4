"""Internal. Running today's matcher over past transcripts, to see what a holdout would have had to work with."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lesson_pipeline.catalog.versions import estimate_tokens
from lesson_pipeline.harness.agents.all_agents import read_transcript
from lesson_pipeline.harness.agents.hook_format import MAX_TRIGGERED_BY_EVENT
from lesson_pipeline.harness.agents.reader import ReplayedEvent, Transcript
from lesson_pipeline.harness.holdout.coin import Coin, read_rates
from lesson_pipeline.harness.holdout.rendering import fit
from lesson_pipeline.harness.log_files import time_of
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.matcher import ALWAYS, Match, always_on, expression_of, match_lessons, matchable
from lesson_pipeline.harness.session_log import session_category

WEEK_SECONDS = 7 * 24 * 3600
REWARD_SPREAD = 0.15
REWARD_EFFECTS = (0.10, 0.05)
_POWER_FACTOR = 2.8  # 1.96 + 0.84: a two-sided test at 5%, with 80% power.
_EXCERPT_MARGIN = 50


class Firing(NamedTuple):
    """A lesson's turn in one context."""

    session_id: str
    match: Match
    text: str


@dataclass
class Replay:
    """Counts over the sessions, as if nothing had been withheld."""

    n_sessions: int = 0
    weeks: float = 1.0
    sessions: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    tokens: Counter[str] = field(default_factory=Counter)
    triggers: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    excerpts: list[str] = field(default_factory=list)


def replay(index: Index, transcripts: Iterable[Transcript], bm25_threshold: float, shown: str | None) -> Replay:
    """Keeps excerpts for the lesson `shown` only. A history shorter than a week counts as one week's."""
    result, times = Replay(), []
    for transcript in transcripts:
        reader = read_transcript(transcript, index.workspace)
        steps = [(time_of(row), step) for row in reader.rows() for step in reader.steps(row)]
        if not steps:
            continue
        result.n_sessions += 1
        times += [time for time, _ in steps if time][:1]
        threshold = bm25_threshold if reader.scores_by_bm25 else math.inf
        for firing in _firings(index, transcript, [step for _, step in steps], threshold):
            lesson = firing.match.lesson
            result.sessions[lesson].add(firing.session_id)
            result.tokens[lesson] += estimate_tokens(firing.match.body or "")
            result.triggers[lesson].update(re.sub(r"^bm25:.*", "bm25", cause) for cause in firing.match.matched_by)
            if lesson == shown and ALWAYS not in firing.match.matched_by:
                result.excerpts.append(_excerpt(firing))
    result.weeks = max(1.0, (max(times, default=0) - min(times, default=0)) / WEEK_SECONDS)
    return result


def describe_replay(index: Index, result: Replay, shown: str | None) -> Iterator[str]:
    """The lines of the table, and of the excerpts."""
    coin = Coin(read_rates(index.workspace)[0], "", index.policy, index.workspace.validated_core_epsilon)
    n, weeks = result.n_sessions, result.weeks
    tokens = result.tokens.total() / n
    yield f"Sessions: {n:,}, or {n / weeks:,.0f} a week. Lessons would add about {tokens:,.0f} tokens to each."
    fired = sorted(result.sessions, key=lambda lesson: (-len(result.sessions[lesson]), lesson))
    listed = [shown] if shown else fired
    width = max(map(len, ["lesson", *listed]))
    effects = "".join(f"  weeks to find {effect:.2f}" for effect in REWARD_EFFECTS)
    yield f"\n{'lesson':<{width}}  sessions  share  tokens a session{effects}  commonest trigger"
    for lesson in listed:
        count = len(result.sessions.get(lesson, ()))
        is_self_loaded = any(lesson in lessons for lessons in index.self_loaded.values())
        rate = 0.0 if is_self_loaded else coin.rate(lesson, None)
        waits = "".join(f"{_weeks_to_find(effect, count / weeks, rate):>20}" for effect in REWARD_EFFECTS)
        trigger = next((cause for cause, _ in result.triggers[lesson].most_common(1)), "")
        counts = f"{count:>8,}  {count / n:>5.0%}  {result.tokens[lesson] / n:>16,.0f}"
        yield f"{lesson:<{width}}  {counts}{waits}  {trigger}"
    yield (
        f"\nTokens are estimates. The weeks are for one test of an effect on a 0-to-1 reward that varies by "
        f"{REWARD_SPREAD}.\nA verdict takes longer, and a pass-or-fail reward up to 11 times as long."
    )
    if shown:
        yield from ["", *result.excerpts] if result.excerpts else []
    elif silent := [lesson.id for lesson in index.lessons if lesson.id not in result.sessions]:
        yield f"\nNever matched ({len(silent):,}): {', '.join(silent)}"


def _weeks_to_find(effect: float, sessions_a_week: float, rate: float) -> str:
    if not 0 < rate < 1:
        return "not randomized"
    sessions = (_POWER_FACTOR * REWARD_SPREAD / effect) ** 2 / (rate * (1 - rate))
    return f"{math.ceil(sessions / sessions_a_week):,}" if sessions_a_week else "never"


def _firings(
    index: Index, transcript: Transcript, steps: list[ReplayedEvent], bm25_threshold: float
) -> Iterator[Firing]:
    category, harness = session_category(), transcript.harness
    standing = always_on(index, category, harness)
    offered: dict[str, set[str]] = defaultdict(set)
    for step in steps:
        if step.is_compaction:
            offered.pop(step.subagent, None)
        matches = match_lessons(index, step.text, category, bm25_threshold, harness) + standing
        fresh = (match for match in matches if match.lesson not in offered[step.subagent])
        for match in fit(index, fresh, MAX_TRIGGERED_BY_EVENT[step.event]):
            offered[step.subagent].add(match.lesson)
            yield Firing(transcript.session_id, match, step.text)


def _excerpt(firing: Firing) -> str:
    text, trigger = matchable(firing.text), firing.match.matched_by[0]
    found = re.search(expression_of(trigger), text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    marked = f"[{text[start:end][: 2 * _EXCERPT_MARGIN]}]" if end > start else ""
    around = text[max(0, start - _EXCERPT_MARGIN) : start] + marked + text[end : end + _EXCERPT_MARGIN]
    return f"{firing.session_id[:8]}  {trigger}: {' '.join(around.split())}"
