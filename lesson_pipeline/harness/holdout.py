"""Internal. One event of the experiment: give each new lesson its arm, and log both arms.

A session's dropout log is also its memory. Its lock is held from reading it to adding a row, so parallel calls take
turns, and a pair keeps its first arm whatever happens to the rate or the salt.
"""

import os
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.coin import KEEP_ALL, Coin, load_coin
from lesson_pipeline.harness.index import Index, load_index
from lesson_pipeline.harness.problems import warn
from lesson_pipeline.harness.sessions import History, Session, is_real_id, read_history
from lesson_pipeline.harness.storage import Row, open_log
from lesson_pipeline.harness.workspace import dropout_log, existing_workspace, injection_log

_MIN_SECONDS_BETWEEN_ROWS = 0.001


class Match(NamedTuple):
    """A lesson that matched, and how."""

    lesson: str
    title: str | None
    matched_by: Sequence[str]


class Decision(NamedTuple):
    """The lessons kept at the session's earlier events, and those kept at this one."""

    kept_before: set[str]
    kept_now: list[Match]


Chooser = Callable[[Container[str]], list[Match]]
"""Picks an event's candidates, given the lessons that already have an arm. It is not told which arm."""


def select_lessons(
    workspace: str | os.PathLike[str],
    session_id: str,
    lessons: Iterable[str] | Mapping[str, Iterable[str]],
    *,
    category: str | None = None,
    model: str | None = None,
    harness: str | None = None,
) -> list[str]:
    """Return those of the matched `lessons` to inject, in the order given, and log the experiment.

    `lessons` holds ids or paths, or maps each to the keywords that matched it. Apply any cap before this call, do not
    replace what is withheld, and call it even when nothing matched. Within a session a lesson always gets the same
    answer. `category`, `model` and `harness` must have been fixed before the session began.

    If the experiment cannot be logged, nothing more is withheld and a warning says why. Raises `TypeError` for an
    argument of the wrong type, and `NotADirectoryError` if `workspace` does not exist.
    """
    triggers = _triggers_by_spelling(lessons)
    index = load_index(existing_workspace(workspace))
    ids = {spelling: index.ids.resolve(spelling) for spelling in triggers}
    titles = {lesson.id: lesson.title for lesson in index.lessons}
    matches = {lesson: Match(lesson, titles.get(lesson), triggers[spelling]) for spelling, lesson in ids.items()}
    decision = decide(
        index,
        Session(session_id, category, model, harness),
        lambda assigned: [match for match in matches.values() if match.lesson not in assigned],
    )
    kept = decision.kept_before | {match.lesson for match in decision.kept_now}
    return [spelling for spelling, lesson in ids.items() if lesson in kept]


def decide(index: Index, session: Session, choose: Chooser, clock: Callable[[], float] = time.time) -> Decision:
    """Flip the coin for the candidates that `choose` picks. What cannot be logged is not randomized."""
    session_row = session.as_row()
    if not is_real_id(session.session_id):
        warn(f"not randomizing or logging: {session.session_id!r:.60} is not a session id")
        return Decision(set(), choose(()))
    try:
        with open_log(dropout_log(index.workspace, session.session_id)) as log:
            history = read_history(index.workspace, session.session_id, now := clock())
            ts = max(now, history.events[-1]["ts"] + _MIN_SECONDS_BETWEEN_ROWS) if history.events else now
            arms = _first_arms(index, history)
            candidates = choose(arms.keys())
            coin = _usable_coin(index, ts)
            kept = [match for match in candidates if coin.keeps(session.session_id, history.generation, match.lesson)]
            log.append({"ts": ts, **session_row, **_describe_arms(coin, candidates, kept)})
    except OSError as error:
        warn(f"not randomizing, because the dropout log cannot be written: {error}")
        arms = _first_arms(index, read_history(index.workspace, session.session_id, ts := clock()))
        kept = choose(arms.keys())
    if kept:
        _log_injection(index.workspace, session.session_id, ts, kept)
    return Decision({lesson for lesson, was_kept in arms.items() if was_kept}, kept)


def _triggers_by_spelling(lessons: Iterable[str] | Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    if isinstance(lessons, Mapping):
        return {lesson: _texts(lessons[lesson], f"lessons[{lesson!r}]") for lesson in _texts(lessons, "lessons")}
    return {lesson: [] for lesson in _texts(lessons, "lessons")}


def _texts(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list of strings, not one string")
    texts = list(values)
    for text in texts:
        if not isinstance(text, str) or not text.strip():
            raise TypeError(f"{name} must hold strings that are not empty, but holds {text!r}")
    return texts


def _first_arms(index: Index, history: History) -> dict[str, bool]:
    arms: dict[str, bool] = {}
    for spelling, kept in history.arms():
        arms.setdefault(index.ids.resolve(spelling), kept)
    return arms


def _usable_coin(index: Index, ts: float) -> Coin:
    try:
        # A kept lesson that is missing from the injection log would count as never delivered, so try that log first.
        with open_log(injection_log(index.workspace, ts)):
            return load_coin(index)
    except (OSError, ValueError) as error:
        warn(f"not randomizing: {error}")
        return KEEP_ALL


def _describe_arms(coin: Coin, candidates: list[Match], kept: list[Match]) -> Row:
    def entry(match: Match) -> Row:
        return {**_describe(match), "effective_epsilon": coin.rate(match.lesson)}

    return {
        "epsilon": coin.epsilon,
        "withheld": [entry(match) for match in candidates if match not in kept],
        "matched": [entry(match) for match in kept],
    }


def _log_injection(workspace: Path, session_id: str, ts: float, kept: list[Match]) -> None:
    try:
        with open_log(injection_log(workspace, ts)) as log:
            log.append({"ts": ts, "session_id": session_id, "lessons": [_describe(match) for match in kept]})
    except OSError as error:
        warn(f"the injection log cannot be written: {error}")


def _describe(match: Match) -> Row:
    return {"path": match.lesson, "title": match.title or match.lesson, "matched_by": match.matched_by}
