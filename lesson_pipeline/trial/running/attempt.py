"""One run: a fresh copy, the task's `setup`, the agent, and then its `check` or `grader`."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

from lesson_pipeline.core.paths import printable
from lesson_pipeline.harness.transcripts.grading import parse_scores
from lesson_pipeline.trial.clients.headless import Ending, Launch, reads_as_usage_limit
from lesson_pipeline.trial.clients.presets import client_for
from lesson_pipeline.trial.ledger.entries import Footprint, Loss
from lesson_pipeline.trial.ledger.rows import spans_in
from lesson_pipeline.trial.running.copies import CommandError, Copy, Work, capped
from lesson_pipeline.trial.running.enclosure import enclosed, has_fixed_path
from lesson_pipeline.trial.running.orders import Order, Outcome, Pool, Project
from lesson_pipeline.trial.running.probe import probe
from lesson_pipeline.trial.running.protection import Protection
from lesson_pipeline.trial.running.scratch import Scratch, SupervisorError, scratch_folder
from lesson_pipeline.trial.running.templates import Template, Templates, WriteCode, prepare

AGENT_OUTPUT = "agent.out"
_MOST_PATHS, _MOST_COMMANDS, _COMMAND_LENGTH, _ANSWER_LENGTH, _LAST_BYTES = 1000, 1000, 2000, 200, 20_000


class Machine:
    """Does the runs of one trial on this machine. Threads may share it."""

    def __init__(self, project: Project, scratch: Scratch, write_code: WriteCode, is_stopping: Callable[[], bool]):
        self.warnings = probe(project, scratch)
        self._scratch, self._is_stopping = scratch, is_stopping
        self._templates = Templates(project, scratch, write_code, is_stopping)

    def attempt(self, order: Order) -> Outcome:
        """Raises `StoppedError` once the trial is ending."""
        outcome, began = Outcome(warnings=list(self.warnings)), time.monotonic()
        prompt, copy = order.task.prompt if order.instead_of_agent is None else None, None
        try:
            with ExitStack() as stack:
                with self._templates.using(order.files.code, outcome.outputs) as template:
                    began = time.monotonic()
                    enclosure = enclosed(order.project, self._scratch, template.copy_to, prompt, self._is_stopping)
                    copy = Copy(stack.enter_context(enclosure), order.project.options.timeout_seconds, outcome.outputs)
                protection = _set_up(copy, order, template)
                _do_and_score(copy, order, protection, outcome)
        except (CommandError, SupervisorError) as error:
            outcome.loss, outcome.cause = "command", str(error)
        if copy and (outcome.loss or outcome.reward == order.project.scale[0]):
            printed = b"\n".join(text[-_LAST_BYTES:] for name, text in outcome.outputs.items() if ".diff" not in name)
            outcome.warnings += filter(None, [copy.run.explain_failure(printed.decode(errors="replace"))])
        outcome.seconds = time.monotonic() - began
        return outcome


@contextmanager
def local_pool(project: Project, write_code: WriteCode, jobs: int) -> Iterator[Pool]:
    """On Ctrl-C or an error, each job ends its run's processes before this returns."""
    stopping = Event()
    with scratch_folder() as scratch, ThreadPoolExecutor(jobs) as executor:
        try:
            yield Pool(executor, Machine(project, scratch, write_code, stopping.is_set).attempt, jobs)
        finally:
            stopping.set()
            executor.shutdown(cancel_futures=True)


def _set_up(copy: Copy, order: Order, template: Template) -> Protection:
    """Leave a clean tree with one commit, exactly this run's lessons, and no trace of what came before."""
    project, setup, excluded = order.project, order.task.setup, template.excluded
    # Elsewhere a prepared virtual environment would import the template's code, and not the copy's.
    must_prepare = project.options.prepare and not has_fixed_path(project.options)
    is_reworked, to_change = setup or must_prepare or order.files.too_early, set(order.files.to_change)
    copy.put(order.lessons)
    copy.add(order.lessons)
    copy.commit()
    kept = copy.keep_repository("before") if is_reworked else None
    if must_prepare:
        excluded = prepare(copy, project)
    if setup:
        copy.require_success("setup", setup)
        to_change.update(copy.edited())
    if kept:
        copy.return_to(kept, excluded)
        present = {*template.tracked, *copy.listed("--others", "--exclude-standard")}
        strays = [name for name in present if project.places.holds_instructions(name)]
        copy.put(order.lessons, [*strays, *project.lesson_files, *order.files.too_early])
        copy.add([*template.tracked, *order.lessons])
        copy.commit()
        copy.forget_earlier_files()
    copy.remember()
    return Protection(order.task, to_change)


