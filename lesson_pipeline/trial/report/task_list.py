"""The tasks on the page: a list in the file's order, and a grid of the lessons by the tasks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import level_words, metric_label, size_of
from lesson_pipeline.trial.analysis.findings import TaskEffect
from lesson_pipeline.trial.report import phrases
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.marked_files import Badge

_MOST_COLUMNS = 32
_MOST_ROWS = 100
_RUNS_FOR_FULL_COLOUR = 10


class TaskLine(NamedTuple):
    task: str
    prompt: str
    scores: str
    badges: Sequence[Badge]


class Cell(NamedTuple):
    """One lesson on one task."""

    tone: str
    """`helps` or `hurts` on strong evidence; else `up`, `down` or `level`; `empty` with no estimate."""
    weight: int
    """The size of the difference, from 0 to 100, and less where it rests on few runs."""
    text: str


class Grid(NamedTuple):
    tasks: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    is_whole: bool


def task_lines(report: Report) -> list[TaskLine]:
    result, metric, badges = report.result, report.main_metric, _badges(report)
    effect = result.comparison.coin.effects.get(metric.name) if result.comparison else None
    cells, lines = {cell.task: cell for cell in effect.by_task} if effect else {}, []
    for each in result.tasks:
        task = each.task
        if task.id in cells:
            scores = f"{metric_label(metric)}: {phrases.task_words(cells[task.id], metric, phrases.EDIT)}"
        elif each.mean is None:
            scores = f"{counted(each.n_runs, 'run')}."
        else:
            scores = f"{counted(each.n_runs, 'run')}. {metric_label(metric)}: {level_words(metric, each.mean)}."
        lines.append(TaskLine(task.id, task.prompt.strip(), scores, badges[task.id]))
    return lines


def grid_of(report: Report) -> Grid | None:
    """None if it would show only chance. Of many tasks or lessons it has the clearest, in their files' order."""
    metric = report.main_metric
    found = {
        each.lesson.lesson: {cell.task: cell for cell in each.effects[metric.name].by_task if cell.delta is not None}
        for each in report.result.lessons
        if metric.name in each.effects
    }
    by_task: dict[str, float] = defaultdict(float)
    by_lesson: dict[str, float] = defaultdict(float)
    for lesson, cells in found.items():
        for task, cell in cells.items():
            by_task[task], by_lesson[lesson] = max(by_task[task], cell.e_value), max(by_lesson[lesson], cell.e_value)
    is_shown = any(cell.standing == "strong" for cells in found.values() for cell in cells.values())
    if report.result.comparison or not is_shown:
        return None
    tasks, lessons = (
        _clearest(list(report.prompts), by_task, _MOST_COLUMNS),
        _clearest(list(found), by_lesson, _MOST_ROWS),
    )
    largest = max(abs(cell.delta or 0) for cells in found.values() for cell in cells.values())
    reach = (metric.kind == "amount" and largest) or 1
    rows = [(lesson, [_cell(found[lesson].get(task), metric, reach) for task in tasks]) for lesson in lessons]
    return Grid(tasks, rows, len(tasks) == len(by_task) and len(lessons) == len(by_lesson))


def _clearest(names: Sequence[str], evidence: dict[str, float], most: int) -> list[str]:
    chosen = set(sorted(evidence, key=lambda name: -evidence[name])[:most])
    return [name for name in names if name in chosen]


def _cell(effect: TaskEffect | None, metric: Metric, reach: float) -> Cell:
    if effect is None or effect.delta is None:
        return Cell("empty", 0, "It has not been run both with the lesson and without it.")
    gain, text = effect.delta * metric.direction, phrases.task_words(effect, metric, phrases.LESSON)
    if not gain:
        return Cell("level", 0, text)
    better, worse = ("helps", "hurts") if effect.standing == "strong" else ("up", "down")
    weight = min(effect.n_kept, effect.n_withheld, _RUNS_FOR_FULL_COLOUR) / _RUNS_FOR_FULL_COLOUR
    text = f"{size_of(metric, effect.delta)}: {text} {phrases.sureness(effect)}"
    return Cell(better if gain > 0 else worse, round(100 * weight * abs(gain) / reach), text)


def _badges(report: Report) -> defaultdict[str, list[Badge]]:
    result, badges = report.result, defaultdict[str, list[Badge]](list)
    change = phrases.EDIT.kept if result.comparison else phrases.CUT.kept
    for task in result.worse_on:
        badges[task].append(Badge(f"Worse {change}", "hurts"))
    if result.comparison:
        for task in result.comparison.better_on:
            badges[task].append(Badge(f"Better {change}", "helps"))
        return badges
    for each in result.lessons:
        for verb, tone, tasks in (("harms", "hurts", each.effect.harms_on), ("helps", "helps", each.effect.helps_on)):
            for task in tasks:
                badges[task].append(Badge(f"{each.lesson.lesson} {verb}", tone))
    return badges
