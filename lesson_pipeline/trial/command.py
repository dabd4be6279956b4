"""`lesson-pipeline trial`: read the workspace, show the plan, do the runs, and publish what they show."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from lesson_pipeline.core import output
from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, escape_controls, first_few
from lesson_pipeline.page.json_text import to_json
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.trial.clients.presets import PRESETS
from lesson_pipeline.trial.definition import Definition, read_definition
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.designs.planning import outlook, runs_used
from lesson_pipeline.trial.ledger.folder import Description, TrialFolder
from lesson_pipeline.trial.ledger.record import Record
from lesson_pipeline.trial.lessons.setups import read_setups
from lesson_pipeline.trial.plan import describe_earlier_runs, describe_plan, plan_document
from lesson_pipeline.trial.reading import Reading, changes_in, design_of, publish_ledger
from lesson_pipeline.trial.running.attempt import local_pool
from lesson_pipeline.trial.running.loop import Limits, Loop
from lesson_pipeline.trial.running.orders import Pool
from lesson_pipeline.trial.running.rehearsal import rehearse
from lesson_pipeline.trial.running.scratch import scratch_folder
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Task, starting_file, usual_agent

Say = Callable[[str], None]
_USUAL_RUNS = 800
_EXAMPLE_TASK = """
# `lesson-pipeline tasks . --test "pytest -q {files}" --write` finds tasks in the history.
# Or write 20 or more like this one:
# [[tasks]]
# id = "add-a-flag"
# prompt = "Add a --quiet flag to the export command."
# check = "pytest -q tests/test_export.py"  # Runs after the agent. Exit status 0 is a pass.
"""


@dataclass(frozen=True)
class Request:
    """What the command line asks for. Without `limits`, only the plan is shown."""

    source: Path
    out: Path | None = None
    limits: Limits | None = None
    against: str | None = None
    slim: bool = False
    margin: float | None = None
    seed: int | None = None
    restart: bool = False
    as_json: bool = False
    cluster: str | None = None


class InterruptedTrialError(InterruptedRunError):
    def __str__(self) -> str:
        return (
            "The trial and its agents have stopped. The finished runs are kept; the same command continues it, "
            "without any --restart."
        )


def conduct_trial(request: Request, say: Say) -> Reading | None:
    """Returns what was published, if the trial has runs."""
    workspace = realpath(request.source)
    if not workspace.is_dir():
        raise UsageError(f"The source {request.source} is not a folder. Give the project that holds your lessons.")
    settings = load_settings(workspace, None)
    trial = read_definition(workspace, settings, request.out, request.against, restart=request.restart)
    if not trial:
        _start_without_file(request, workspace, settings, say)
        return None
    if request.against and not trial.setups.has_differences:
        say(f"Nothing to compare, and nothing was run: the lessons to vary are the same today as in {request.against}.")
        for sentence in trial.setups.unmeasured:
            say(sentence)
    else:
        conductor = _Conductor(request, trial, TrialFolder(trial.out), say)
        conductor.show_plan()
        if not request.limits:
            say("Nothing was run. --runs N starts the agent; --runs 0 only tries each task's setup and check.")
        else:
            try:
                with output.locked(trial.out, settings.schedule.lock_wait_seconds, say):
                    if reading := conductor.run(request.limits):
                        return reading
            except KeyboardInterrupt:
                raise InterruptedTrialError from None
    if request.as_json:
        sys.stdout.write(to_json(plan_document(trial.subject)))
    return None


@dataclass(frozen=True)
class _Conductor:
    request: Request
    trial: Definition
    folder: TrialFolder
    say: Say

    def show_plan(self) -> None:
        trial, options = self.trial, self.trial.file.trial
        self.folder.require_own(trial.workspace, bool(self.request.against))
        if options.agent and (
            problem := PRESETS[options.agent].objection(options.args, trial.setups.needs_hook, trial.workspace)
        ):
            raise UsageError(f"The agent in {trial.workspace / TRIAL_FILE} cannot run as it is set up: {problem}")
        if self.request.limits:
            self._require_means(self.request.limits)
        record = self._record()
        lines = [*describe_plan(trial)]
        if not (self.request.restart or (changes := changes_in(self.folder, record, trial))):
            n_runs = self.request.limits.runs if self.request.limits else _USUAL_RUNS
            lines += [
                *describe_earlier_runs(record),
                *(outlook(record.ledger(), self._design(), n_runs) if n_runs and trial.file.tasks else ()),
            ]
        elif not self.request.restart and not self.request.limits:
            lines.append(self._about_changes(changes))
        for line in lines:
            self._show(line)

    def run(self, limits: Limits) -> Reading | None:
        self.folder.keep_out_of_git()
        record = self._record()
        if not limits.runs:
            with self._pool(limits) as pool:
                self._rehearse(pool, self.trial.file.tasks)
            self.say(
                f"Tried the setup and check of {counted(len(self.trial.file.tasks), 'task')}. No agent was started."
            )
            return None
        self._agree_on_conditions(record)
        self.folder.describe(self._description())
        ledger, design = record.ledger(), self._design()
        tried = {run.draw.task for run in ledger.runs}
        new = [task for task in self.trial.file.tasks if task.id not in tried]
        try:
            if runs_used(ledger, design) < limits.runs:
                with self._pool(limits) as pool:
                    self._rehearse(pool, new[: limits.runs])
                    seed = record.seed() if self.request.seed is None else self.request.seed
                    Loop(pool, self.trial.order_for, design, record, limits, self.say).finish(seed)
            else:
                self.say("No more runs were asked for. A larger --runs continues the trial.")
                if new:
                    self.say(f"Warning: The results say nothing of {first_few([task.id for task in new])}.")
        except PipelineError:
            if record.n_runs or (self.folder.path / output.RESULTS).exists():
                self._publish(record)
            raise
        return self._publish(record)

    def _agree_on_conditions(self, record: Record) -> None:
        """Stop before anything is spent, unless the earlier runs were made under today's conditions."""
        earlier, today = self.folder.conditions(), self.trial.conditions
        changes = changes_in(self.folder, record, self.trial)
        if changes and not self.request.restart:
            self._publish(record)
            raise UsageError(f"Nothing was run. {self._about_changes(changes)}")
        if self.request.restart or (earlier and any(today.changes_since(earlier))):
            if record.n_runs:
                self.say(
                    f"Starting again. The {counted(record.n_runs, 'earlier run')} stay on disk, and no longer count."
                )
            record.restart()
        elif record.has_runs and not earlier:
            self.say(
                "The earlier runs do not say which code and time limit they had, and are taken to have had today's. "
                "If they did not, add --restart."
            )
        self.folder.set_conditions(today.after(earlier) if earlier else today)

    def _about_changes(self, changes: list[str]) -> str:
        earlier, way_back = self.folder.conditions(), "To go on as before, undo that."
        if earlier and earlier.code and self.trial.conditions.changed_files(earlier):
            commit = self.trial.code.commit_with(earlier.code)
            way_back = (
                f'To go on with the code as it was, put base = "{commit:.12}" under [trial].' if commit else way_back
            )
        return (
            f"The earlier runs were made under other conditions: {'; '.join(changes)}. Add --restart to start again, "
            f"which keeps them on disk. {way_back}"
        )

    @contextmanager
    def _pool(self, limits: Limits) -> Iterator[Pool]:
        with scratch_folder() as scratch:
            if self.trial.conditions.code is not None:
                self.trial.code.freeze(scratch.path)
            project, write_code = self.trial.project, self.trial.code.write
            if self.request.cluster:
                pool = _cluster_pool()(self.request.cluster, project, write_code, scratch, limits.jobs, self.say)
            else:
                pool = local_pool(project, write_code, limits.jobs or 1)
            with pool as opened:
                yield opened

    def _rehearse(self, pool: Pool, tasks: list[Task]) -> None:
        problems, warnings = [], dict[str, None]()
        places = {task.id: place for place, task in enumerate(self.trial.file.tasks, 1)}
        if tasks:
            self._show("With no agent:")
        for one in rehearse(pool, tasks, self.trial.order_with_all_lessons, self.trial.code.solution_of):
            kept = self.folder.keep_output(f"without-agent-{places[one.task.id]}", one.as_given.outputs)
            if one.solved and not one.as_given.loss:
                kept = self.folder.keep_output(f"with-solution-{places[one.task.id]}", one.solved.outputs)
            self._show(f"  {one.task.id}: {one.problem}" if one.problem else f"  {one}")
            problems += [f"The task {one.task.id} cannot run: {one.problem}\nSee {kept}."] * bool(one.problem)
            said = [f"{text[0].upper()}{text[1:]}." for text in (one.solved or one.as_given).warnings]
            warnings |= dict.fromkeys(filter(None, [one.warning, *said]))
        for warning in warnings:
            self.say(f"Warning: {warning}")
        if problems:
            more = [f"So it is with {counted(len(problems) - 1, 'other task')}."] * (len(problems) > 1)
            raise PipelineError("\n".join(["No agent was started.", problems[0], *more]))

    def _publish(self, record: Record) -> Reading:
        ledger = record.ledger(changes_in(self.folder, record, self.trial))
        return publish_ledger(self.request.source, self.folder, self._description(), ledger, self._design(), self.trial)

    def _record(self) -> Record:
        return Record(self.folder, self.trial.subject, self.trial.settings)

    def _description(self) -> Description:
        return Description(
            workspace=os.path.relpath(self.trial.workspace, self.folder.path),
            question="compare" if self.request.against else "slim" if self.request.slim else "screen",
            against=self.request.against,
            margin=self.request.margin,
            subject=self.trial.subject,
        )

    def _design(self) -> Design:
        return design_of(self._description(), self.trial.subject, self.trial.settings)

    def _show(self, line: str) -> None:
        """Under --json, standard output holds the document alone."""
        self.say(line) if self.request.as_json else print(escape_controls(line))

    def _require_means(self, limits: Limits) -> None:
        """Fail unless there are tasks, and the agent is installed and, for a budget, can report its cost."""
        if not self.trial.file.tasks:
            raise UsageError(
                f"{self.trial.workspace / TRIAL_FILE} has no task. Add a [[tasks]] table for each, or find them in the "
                "history with `lesson-pipeline tasks`."
            )
        preset = PRESETS.get(self.trial.file.trial.agent or "")
        if preset and limits.runs and not self.request.cluster and not shutil.which(preset.PROGRAM):
            raise UsageError(f"The agent {self.trial.file.trial.agent} needs the program `{preset.PROGRAM}` on PATH.")
        may_tell_cost = not preset or preset.TELLS_COST or any(task.grader for task in self.trial.file.tasks)
        if limits.budget is not None and not may_tell_cost:
            raise UsageError(
                "--budget cannot be kept, because this agent does not tell what a run costs. Use --runs alone, or "
                'a grader that prints {"reward": 1, "grades": {"cost_usd": 0.25}}.'
            )


def _cluster_pool() -> Callable[..., AbstractContextManager[Pool]]:
    if not find_spec("distributed"):
        raise UsageError('--cluster needs Dask, here and on each worker. Install it with `pip install ".[cluster]"`.')
    from lesson_pipeline.trial.running.cluster import cluster_pool

    return cluster_pool


def _start_without_file(request: Request, workspace: Path, settings: Settings, say: Say) -> None:
    if request.limits:
        raise UsageError(f"There is no {TRIAL_FILE} in {workspace}. Without --runs, a starting one is printed.")
    agent = usual_agent()
    if request.as_json:
        subject = read_setups(workspace, settings.inputs, agent, ("*",), None).subject
        sys.stdout.write(to_json(plan_document(subject)))
        return
    print(starting_file(agent) + _EXAMPLE_TASK, end="")
    say(
        f"There is no {TRIAL_FILE} in {workspace}. This is a starting one. Save it there, and the same command "
        "shows what would be varied. Then add your tasks, or let `lesson-pipeline tasks` find them in the history."
    )