def _do_and_score(copy: Copy, order: Order, protection: Protection, outcome: Outcome) -> None:
    worst, ending = order.project.scale[0], Ending()
    try:
        if copy.run.launch:
            ending = _run_agent(copy, copy.run.launch, order.project, outcome)
        elif order.instead_of_agent:
            copy.put(*order.instead_of_agent)
        if outcome.loss:
            return
        work = copy.work()
        _note_work(work, ending, order.project, outcome)
        if ending.failure:
            outcome.reward, outcome.cause = worst, f"the agent {ending.failure}"
            return
        protection = replace(protection, diff=work.diff)
        altered = list(filter(protection.restores, work.altered))
        added = list(filter(protection.removes, (*work.added, *work.added_ignored)))
        outcome.put_back = _as_stored([*altered, *added])
        copy.put_back(altered, added)
        copy.put(order.files.hidden)
    except SupervisorError as error:
        outcome.loss, outcome.cause = "crash", f"the agent could not run, or broke its copy: {error}"
        return
    if order.task.check:
        _check(copy, order.task.check, ending.answer, order.project.scale, outcome)
    elif copy.run.launch:  # A rehearsal does not try a grader, which may cost money.
        _grade(copy, str(order.task.grader), ending.answer, order.project.scale, outcome)
    if outcome.reward == worst and not work.diff and reads_as_usage_limit(ending.answer):
        outcome.reward, outcome.loss, outcome.cause = None, "limit", ending.answer.strip()


def _run_agent(copy: Copy, launch: Launch, project: Project, outcome: Outcome) -> Ending:
    done = copy.execute("agent", launch.words, launch.given, launch.variables)
    ending = client_for(project.options.agent, project.options.command).read_ending(done.status, *done.texts)
    outcome.grades, outcome.model = dict(ending.amounts), ending.model
    outcome.answer = ending.answer.strip()[:_ANSWER_LENGTH]
    outcome.warnings += filter(None, [ending.warning])
    losses: dict[Loss, str | None] = {"limit": ending.usage_limit, "outage": ending.outage, "crash": ending.crash}
    outcome.loss, outcome.cause = next(((kind, cause) for kind, cause in losses.items() if cause), (None, None))
    return ending._replace(failure=done.limit or ending.failure)


def _note_work(work: Work, ending: Ending, project: Project, outcome: Outcome) -> None:
    if work.diff:
        outcome.outputs["changes.diff"] = capped(work.diff)
    lines = work.diff.decode(errors="replace").split("\n")
    added_lines = (line[1:] for line in lines if line.startswith("+") and not line.startswith("+++ "))
    said = "\n".join([*(ending.commands or ()), *added_lines, ending.answer])
    commands = ending.commands and [one[:_COMMAND_LENGTH] for one in dict.fromkeys(ending.commands)][:_MOST_COMMANDS]
    outcome.footprint = Footprint(
        changed=_as_stored([*work.added, *work.altered]),
        commands=None if commands is None else tuple(commands),
        spans=tuple(spans_in(said, project.spans)),
    )


def _as_stored(names: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted(printable(str(name)) for name in names))[:_MOST_PATHS]


def _check(copy: Copy, check: str, answer: str, scale: tuple[float, float], outcome: Outcome) -> None:
    """A check that never ends is a failure, since the agent's work may be what makes it hang."""
    done = copy.shell("check", check, answer)
    outcome.reward, outcome.check, outcome.check_status = scale[done.status == 0], str(done), done.status
    outcome.cause = done.limit and f"the check {done.limit}"


def _grade(copy: Copy, grader: str, answer: str, scale: tuple[float, float], outcome: Outcome) -> None:
    done = copy.require_success("grader", grader, answer)
    try:
        reward, grades = parse_scores(done.texts[0])
    except ValueError as error:
        raise CommandError(f"`grader` gave no score: {error}") from error
    reward = scale[reward] if isinstance(reward, bool) else reward
    if not isinstance(reward, int | float) or not scale[0] <= reward <= scale[1]:
        raise CommandError(f"`grader` must print a reward from {scale[0]:g} to {scale[1]:g}, not {reward!r:.40}")
    outcome.reward, outcome.check = float(reward), str(done)
    outcome.grades = {name: value for name, value in grades.items() if math.isfinite(value)} | outcome.grades
