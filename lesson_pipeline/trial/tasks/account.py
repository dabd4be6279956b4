"""What the search for tasks tells the user: why each commit was dropped, and how to get more tasks."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.running.orders import Outcome
from lesson_pipeline.trial.tasks.candidates import Candidate, Dropped, Reason
from lesson_pipeline.trial.tasks.checks import FILES
from lesson_pipeline.trial.trial_file import TRIAL_FILE

ENOUGH_TASKS = 20
ALREADY_TASKS = (Reason.ADDED_BEFORE, Reason.REPEATED)
_LAST_LINES, _LINE_LENGTH, _SUBJECT_LENGTH, _WIDTH, _FEW = 15, 200, 60, 110, 5
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_REMEDIES = {
    Reason.CANNOT_START: "It must work in a fresh copy of an old commit, which has no tags and no ignored files.",
    Reason.FAILS_AFTER: (
        "A copy has no tags, and nothing that git ignores, such as .venv, node_modules or generated files. Make those "
        "with --prepare, such as `npm ci`, or `uv sync` with --test 'uv run --no-sync pytest {files}'. The tests must "
        "load the copy's code, and not an installed version."
    ),
    Reason.PASSES_BEFORE: (
        f"See that --test runs the changed tests (as with {FILES}), skips none, loads the copy's code and not an "
        "installed version, and exits with another status than 0 when one fails. A pipe hides that status."
    ),
    Reason.TOO_SLOW: f"Run only the changed tests, with {FILES}, or raise `timeout_seconds` in {TRIAL_FILE}.",
    Reason.FLAKY: "Leave out the tests that depend on chance, time or the network, or try fewer --jobs.",
}


@dataclass
class Search:
    """It grows as commits are tried, so that an interrupted search has its results too."""

    n_commits: int
    kept: list[Candidate] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)

    @property
    def n_tried(self) -> int:
        """With the tasks of earlier searches, or the commits that those left would seem to show a fault."""
        return len(self.kept) + sum(bool(one.outcome or one.reason in ALREADY_TASKS) for one in self.dropped)


def progress_line(result: Candidate | Dropped) -> str:
    subject = textwrap.shorten(result.commit.message.partition("\n")[0], _SUBJECT_LENGTH, placeholder=" ...")
    if isinstance(result, Candidate):
        return f"{result.commit.id:.7} {subject}: kept"
    has_failed = result.outcome and result.outcome.check_status != 0
    ending = f" ({_ending(result.outcome)})" if result.outcome and has_failed else ""
    return f"{result.commit.id:.7} {subject}: dropped, {result.reason.value}{ending}"


def describe_dropped(search: Search) -> Iterator[str]:
    if search.dropped:
        yield f"Dropped {counted(len(search.dropped), 'commit')}:"
    for reason in Reason:
        if commits := [one.commit.id[:7] for one in search.dropped if one.reason is reason]:
            # Nearly every commit is one of those, and git itself shows them.
            most = _FEW if reason in (Reason.NO_TEST, Reason.NO_CODE) else len(commits)
            line = f"{len(commits):,} because {reason.value}: {first_few(commits, most)}"
            yield from textwrap.wrap(line, _WIDTH, initial_indent="  ", subsequent_indent="    ")


def common_failure(search: Search) -> list[Dropped]:
    """The commits that ended alike, if they are most of those tried. Then the fault is likely in the command."""
    groups = ([one for one in search.dropped if one.reason is reason] for reason in _REMEDIES)
    return next((same for same in groups if 2 * len(same) > search.n_tried), [])


def describe_common_failure(search: Search) -> Iterator[str]:
    if (same := common_failure(search)) and (outcome := same[0].outcome):
        yield f"Of {counted(search.n_tried, 'commit')} tried, {len(same):,} ended alike: {same[0].reason.value}."
        yield f"The last words for {same[0].commit.id:.7}:"
        yield from (f"  | {line}" for line in _last_words(outcome))
        yield _REMEDIES[same[0].reason]
    hints = (hint for one in (*same, *search.dropped) if one.outcome for hint in one.outcome.warnings)
    if hint := next(hints, None):
        yield f"Warning: {hint[0].upper()}{hint[1:]}."


def describe_early_failure(search: Search) -> Iterator[str]:
    """So that nobody waits an hour to learn of a typing error. Older commits may work, so the search goes on."""
    if len(common_failure(search)) == search.n_tried:
        yield from describe_common_failure(search)
        yield "Going on with older commits. Ctrl-C stops the search."


def ways_to_more(search: Search, last: int, *, is_shallow: bool) -> Iterator[str]:
    reasons = {one.reason for one in search.dropped}
    if search.n_commits == last:
        yield f"Look further back, with --last {4 * last}."
    elif is_shallow:
        yield "This is a shallow clone. Get the older commits with `git fetch --unshallow`."
    if Reason.NOT_IN_CLONE in reasons:
        yield "This clone lacks old versions of files. Clone it again without --filter."
    if Reason.ONLY_DATA in reasons:
        yield f"Give a --test that runs all the tests, without {FILES}."
    if not search.kept and reasons <= {Reason.NO_TEST, Reason.NO_PARENT}:
        yield "Tests are known by their paths, such as tests/a.py, test_a.py, a_test.go and a.test.js."
    if reasons & {Reason.CANNOT_START, Reason.FAILS_AFTER}:
        yield "Where old commits need other dependencies, let --prepare install those that each one names."
    yield f"Write tasks of your own in {TRIAL_FILE}: each has an `id`, a `prompt` and a `check`."


def _ending(outcome: Outcome) -> str:
    return _COLOUR.sub("", outcome.cause or f"the command {outcome.check}")


def _last_words(outcome: Outcome) -> list[str]:
    """Of the last command that ran."""
    step = next((step for step in ("check", "setup", "prepare") if f"{step}.out" in outcome.outputs), None)
    lines = []
    for stream in ("out", "err"):
        printed = _COLOUR.sub("", outcome.outputs.get(f"{step}.{stream}", b"").decode(errors="replace"))
        lines += [line[:_LINE_LENGTH] for line in printed.expandtabs(4).splitlines() if line.strip()][-_LAST_LINES:]
    return lines or [_ending(outcome)]
