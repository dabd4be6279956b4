"""What a trial would vary and run, in words and as JSON."""

import shlex
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.page.json_text import SCHEMA_VERSION
from lesson_pipeline.trial.clients.presets import PRESETS
from lesson_pipeline.trial.definition import Definition
from lesson_pipeline.trial.ledger.record import Record
from lesson_pipeline.trial.lessons.audit import audit
from lesson_pipeline.trial.running.protection import Protection, is_test
from lesson_pipeline.trial.running.spending import Spending, dollars, duration
from lesson_pipeline.trial.subject import Subject
from lesson_pipeline.trial.tasks.original import what_a_copy_lacks
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Options

_MOST_NAMES = 30


def describe_plan(trial: Definition) -> Iterator[str]:
    options, tasks = trial.file.trial, trial.file.tasks
    agent = options.command or shlex.join([str(options.agent), *options.args])
    yield f"Agent: {agent}, for at most {options.timeout_seconds:g} s a run"
    yield f"{counted(len(tasks), 'task')}: {first_few([task.id for task in tasks], _MOST_NAMES)}"
    yield from audit(trial.setups, trial.workspace)
    for lesson in (one for one in trial.subject.lessons if not one.stays_because):
        if lacking := [task for task in trial.subject.tasks if lesson.lesson in task.lacks]:
            paths = list(dict.fromkeys(path for task in lacking for path in task.lacks[lesson.lesson]))
            yield (
                f"{lesson.lesson} names {first_few(paths)}, which the older code of {counted(len(lacking), 'task')} "
                "lacks. Those tasks are no evidence that it can go."
            )
    if trial.unmatched:
        yield f"Warning: `[[rules]]` or `may_cut` names {first_few(trial.unmatched)}, which matches no lesson."
    if options.agent:
        yield from PRESETS[options.agent].differences(trial.workspace, options.args)
    elif trial.setups.needs_hook:
        yield "Kept lesson files are in the copy. The command must read them or call lesson-hook, as it does live."
    yield _about_sandbox(options)
    yield from what_a_copy_lacks(trial.workspace, trial.code.names, any(task.base for task in tasks))
    if litter := sorted(trial.code.litter):
        yield f"A copy lacks untracked logs and backups: {first_few(litter)}. `git add` any that a task needs."
    if any(task.protect is None for task in tasks):
        rules, code = [Protection(task) for task in tasks if task.protect is None], set(trial.code.names)
        restored = (name for rule in rules for name in rule.named() if name in code and rule.restores(name))
        named = dict.fromkeys(name for name in restored if not is_test(name))
        also = f", and {first_few(list(named), 6)}, which the checks name" if named else ""
        yield f"Before a check, the project's tests are put back as they were{also}. `protect` changes that."
    if any(f"{trial.workspace}/" in text for text in trial.file.texts()):
        yield (
            f"Warning: {TRIAL_FILE} names a path in {trial.workspace}. That is the original, and not a run's copy. "
            "Give paths from the workspace."
        )
    yield f"The trial's folder is {trial.out}."


def describe_earlier_runs(record: Record) -> Iterator[str]:
    ledger, spending = record.ledger(), Spending(record)
    if changed := record.changed_tasks():
        yield f"These tasks have changed, so their earlier runs no longer count: {first_few(changed)}."
    if ledger.n_set_aside:
        yield f"It keeps {counted(ledger.n_set_aside, 'earlier run')} that no longer count."
    if not ledger.runs:
        return
    seconds = fmean(run.seconds or 0 for run in ledger.runs)
    cost = f" and {dollars(100 * spending.expected())}" if spending.is_known else ""
    yield f"It has {counted(len(ledger.runs), 'run')}. 100 more take {duration(100 * seconds)} with one job{cost}."
    versions = {lesson: version for run in ledger.runs for lesson, version in run.versions.items()}
    if edited := [coin.path for coin in record.coins.values() if versions.get(coin.path, coin.version) != coin.version]:
        yield f"These lessons have changed, so their evidence starts again: {first_few(edited)}."


def plan_document(subject: Subject) -> dict[str, Any]:
    """What the dry run prints with `--json`."""
    lessons = [
        {
            "lesson": one.lesson,
            "path": one.file,
            "tokens": one.tokens,
            "is_varied": not one.stays_because,
            "reason": one.stays_because,
        }
        for one in subject.lessons
    ]
    return {"schema_version": SCHEMA_VERSION, "lessons": lessons, "total_tokens": subject.total_tokens}


def _about_sandbox(options: Options) -> str:
    if options.wrapper:
        return f"Each run gets a fresh copy, inside your own sandbox, {options.wrapper[0]}."
    if not options.sandbox:
        return "Each run gets a fresh copy, and no sandbox: the agent can reach all that you can."
    opened = [f"read {first_few(options.readable)}"] * bool(options.readable)
    opened += [f"write to {first_few(options.writable)}"] * bool(options.writable)
    also = f" You also let it {' and '.join(opened)}." if opened else ""
    return (
        "Each run gets a fresh copy, in a sandbox. It can write only there, and cannot read the original or the usual "
        f"keys. The network stays open.{also}"
    )
