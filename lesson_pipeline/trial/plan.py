"""What a trial would vary and run, in words."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from lesson_pipeline.catalog.versions import estimate_tokens
from lesson_pipeline.core.paths import shown
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.trial.lessons.finding import Lesson
from lesson_pipeline.trial.lessons.setups import Arms, Comparison
from lesson_pipeline.trial.running.spending import Spending, dollars, duration
from lesson_pipeline.trial.schedule import runs_that_count, task_names
from lesson_pipeline.trial.tasks.trial_file import TrialFile

_MOST_NAMES = 30


def describe_plan(workspace: Path, file: TrialFile, arms: Arms, lessons: Sequence[Lesson]) -> Iterator[str]:
    options = file.trial
    agent = options.command or shlex.join([str(options.agent), *options.args])
    yield f"Agent: {agent}, for at most {options.timeout_seconds:g} s a run"
    yield f"{counted(len(file.tasks), 'task')}: {first_few([task.id for task in file.tasks], _MOST_NAMES)}"
    if isinstance(arms, Comparison):
        yield f"{arms.title}, with one coin for each run. They differ in: {first_few(arms.differences, _MOST_NAMES)}"
    else:
        yield f"{counted(len(arms.varied), 'lesson')} to vary, each in a random half of the runs:"
        width = max(len(lesson.id) for lesson in arms.varied)
        for lesson in arms.varied:
            size = counted(estimate_tokens(lesson.file.body), "token")
            yield f"  {lesson.id:<{width}}  {places_of(lesson, workspace)}, about {size}"
    if fixed := [lesson for lesson in lessons if not lesson.is_varied_by(options.lessons)]:
        names = [f"{one.id} ({one.stays_because})" if one.stays_because else one.id for one in fixed]
        yield f"Always there: {first_few(names, _MOST_NAMES)}"
    if options.command and arms.needs_hook:
        yield "Kept lesson files are in the copy. The command must read them or call lesson-hook, as it does live."
    yield "Each run gets a fresh copy of the working tree. A copy is no sandbox: the agent can reach all that you can."


def describe_earlier_runs(file: TrialFile, arms: Arms, rows: Sequence[Row]) -> Iterator[str]:
    counting = runs_that_count(rows, arms.coins)
    if len(counting) < len(rows):
        yield f"The set-ups have changed, so {counted(len(rows) - len(counting), 'earlier run')} no longer count."
    if not counting:
        return
    spending, seconds = Spending(counting, ()), fmean(row["seconds"] for row in counting)
    cost = f" and {dollars(100 * spending.expected())}" if spending.is_known else ""
    yield f"It has {counted(len(counting), 'run')}. 100 more take about {duration(100 * seconds)} with one job{cost}."
    tried = {row["task"] for row in rows}
    if changed := [task for task, name in task_names(file, rows).items() if name != task and name not in tried]:
        yield f"These tasks or their agent have changed, so they count as new tasks: {first_few(changed)}."
    versions = {entry["path"]: entry["version"] for row in counting for entry in row["lessons"] + row["withheld"]}
    if edited := [coin.path for coin in arms.coins if versions.get(coin.path, coin.version) != coin.version]:
        yield f"These lessons have changed, so their evidence starts again: {first_few(edited)}."


def places_of(lesson: Lesson, workspace: Path) -> str:
    paths = dict.fromkeys([lesson.file.path, *(section.path for section in lesson.sections)])
    return " and ".join(shown(path, workspace) for path in paths)
