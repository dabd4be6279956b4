"""One lesson of a trial, from the published files alone."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import duckdb

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.paths import shell_path
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page.database import find_lesson
from lesson_pipeline.page.effect_words import level_words, metric_label, tokens_words
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.trial.analysis.findings import Effect, TaskEffect
from lesson_pipeline.trial.report import phrases
from lesson_pipeline.trial.report.phrases import Arms

Document = dict[str, Any]

_MOST_TASKS = 15
_MOST_EXAMPLES = 3
_EXAMPLES = """
    WITH runs AS (
        SELECT task, arm, run, reward, transcript, avg(reward) OVER (PARTITION BY task, arm) AS usual
        FROM sessions JOIN assignments USING (session_key)
        WHERE lesson = $lesson AND version = $version AND left_out IS NULL AND list_contains($tasks, task)
            AND reward IS NOT NULL AND transcript IS NOT NULL
    )
    SELECT task, arm, reward, transcript FROM runs
    QUALIFY row_number() OVER (PARTITION BY task, arm ORDER BY abs(reward - usual), run DESC) = 1
    ORDER BY list_position($tasks, task), arm
"""


def explanation(connection: duckdb.DuckDBPyConnection, document: Document, lesson: str) -> Document:
    """The results narrowed to the lesson that is meant, with the prompts of its tasks and some runs to read."""
    name = find_lesson(connection, lesson)
    found = next(each for each in document["lessons"] if each["lesson"] == name)
    tasks = [row["task"] for row in _telling_tasks(found)]
    asked = {"lesson": name, "version": found["version"], "tasks": tasks[:_MOST_EXAMPLES]}
    examples = connection.execute(_EXAMPLES, asked).fetchall() if tasks and found["recent_sessions"] else []
    prompts = dict(connection.sql("SELECT task, prompt FROM tasks").fetchall())
    return document | {
        "lessons": [found],
        "history": [_history_row(found, document["week"])] if found["estimates"] else [],
        "prompts": {task: prompts[task] for task in tasks},
        "typical_runs": [dict(zip(("task", "arm", "reward", "transcript"), row, strict=True)) for row in examples],
    }


def print_explanation(explained: Document) -> None:
    lesson, trial, screen = explained["lessons"][0], explained["trial"], Screen()
    arms = phrases.EDIT if trial["is_comparison"] else phrases.LESSON
    metrics = {name: _metric(details) for name, details in explained["metric_details"].items()}
    size = f"{counted(trial['n_runs'], 'run')} on {counted(len(trial['tasks']), 'task')}"
    screen.heading(f"{lesson['lesson']}: {lesson['verdict']}, from a trial of {size}")
    screen.paragraph(lesson["reason"])
    screen.paragraph(f"Next: {lesson['next_step']}")
    if lesson["body"]:
        tokens = lesson["tokens"] and f"about {tokens_words(lesson['tokens'])}"
        screen.section("Its text", ", ".join(filter(None, (lesson["file"], tokens))))
        for line in lesson["body"].expandtabs(4).splitlines():
            screen.line(f"  {line}")
    behaviours = [
        (
            f"The agent {each['name']}",
            arms.both(f"in {percent(each['with_lesson'])} of runs", percent(each["without_lesson"])),
        )
        for each in lesson["behaviours"]
    ]
    averages = [
        _average_row(rows["current_version"], metrics[name], arms) for name, rows in lesson["estimates"].items()
    ]
    tasks = [_task_row(row, explained["prompts"], metrics[row["metric"]], arms) for row in _telling_tasks(lesson)]
    runs = [_run_row(run, metrics["reward"], arms) for run in explained["typical_runs"] or lesson["recent_sessions"]]
    _table(screen, "What it does", "Averaged over these tasks.", averages)
    _table(screen, "What it changes", "", behaviours)
    _table(screen, "Task by task", "The tasks on which the two sides differ most clearly.", tasks)
    if runs:
        screen.section("Runs to read", "To read, not to judge by: single runs vary widely.")
        for run in runs:
            screen.line(f"  {run}")


def _history_row(lesson: Document, week: str) -> Document:
    """A trial has one result, where the weekly job has one for each week."""
    causal = lesson["estimates"][lesson["metric"]]["causal"]
    row = {"week": week, "metric": lesson["metric"], "verdict": lesson["verdict"], "causal_delta": causal["delta"]}
    same = ("n_kept", "n_withheld", "ci_low", "ci_high", "q_value", "e_value")
    return row | {"n_with": None, "observational_delta": None} | {key: causal[key] for key in same}


def _telling_tasks(lesson: Document) -> list[Document]:
    rows = [row for row in lesson["by_task"] if row["metric"] == lesson["metric"] and row["delta"]]
    return sorted(rows, key=lambda row: (row["standing"] != "strong", -row["e_value"]))[:_MOST_TASKS]


def _metric(details: Document) -> Metric:
    return Metric(**{field: details[field] for field in Metric._fields})


def _table(screen: Screen, heading: str, remark: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        screen.section(heading, remark)
        screen.columns(rows)


def _average_row(row: Document, metric: Metric, arms: Arms) -> tuple[str, str]:
    effect = Effect(metric=metric.name, **{field: row[field] for field in Effect.__struct_fields__ if field in row})
    return metric_label(metric), phrases.average_words(effect, metric, arms)


def _task_row(row: Document, prompts: dict[str, str], metric: Metric, arms: Arms) -> tuple[str, str]:
    cell = TaskEffect(*(row[field] for field in TaskEffect.__struct_fields__))
    prompt = phrases.opening(prompts[cell.task])
    said = f"{phrases.task_words(cell, metric, arms)} {phrases.sureness(cell)}"
    return cell.task, f"{said} “{prompt}”" if prompt else said


def _run_row(run: Document, reward: Metric, arms: Arms) -> str:
    side = arms.kept if run["arm"] == "kept" else arms.withheld
    score = "no reward" if run["reward"] is None else f"reward {level_words(reward, run['reward'])}"
    folder = f"{shell_path(str(PurePath(run['transcript']).parent))}/" if run["transcript"] else run["session_id"]
    return f"{folder}  {', '.join(filter(None, (run.get('task'), side, score)))}"
