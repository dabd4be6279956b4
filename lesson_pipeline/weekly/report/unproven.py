"""The lessons that have no verdict: which can go, which are unknown, and what they all do together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

from lesson_pipeline.core.wording import counted, last_weeks, percent
from lesson_pipeline.page.effect_words import MEMORY_CAVEAT, in_unit, metric_label, noun, tokens_words
from lesson_pipeline.page.effects import Effect, Row
from lesson_pipeline.weekly.report import decisions, lookups
from lesson_pipeline.weekly.report.actions import Command, apply_line
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.lookups import effect_in
from lesson_pipeline.weekly.report.rows import AllOff

ALL_OFF = "Some sessions got none of these lessons. This compares them with the other sessions."


class Pruning(NamedTuple):
    """The one set of lessons that can go."""

    sentence: str
    rows: list[Row]
    command: Command
    caveat: str


class Together(NamedTuple):
    """What the unproven lessons do together to one metric, in one period."""

    effect: Effect
    recent_weeks: int | None
    """The length of the period, unless it is the whole history."""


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
    sentence = " ".join(filter(None, (sentence, left_out_sentence(results))))
    rows = [
        Row(row["lesson"], f"{row['detail']} It adds {tokens_words(size)} a session." if size else row["detail"])
        for row in candidates
        for size in [row["tokens_per_session"]]
    ]
    caveat = MEMORY_CAVEAT if any(row["reason"] == "worth_little" for row in candidates) else ""
    return Pruning(sentence, rows, Command(f"To archive {them}", apply_line(results, "--prune")), caveat)


def left_out_sentence(results: Results) -> str | None:
    """How many lessons only the prune list's limits keep off it."""
    n = sum(map(decisions.is_over_budget, decisions.decided(results, "worth_little")))
    if not n:
        return None
    which = f"{n:,} {'more ' if results['prune_candidates'] else ''}lesson{' is' if n == 1 else 's are'} worth little"
    return f"{which}, but the budget for how much may be removed has no room left."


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
    losses = loss_words(((row["metric"], row["risk_per_session"]) for row in results["prune_candidates"]), results)
    if not losses:
        return f"The data show no risk in dropping {them}."
    return f"On a cautious estimate, the average session could lose {losses}."


def loss_words(risks: Iterable[tuple[str, float | None]], results: Results) -> str:
    """Risks added up for each metric: `0.005 on the reward`. Empty if there are none."""
    totals: dict[str, float] = defaultdict(float)
    for name, risk in risks:
        totals[name] += risk or 0
    metrics = {lookups.metric_of(results, name): risk for name, risk in totals.items() if risk > 0}
    losses = (f"{in_unit(metric, risk, never_zero=True)} on {noun(metric)}" for metric, risk in metrics.items())
    return " and ".join(losses)


def unknown_sentence(results: Results) -> str | None:
    """How many lessons nothing is known about."""
    n = len(decisions.decided(results, "unknown"))
    if not n or not results["is_healthy"]:
        return None
    which = f"{n:,} lessons are unknown: nothing shows yet whether they help"
    if n == 1:
        which = "1 lesson is unknown: nothing shows yet whether it helps"
    return f"{which}. Unknown does not mean useless."


def _n_unproven(results: Results) -> int:
    return sum(lookups.is_in_use(lesson) and lesson["policy"] is None for lesson in results["lessons"])


def name_of_set(results: Results) -> str:
    """The lessons that an all-off session does not get. Even one that helps is among them until it is promoted."""
    n = _n_unproven(results)
    lessons = "one lesson that is" if n == 1 else f"{n:,} lessons that are" if n else "lessons that were"
    return f"the {lessons} not promoted or exempt"


def together_heading(results: Results) -> str:
    """Of the section on all-off sessions."""
    return f"Together: {name_of_set(results)}"


def together(results: Results) -> Together | None:
    """A strong answer on any metric, if there is one. That of the recent weeks comes before that of all weeks."""
    for row in _all_off_rows(results):
        weeks = results["settings"]["plateau"]["window_weeks"]
        for effect, recent_weeks in ((_recent_effect(row, results), weeks), (_whole_effect(row, results), None)):
            if effect and effect.is_strong:
                return Together(effect, recent_weeks)
    return None


def together_sentence(results: Results) -> str | None:
    """That answer, for the headline."""
    if (found := together(results)) is None:
        return None
    effect, period = found.effect, f" in {last_weeks(found.recent_weeks)}" if found.recent_weeks else ""
    if effect.metric.kind == "amount":
        return f"Having {name_of_set(results)} {effect.words}{period}."
    verb = effect.tone if _n_unproven(results) == 1 else effect.tone.removesuffix("s")
    if period:
        verb = "helped" if effect.tone == "helps" else "hurt"
    return f"Together, {name_of_set(results)} {verb}{period}."


def together_rows(results: Results) -> list[Row]:
    """Each metric, answered or not: the recent weeks first, and then all weeks. None without all-off sessions."""
    rows = []
    for row in _all_off_rows(results):
        name, recent = metric_label(lookups.metric_of(results, row["metric"])), _recent_effect(row, results)
        if row["window_start"]:
            text = _together_text(recent, row["window_n_on"] or 0, row["window_n_off"] or 0, is_latest=True)
            weeks = last_weeks(results["settings"]["plateau"]["window_weeks"])
            rows.append(Row(f"{name} in {weeks}, since {row['window_start']}", text, recent))
        whole = _whole_effect(row, results)
        text = _together_text(whole, row["n_on"], row["n_off"], is_latest=not (recent and recent.is_strong))
        if row["weeks_to_answer"] and not any(effect and effect.is_strong for effect in (recent, whole)):
            text += f" An answer may take {counted(row['weeks_to_answer'], 'more week')}."
        rows.append(Row(f"{name} in all weeks since {row['start']}", text, whole))
    return rows


def _together_text(effect: Effect | None, n_on: int, n_off: int, *, is_latest: bool) -> str:
    if effect is None:
        return f"No estimate yet, from {n_on:,} sessions with them and {n_off:,} without."
    text = f"Having them {effect.words}. {effect.strength}" if effect.is_strong else effect.strength
    if effect.tone == "hurts" and is_latest:
        text += " To find the cause sooner, read those that fire most, or try them with `lesson-pipeline trial`."
    return text


def _all_off_rows(results: Results) -> list[AllOff]:
    rows = [row for row in results["all_off_effect"] if results["is_healthy"] and row["n_on"] + row["n_off"]]
    return sorted(rows, key=lambda row: row["metric"] != results["main_metric"])


def _whole_effect(row: AllOff, results: Results) -> Effect | None:
    effect = effect_in(row, lookups.metric_of(results, row["metric"]), row["n_on"] + row["n_off"])
    is_capped = row["uncapped_delta"] not in (None, row["delta"])
    return effect and effect._replace(mean_with=row["mean_on"], relative=row["relative_delta"], is_capped=is_capped)


def _recent_effect(row: AllOff, results: Results) -> Effect | None:
    recent = {key.removeprefix("window_"): value for key, value in row.items() if key.startswith("window_")}
    return _whole_effect(cast(AllOff, {**row, **recent}), results) if row["window_start"] else None


def all_off_suggestion(results: Results) -> Suggestion | None:
    """Where all-off sessions would bring an answer much sooner."""
    advice = results["all_off_advice"]
    if advice is None or not results["is_healthy"]:
        return None
    one_by_one = advice["weeks_one_by_one"]
    slowly = f"about {counted(one_by_one, 'week')}" if one_by_one else "far longer"
    text = (
        f"If {percent(advice['rate'])} of sessions went without {name_of_set(results)}, you would "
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
