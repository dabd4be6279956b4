"""What only a trial's report has: effects by task, what each lesson costs, the runs still needed, and a comparison."""

from statistics import median
from typing import NamedTuple

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import in_unit, noun, with_and_without
from lesson_pipeline.weekly.report import reading
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import (
    Effect,
    Row,
    lesson_effect,
    metric_label,
    side_effects,
    size_of,
    tokens_words,
)
from lesson_pipeline.weekly.report.outlook import roughly
from lesson_pipeline.weekly.report.rows import TaskEffect

LEVEL_TASKS = "Tasks whose runs have so far scored the same with and without are left out."

_COSTS = ("cost_usd", "tokens")


class Cell(NamedTuple):
    """One lesson on one task."""

    tone: str
    """`helps` or `hurts` on strong evidence; else `up`, `down` or `level`; `empty` with no estimate."""
    weight: int
    """The size of the difference, from 0 to 100."""
    text: str


def like_these(lesson: Lesson, effect: Effect) -> str | None:
    """The range for other tasks like these. It holds the range for these very tasks, which allows for many looks."""
    causal = reading.causal_of(lesson, effect.metric.name)
    if causal is None or causal["new_tasks_low"] is None or causal["new_tasks_high"] is None:
        return None
    low, high = min(effect.low, causal["new_tasks_low"]), max(effect.high, causal["new_tasks_high"])
    return effect._replace(low=low, high=high).range


def figures(lesson: Lesson, effect: Effect) -> str:
    """An effect with its range and sample; in a trial, also with the wider range."""
    wider = like_these(lesson, effect)
    return f"{effect.figures} on these tasks, and {wider} on tasks like these" if wider else effect.figures


def task_rows(lesson: Lesson, results: Results) -> list[Row]:
    """Its effect on each task whose runs differ at all, the clear ones first."""
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    rows = [row for row in lesson["by_task"] if row["metric"] == metric.name and row["delta"]]
    rows.sort(key=lambda row: (row["standing"] != "strong", -abs(row["delta"] or 0)))
    return [Row(row["task"], _task_text(row, metric)) for row in rows]


def _task_text(row: TaskEffect, metric: Metric) -> str:
    runs = f"{counted(row['n_kept'], 'run')} with it and {row['n_withheld']:,} without"
    if row["delta"] is None:
        return f"No estimate, from {runs}."
    levels = with_and_without(metric, row["mean_with"], row["delta"])
    against = f": {levels[0]} against {levels[1]}" if levels else ""
    sureness = {"strong": "Strong evidence.", "untrusted": "Not to be trusted."}.get(row["standing"] or "")
    return f"{size_of(metric, row['delta'])}{against}, from {runs}. {sureness or 'It may be chance.'}"


def grid(results: Results) -> list[tuple[Lesson, list[Cell]]]:
    """Each lesson that was varied, with a cell for each task."""
    metric, tasks = reading.metric_of(results, results["main_metric"]), reading.known(results["trial"])["tasks"]
    rows = [
        (lesson, {row["task"]: row for row in lesson["by_task"] if row["metric"] == metric.name})
        for lesson in results["lessons"]
    ]
    largest = max((abs(row["delta"] or 0) for _, found in rows for row in found.values()), default=0)
    reach = largest if metric.kind == "amount" else 1

    def cell(row: TaskEffect | None) -> Cell:
        if row is None or row["delta"] is None:
            return Cell("empty", 0, _task_text(row, metric) if row else "It was not run on this task.")
        gain = row["delta"] * metric.direction
        better, worse = ("helps", "hurts") if row["standing"] == "strong" else ("up", "down")
        tone = better if gain > 0 else worse if gain < 0 else "level"
        return Cell(tone, round(100 * abs(gain) / (reach or 1)), _task_text(row, metric))

    return [(lesson, [cell(found.get(task)) for task in tasks]) for lesson, found in rows if found]


def cost_rows(results: Results) -> list[Row]:
    """What having each lesson does to a run's cost, or else to another amount; the clear rises first."""
    amounts = [name for name in results["metrics"] if reading.metric_of(results, name).kind == "amount"]
    name, rows = next((name for name in (*_COSTS, *amounts) if name in amounts), None), []
    for lesson in results["lessons"]:
        effect = lesson_effect(lesson, results, name) if name else None
        texts = [f"It {effect.words}."] if effect and effect.is_strong else []
        texts += [effect.strength] if effect else []
        texts += [f"Its text is about {tokens_words(lesson['tokens'])}."] if lesson["tokens"] else []
        if texts and lesson["n_flipped"]:
            rows.append(Row(lesson["lesson"], " ".join(texts), effect and effect._replace(mean_with=None)))
    return sorted(rows, key=lambda row: (not row.effect.is_strong, -row.effect.delta) if row.effect else (True, 0))


def runs_needed(lessons: list[Lesson], results: Results) -> str | None:
    """How many more runs these open questions need. Every run counts for all of them at once."""
    rows = list(filter(None, map(reading.causal_of, lessons)))
    if not rows or not results["is_healthy"]:
        return None
    forecasts = [row["runs_to_answer"] for row in rows if row["runs_to_answer"] is not None]
    if not forecasts:
        return "There are too few runs to say how many more are needed. Every task must run several times."
    metric = reading.metric_of(results, lessons[0]["metric"])
    size = f"{in_unit(metric, results['settings']['holdout']['target_delta'])} on {noun(metric)}"
    if not any(forecasts):
        return f"These runs are enough to have found a difference of {size}."
    more = roughly(median(runs for runs in forecasts if runs))
    return f"Finding a difference of {size} would take about {counted(more, 'more run')}. A larger one shows sooner."


def comparison_headline(compared: Lesson, results: Results) -> str:
    """Whether today's lessons are better than the other set-up."""
    effect = lesson_effect(compared, results, compared["metric"])
    if effect is None:
        answer = "It is too early to say which set-up is better."
    elif effect.is_strong:
        answer = f"Today's lessons are {'better' if effect.tone == 'helps' else 'worse'} on these tasks."
    else:
        answer = "Neither set-up is shown to be better."
    return " ".join([answer, *(f"Using today's {each.words}." for each in side_effects(compared, results)[:1])])


def comparison_title(compared: Lesson) -> str:
    """What was compared."""
    return compared["title"] or "Today's lessons against the other set-up"


def comparison_advice(compared: Lesson, results: Results) -> list[str]:
    """What to do, and while the question is open, how many more runs it needs."""
    effect = lesson_effect(compared, results, compared["metric"])
    is_open = effect is None or not effect.is_strong
    why = None if effect else compared["reason"]
    return list(filter(None, (compared["next_step"], why, runs_needed([compared], results) if is_open else None)))


def comparison_rows(compared: Lesson, results: Results) -> list[Row]:
    """Today's lessons less the other set-up, on each metric."""
    rows = []
    for name in sorted(compared["estimates"], key=lambda name: name != compared["metric"]):
        if effect := lesson_effect(compared, results, name):
            levels = with_and_without(effect.metric, effect.mean_with, effect.delta)
            texts = [f"{levels[0]} with today's lessons, against {levels[1]}."] if levels else []
            texts.append(effect.strength)
            if wider := like_these(compared, effect):
                texts.append(f"On tasks like these: {wider}.")
            rows.append(Row(metric_label(effect.metric), " ".join(texts), effect._replace(mean_with=None)))
    return rows
