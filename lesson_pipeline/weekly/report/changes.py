"""Your changes: what became of each edit, with the bad news first."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import in_unit, noun, tokens_words
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.rows import Change
from lesson_pipeline.weekly.report.unproven import loss_words
from lesson_pipeline.weekly.weeks import monday_of

KINDS = {
    "rewrite": "rewritten",
    "keywords": "new keywords",
    "rename": "renamed",
    "archival": "archived",
    "promotion": "promoted",
}
_OUTCOMES = {
    "to_undo": "To undo",
    "made_it_worse": "Made it worse",
    "worked": "Worked",
    "changed": "Changed",
    "within_noise": "No clear change",
    "too_early": "Too early",
    "cannot_tell": "Cannot tell",
    "done": "Done",
}
_BAD = ("to_undo", "made_it_worse")


class Line(NamedTuple):
    """One change, or the archivals of one week."""

    outcome: str
    lessons: list[str]
    what: str
    """`rewritten on 2026-03-05`."""
    summary: str

    @property
    def label(self) -> str:
        """Its outcome as people read it."""
        return _OUTCOMES[self.outcome]


def lines(results: Results) -> list[Line]:
    """The bad ones first, and otherwise the latest first."""
    alike: dict[date | int, list[Change]] = defaultdict(list)
    for index, change in enumerate(results["lesson_changes"]):
        is_routine = change["kind"] == "archival" and _outcome(change) == "done"
        alike[monday_of(lookups.day(change["at"])) if is_routine else index].append(change)
    found = [_archivals(group, results) if group[1:] else _line(group[0], results) for group in alike.values()]
    return sorted(found, key=lambda line: line.outcome not in _BAD)


def _outcome(change: Change) -> str:
    return "to_undo" if change["is_to_do"] and change["outcome"] not in _BAD else change["outcome"]


def what_and_when(change: Change, results: Results) -> str:
    """`rewritten on 2026-03-05`. The report of a week gives no date that lies after it."""
    kind = KINDS[change["kind"]]
    return kind if lookups.is_later(change["at"], results) else f"{kind} on {lookups.day(change['at'])}"


def _line(change: Change, results: Results) -> Line:
    what = what_and_when(change, results)
    return Line(_outcome(change), [change["lesson"]], what, change["summary"])


def _archivals(changes: list[Change], results: Results) -> Line:
    main = results["main_metric"]
    gains = [gain for change in changes if change["metric"] == main and (gain := change["gain_per_session"])]
    summary = f"You archived {counted(len(changes), 'lesson')}."
    if tokens := sum(change["tokens_saved"] or 0 for change in changes):
        summary += f" That saves about {tokens_words(tokens)} a session."
    risks = [change for change in changes if change["risk_per_session"] is not None]
    if losses := loss_words(((change["metric"], change["risk_per_session"]) for change in risks), results):
        which = "them" if len(risks) == len(changes) else f"the {len(risks):,} that were worth little or unused"
        summary += f" On a cautious estimate, the average session could lose {losses} without {which}."
    if gains:
        which = "them" if len(gains) == len(changes) else f"the {len(gains):,} with a clear effect"
        metric = lookups.metric_of(results, main)
        total = in_unit(metric, sum(gains) * metric.direction, signed=True)
        summary += f" Without {which}, expect {total} on {noun(metric)} in the average session."
    at = changes[0]["at"]
    what = "archived" if lookups.is_later(at, results) else f"archived in the week of {monday_of(lookups.day(at))}"
    return Line("done", [change["lesson"] for change in changes], what, summary)


def headline_clause(results: Results) -> str | None:
    """Any change that is still to be undone; or else what became of the latest rewrite."""
    changes = results["lesson_changes"]
    if n_bad := len({change["lesson"] for change in changes if change["is_to_do"]}):
        return "1 of your changes needs undoing" if n_bad == 1 else f"{n_bad:,} of your changes need undoing"
    rewrites = [change for change in changes if change["kind"] == "rewrite"]
    in_use = {lesson["lesson"] for lesson in results["lessons"] if lookups.is_in_use(lesson)}
    if not rewrites or rewrites[0]["lesson"] not in in_use:
        return None
    outcome = {"worked": "worked", "made_it_worse": "made a lesson worse"}.get(rewrites[0]["outcome"])
    return outcome and f"your {'latest rewrite' if rewrites[1:] else 'rewrite'} {outcome}"
