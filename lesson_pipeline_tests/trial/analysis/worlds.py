"""Small trials with a planted truth. An agent is a function of the lessons that it has and of its task's number."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.design import Compare, Screen, Slim
from lesson_pipeline.trial.designs.planning import next_round
from lesson_pipeline.trial.ledger.entries import Draw, Footprint, Ledger, ScoredRun
from lesson_pipeline.trial.subject import Edit, Subject, TriedLesson, TriedTask

START = datetime(2026, 1, 5, tzinfo=UTC)


def lesson(name, **fields):
    return TriedLesson(lesson=name, **{"version": "1", "tokens": 100, **fields})


def subject(*lessons, n_tasks=4, **fields):
    fields.setdefault("tasks", tuple(TriedTask(id=f"t{index}") for index in range(n_tasks)))
    return Subject(lessons=tuple(lesson(each) if isinstance(each, str) else each for each in lessons), **fields)


def screen(*lessons, **fields):
    return Screen(subject(*lessons, **fields), Settings())


def slim(*lessons, margin=0.1, **fields):
    return Slim(subject(*lessons, **fields), Settings(), margin)


def compare(version="1", **fields):
    return Compare(subject(edit=Edit(title="An edit", version=version), **fields), Settings())


def scored(draw, design, agent):
    """The agent gives a reward, or a dict of scores. That may also have `footprint` and `put_back`."""
    versions = {each.lesson: each.version for each in design.subject.lessons}
    if design.subject.edit:
        versions = {COMPARISON: design.subject.edit.version}
    outcome = agent({name for name in versions if draw.coins.get(name, True)}, int(draw.task[1:]))
    scores = dict(outcome) if isinstance(outcome, dict) else {"reward": outcome}
    return ScoredRun(
        draw=draw,
        started=START + timedelta(seconds=draw.number),
        footprint=scores.pop("footprint", Footprint()),
        put_back=scores.pop("put_back", ()),
        scores={name: float(value) for name, value in scores.items() if value is not None},
        versions={name: versions[name] for name in draw.coins},
    )


def play(design, agent, n_runs, ledger=None, seed=1):
    """Follow the design's plan to its end."""
    ledger = ledger or Ledger()
    while (coming := next_round(ledger, design, n_runs, seed)).draws:
        ledger = replace(
            ledger,
            runs=[*ledger.runs, *(scored(draw, design, agent) for draw in coming.draws)],
            proofs=[*ledger.proofs, *filter(None, [coming.proof])],
            next_number=coming.draws[-1].number + 1,
        )
    return ledger


def logged(design, agent, n_runs, coins=None):
    """As another program might run a trial: the tasks in turn, with fair coins unless `coins` flips others."""
    chance, tasks = random.Random(1), design.subject.tasks
    names = [each.lesson for each in design.subject.lessons] or [COMPARISON]
    coins = coins or (lambda number, chance: {name: chance.random() < 0.5 for name in names})
    draws = (Draw(number=n, task=tasks[n % len(tasks)].id, coins=coins(n, chance)) for n in range(1, n_runs + 1))
    return Ledger(runs=[scored(draw, design, agent) for draw in draws], next_number=n_runs + 1)


def result_of(design, agent, n_runs):
    return analyse(play(design, agent, n_runs), design)


def by_id(result):
    return {each.lesson.lesson: each for each in result.lessons}


def failed(result):
    return [check.name for check in result.checks if not check.passed]
