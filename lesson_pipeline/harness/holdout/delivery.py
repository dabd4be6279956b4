"""Internal. One event of the experiment: one coin for each session and lesson, and one delivery for each context.

A context is what one model can see: the main conversation since it was last compacted, or a subagent's. A session's
dropout log is also its memory. Its lock is held from reading it to adding a row, so parallel calls take turns, and a
pair keeps its first arm whatever happens to the rate or the salt.
"""

import time
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.harness.holdout.coin import KEEP_ALL, Coin, load_coin
from lesson_pipeline.harness.log_files import Row, is_writable, open_log
from lesson_pipeline.harness.matching.fingerprints import is_shown, marks_in
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.matcher import Match
from lesson_pipeline.harness.notices import alert
from lesson_pipeline.harness.places import Workspace, clone_id
from lesson_pipeline.harness.session_log import (
    History,
    Session,
    can_wait_for_a_prompt,
    is_real_id,
    open_dropout_log,
    read_history,
)

Chooser = Callable[[Container[str]], list[Match]]
"""Picks an event's candidates, given the lessons that have had their turn in the context. It is not told their arms."""
Clock = Callable[[], float]
Parents = Callable[[Workspace], Iterable[str]]
"""Finds the sessions that a conversation may have been forked from."""


class Context(NamedTuple):
    """Where in a session an event happens."""

    name: str = ""
    """Empty for the main conversation."""
    was_emptied: bool = False
    """It has just lost what was delivered to it."""
    continues: str | None = None
    """`fork` or `resume`: it holds an earlier conversation."""
    holds: Collection[str] = ()
    """The lessons that are known to be in it."""
    parents: Parents = lambda _: ()
    is_opening: bool = False
    """The client has only been opened. If nobody asks it anything, it is no session."""
    prompt_id: str = ""
    """The prompt that the event belongs to."""
    undone: Sequence[str] = ()
    """Earlier prompts that the user has taken back, with all that was delivered under them."""
    doubted: Collection[str] = ()
    """Earlier prompts that may have been taken back. This holds for this event only."""
    read_to: int = 0
    """How many bytes of the transcript have been searched for such things."""


class Decision(NamedTuple):
    """The lessons kept at the session's earlier events, and those to deliver at this one."""

    kept_before: set[str]
    to_deliver: list[Match]


def decide(
    index: Index, session: Session, context: Context, choose: Chooser, plan: Path | None, clock: Clock = time.time
) -> Decision:
    """Flip the coin for the new candidates that `choose` picks. What cannot be logged is not randomized."""
    session.as_row()
    if not is_real_id(session.session_id):
        alert(f"not randomizing or logging: {session.session_id!r:.60} is not a session id")
        return Decision(set(), [match for match in choose(()) if match.lesson not in context.holds])
    is_waiting = context.is_opening and can_wait_for_a_prompt(index.workspace, session.session_id)
    logs = index.workspace.for_openings() if is_waiting else index.workspace

    def survey() -> tuple[History, dict[str, bool], list[Match]]:
        history = read_history(index.workspace, session.session_id, clock())
        turns = () if context.was_emptied else history.offered_in(context.name, [*context.undone, *context.doubted])
        return history, history.first_arms(index.ids.resolve), choose(set(map(index.ids.resolve, turns)))

    try:
        with open_dropout_log(logs, session.session_id) as log:
            history, arms, candidates = survey()
            # The lessons of a conversation that is in another session's log, or in none, are not known here.
            inherited = None if history.events and context.continues == "resume" else context.continues
            notes = {
                "context": context.name,
                "emptied": context.was_emptied,
                "inherited": inherited,
                "again": [match.lesson for match in candidates if match.lesson in arms],
                "prompt_id": context.prompt_id,
                "undone": context.undone,
                "read_to": context.read_to,
            }
            new = [match for match in candidates if match.lesson not in arms]
            coin = _usable_coin(index, logs.injection_log(session.session_id), plan)
            flips = _flip(index, session, history, coin, new, context.parents if inherited else None)
            log.append(history.next_row(session, **notes) | flips)
            withheld = {entry["path"] for entry in flips["withheld"]}
    except OSError as error:
        alert(f"not randomizing, because the dropout log cannot be written: {error}")
        (history, arms, candidates), withheld = survey(), set()
    kept = [match for match in candidates if arms.get(match.lesson, match.lesson not in withheld)]
    to_deliver = [match for match in kept if match.lesson not in context.holds]
    _log_injection(logs, session, history.next_time, to_deliver)
    return Decision({lesson for lesson, was_kept in arms.items() if was_kept}, to_deliver)


