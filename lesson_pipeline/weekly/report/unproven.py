"""The lessons that have no verdict: which can go, which are unknown, and what they all do together."""

from collections import defaultdict
from typing import NamedTuple

from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page.effect_words import MEMORY_CAVEAT, in_unit, metric_label, noun, tokens_words
from lesson_pipeline.page.effects import Effect, Row
from lesson_pipeline.weekly.report import decisions, lookups
from lesson_pipeline.weekly.report.actions import Command, apply_line
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.lookups import effect_in
from lesson_pipeline.weekly.report.rows import AllOff

TOGETHER = "All unproven lessons together"
ALL_OFF = "Some sessions got none of the unproven lessons. This compares them with the other sessions."


class Pruning(NamedTuple):
    """The one set of lessons that can go."""

    sentence: str
    rows: list[Row]
    command: Command
    caveat: str


class Suggestion(NamedTuple):
    """Why to change a setting, and the lines to paste."""

    text: str
    setting: str


def pruning(results: Results) -> Pruning | None:
    """The prune list with its saving, its risk and its command."""
    candidates = results["prune_candidates"]
    if not candidates or not results["is_healthy"]:
        return None
    them = "them" if candidates[1:] else "it"
    sentence = f"{counted(len(candidates), 'lesson')} can go. {_saving(results, them)} {_risk(results, them)}"
    rows = [
        Row(row["lesson"], f"{row['detail']} It adds {tokens_words(size)} a session." if size else row["detail"])
        for row in candidates
        for size in [row["tokens_per_session"]]
    ]
    caveat = MEMORY_CAVEAT if any(row["reason"] == "worth_little" for row in candidates) else ""
    return Pruning(sentence, rows, Command(f"To archive {them}", apply_line(results, "--prune")), caveat)


def _saving(results: Results, them: str) -> str:
    sizes = [row["tokens_per_session"] for row in results["prune_candidates"]]
    if known := sum(size or 0 for size in sizes):
        return (
            f"Archiving {them} saves {'at least' if None in sizes else 'an estimated'} {tokens_words(known)} a session."
        )
    return (
        "The saving in tokens is not known." if None in sizes else f"Archiving {them} tidies up, but saves no tokens."
    )


def _risk(results: Results, them: str) -> str:
    risks: dict[str, float] = defaultdict(float)
    for row in results["prune_candidates"]:
        risks[row["metric"]] += row["risk_per_session"] or 0
    metrics = {lookups.metric_of(results, name): risk for name, risk in risks.items() if risk > 0}
    if not metrics:
        return f"The data show no risk in dropping {them}."
    losses = " and ".join(f"{in_unit(metric, risk)} on {noun(metric)}" for metric, risk in metrics.items())
    return f"On a cautious estimate, the average session could lose {losses}."


def unknown_sentence(results: Results) -> str | None:
    """How many lessons nothing is known about."""
    n = len(decisions.unknown(results))
    if not n or not results["is_healthy"]:
        return None
    which = f"{n:,} lessons are unknown: nothing shows yet whether they help"
    if n == 1:
        which = "1 lesson is unknown: nothing shows yet whether it helps"
    return f"{which}. Unknown does not mean useless."


def together(results: Results) -> Effect | None:
    """What all the unproven lessons do to the average session, if there is a strong answer on any metric."""
    effects = (_all_off_effect(row, results) for row in _all_off_rows(results))
    return next((effect for effect in effects if effect and effect.is_strong), None)


def together_rows(results: Results) -> list[Row]:
    """The same on each metric, answered or not. There are none without all-off sessions."""
    rows = []
    for row in _all_off_rows(results):
        effect = _all_off_effect(row, results)
        if effect is None:
            text = f"No estimate yet, from {row['n_on']:,} sessions with them and {row['n_off']:,} without."
        else:
            text = f"Having them {effect.words}. {effect.strength}" if effect.is_strong else effect.strength
        if effect and effect.tone == "hurts":
            text += " To find the cause sooner, read those that fire most, or try them with `lesson-pipeline trial`."
        if row["weeks_to_answer"] and not (effect and effect.is_strong):
            text += f" An answer may take {counted(row['weeks_to_answer'], 'more week')}."
        rows.append(Row(metric_label(lookups.metric_of(results, row["metric"])), text, effect))
    return rows


def _all_off_rows(results: Results) -> list[AllOff]:
    rows = [row for row in results["all_off_effect"] if results["is_healthy"] and row["n_on"] + row["n_off"]]
    return sorted(rows, key=lambda row: row["metric"] != results["main_metric"])


def _all_off_effect(row: AllOff, results: Results) -> Effect | None:
    effect = effect_in(row, lookups.metric_of(results, row["metric"]), row["n_on"] + row["n_off"])
    return effect and effect._replace(mean_with=row["mean_on"], relative=row["relative_delta"])


def all_off_suggestion(results: Results) -> Suggestion | None:
    """Where all-off sessions would bring an answer much sooner."""
    advice = results["all_off_advice"]
    if advice is None or not results["is_healthy"]:
        return None
    one_by_one = advice["weeks_one_by_one"]
    slowly = f"about {counted(one_by_one, 'week')}" if one_by_one else "far longer"
    text = (
        f"If {percent(advice['rate'])} of sessions got none of the unproven lessons, you would "
        f"learn what they do as a whole in about {counted(advice['weeks_to_answer'], 'week')}. Judging them one by one "
        f"takes {slowly}. To start, add this to lesson-pipeline.toml:"
    )
    return Suggestion(text, f"[hook]\nall_off_rate = {advice['rate']:g}")


def folder_rows(results: Results) -> list[Row]:
    """The mean effect of a lesson in each folder, if there are several."""
    metric = lookups.metric_of(results, results["main_metric"])
    rows = [
        Row(row["group"], f"{counted(row['n_lessons'], 'lesson')}. {effect.strength}", effect)
        for row in results["lesson_groups"]
        if row["metric"] == metric.name and row["group"] != "unproven" and (effect := effect_in(row, metric))
    ]
    return rows if rows[1:] else []