def log_seen(index: Index, session: Session, output: str, opened: Iterable[str], clock: Clock = time.time) -> None:
    """Log as delivered the lessons that the model got by itself: in a tool's output, or in a file that it opens."""
    marks = marks_in(output)
    seen = [lesson.id for lesson in index.lessons if is_shown(lesson.fingerprint, marks)] if marks else []
    seen += [lesson for lesson in map(index.lesson_at, opened) if lesson and lesson not in index.inactive]
    if not seen or not is_real_id(session.session_id):
        return
    try:
        with open_dropout_log(index.workspace, session.session_id) as log:
            history = read_history(index.workspace, session.session_id, clock())
            arms, before = history.first_arms(index.ids.resolve), history.seen()
            if seen := [lesson for lesson in dict.fromkeys(seen) if not arms.get(lesson) and lesson not in before]:
                coin = _usable_coin(index, index.workspace.injection_log(session.session_id), None)
                log.append(history.next_row(session, seen=seen) | _flip(index, session, history, coin, []))
    except OSError as error:
        alert(f"not randomizing, because the dropout log cannot be written: {error}")
        return
    matches = [Match(lesson, [], index.body_of(lesson)) for lesson in seen]
    _log_injection(index.workspace, session, history.next_time, matches)


def _usable_coin(index: Index, injection_log: Path, plan: Path | None) -> Coin:
    try:
        if not is_writable(injection_log):  # A kept lesson that is missing there would count as never delivered.
            raise OSError(f"{injection_log} cannot be written")
        return load_coin(index, plan)
    except (OSError, ValueError) as error:
        alert(f"not randomizing: {error}")
        return KEEP_ALL


def _flip(
    index: Index, session: Session, history: History, coin: Coin, matches: list[Match], parents: Parents | None = None
) -> Row:
    """The coins' part of a dropout row. `parents` is given at the event that inherits a conversation."""
    row = history.all_off_arm() if history.events else _fixed_at_first(index, session, history, coin, parents)
    # Whatever stops the coins stops this too. It may be that the exempt lessons are not known.
    all_off = row.get("all_off") is True and bool(coin.epsilon or coin.all_off_rate)
    if parents or history.is_inherited():
        coin = coin._replace(epsilon=0.0)
    row |= {"epsilon": coin.epsilon, "withheld": [], "matched": []}
    for match in matches:
        entry = _describe(match)
        rate = coin.rate(match.lesson, entry.get("version"), all_off=all_off)
        if rate and match.lesson in index.self_loaded.get(session.harness or "", ()):
            alert(self_loaded_warning(index, match.lesson, session.harness))
            rate = 0.0
        is_kept = coin.draw(session.session_id, history.generation, match.lesson) >= rate
        row["matched" if is_kept else "withheld"].append(entry | {"effective_epsilon": rate})
    return row


def _fixed_at_first(index: Index, session: Session, history: History, coin: Coin, parents: Parents | None) -> Row:
    """A fork's all-off arm is not drawn. Its chance is logged as 0 or 1, which keeps it out of the estimate."""
    row: Row = {"clone": clone_id(index.workspace.root)}
    if coin.all_off_rate and parents:
        histories = (read_history(index.workspace, parent, history.next_time) for parent in parents(index.workspace))
        is_off = any(parent.all_off_arm().get("all_off") for parent in histories)
        row |= {"all_off": is_off, "all_off_rate": float(is_off)}
    elif coin.all_off_rate:
        row |= {"all_off": coin.is_all_off(session.session_id, history.generation), "all_off_rate": coin.all_off_rate}
    return row


def self_loaded_warning(index: Index, lesson: str, harness: str | None) -> str:
    return (
        f"{lesson} is never randomized, because {harness} loads its file or its text by itself; "
        f"to measure it, keep that text only in {index.files[lesson]}, and link or import that file nowhere"
    )


def _log_injection(workspace: Workspace, session: Session, ts: float, matches: list[Match]) -> None:
    if not matches:
        return
    try:
        with open_log(workspace.injection_log(session.session_id)) as log:
            log.append({"ts": ts, "session_id": session.session_id, "lessons": list(map(_describe, matches))})
    except OSError as error:
        alert(f"the injection log cannot be written: {error}")


def _describe(match: Match) -> Row:
    # A title is often the whole advice, and agents read these logs. Readers expect the key, so it holds the id.
    entry: Row = {"path": match.lesson, "title": match.lesson, "matched_by": match.matched_by}
    if match.body is not None:
        entry |= {"version": version_of(match.body), "tokens": estimate_tokens(without_comments(match.body))}
    return entry
