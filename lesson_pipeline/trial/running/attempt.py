"""One run: a fresh copy, the task's `setup`, the agent, and then its `check` or `grader`."""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import NEUTRAL, GitError, git
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.places import OFF_VARIABLE, TRIAL_COPY_VARIABLE
from lesson_pipeline.harness.transcripts.grading import parse_scores
from lesson_pipeline.trial.clients.headless import Ending, Headless, Launch, last_line
from lesson_pipeline.trial.file_sets import Files
from lesson_pipeline.trial.running.copies import Template, commit
from lesson_pipeline.trial.running.scratch import LimitError, NoScoreError, Scratch, scratch_folder
from lesson_pipeline.trial.tasks.trial_file import Options, Task

AGENT_OUTPUT = "agent.out"
_MAX_DIFF_BYTES = 1 << 20
_NOT_FOUND = 127
_MISSING_PROGRAM = re.compile(r": ([^:/]+): (?:command )?not found$")
_NOT_INHERITED = {"OLDPWD", "CLAUDE_PROJECT_DIR", OFF_VARIABLE}


@dataclass
class Result:
    """`reward` is `None` for a run with no score. `cause` then says why, as it does for one that met a limit."""

    started: datetime
    seconds: float = 0.0
    reward: float | None = None
    grades: Row = field(default_factory=dict)
    model: str | None = None
    cause: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Runner:
    """What all the runs of a trial share."""

    options: Options
    agent: Headless
    hook: str | None
    """The program that delivers lesson files, if there are any."""
    template: Template
    copy_name: str
    variables: dict[str, str]
    scale: tuple[float, float]
    stopping: Event

    def run(self, task: Task, files: Files, output: Path) -> Result:
        result, began = Result(datetime.now(UTC)), time.monotonic()
        try:
            with self._prepared(task, files, output) as copy:
                ending = copy.run_agent(self.agent)
                result.grades, result.model, result.warning = dict(ending.amounts), ending.model, ending.warning
                if ending.outage:
                    raise NoScoreError(f"the agent did not finish: {ending.outage}")
                copy.keep_changes()
                if ending.limit:
                    result.reward, result.cause = self.scale[0], f"the agent {ending.limit}"
                elif task.grader:
                    result.reward, grades = self._grade(copy, task.grader, ending.answer)
                    result.grades = grades | result.grades
                else:
                    result.reward, result.cause = self._check(copy, str(task.check), ending.answer)
        except NoScoreError as error:
            result.cause = str(error)
        result.seconds = time.monotonic() - began
        return result

    def rehearse(self, task: Task, files: Files, output: Path) -> bool:
        """Whether the check passes with no agent. A grader is not tried, since it may cost money."""
        with self._prepared(task, files, output) as copy, suppress(LimitError):
            status = copy.shell(task.check, "check") if task.check else None
            if status == _NOT_FOUND and (missing := _MISSING_PROGRAM.search(copy.last_words("check"))):
                raise NoScoreError(f"its `check` needs the program {missing[1]}, which is not on PATH")
            return status == 0
        return False

    @contextmanager
    def _prepared(self, task: Task, files: Files, output: Path) -> Iterator["_Copy"]:
        with scratch_folder(self.stopping) as scratch:
            path = scratch.path / "work" / self.copy_name
            path.parent.mkdir()
            self.template.copy_to(path, files)
            try:
                launch = self.agent.launch(path, scratch.home, task.prompt, self.options.args, self.hook)
            except ValueError as error:
                raise UsageError(f"The settings of {self.options.agent} cannot be used: {error}.") from error
            first_commit = commit(path)
            environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
            environment |= {"PWD": str(path), **self.variables, TRIAL_COPY_VARIABLE: str(path)}
            copy = _Copy(scratch, path, first_commit, environment, launch, output, self.options.timeout_seconds)
            if task.setup:
                copy.require_success(task.setup, "setup")
            yield copy

    def _check(self, copy: "_Copy", check: str, answer: str) -> tuple[float, str | None]:
        """A check that never ends is a failure, since the agent's work may be what makes it hang."""
        try:
            return self.scale[0] if copy.shell(check, "check", answer) else self.scale[1], None
        except LimitError as error:
            return self.scale[0], f"the check {error}"

    def _grade(self, copy: "_Copy", grader: str, answer: str) -> tuple[float, Row]:
        copy.require_success(grader, "grader", answer)
        try:
            reward, grades = parse_scores(_text_of(copy.output / "grader.out"))
        except ValueError as error:
            raise NoScoreError(f"`grader` gave no score: {error}") from error
        if not isinstance(reward, int | float) or not self.scale[0] <= reward <= self.scale[1]:
            low, high = self.scale
            raise NoScoreError(f"`grader` must print a reward from {low:g} to {high:g}, and printed {reward!r:.40}")
        return float(reward), {name: value for name, value in grades.items() if math.isfinite(value)}


@dataclass(frozen=True)
class _Copy:
    scratch: Scratch
    path: Path
    first_commit: str
    environment: dict[str, str]
    launch: Launch
    output: Path
    seconds: float

    def run_agent(self, agent: Headless) -> Ending:
        status, limit = None, None
        try:
            status = self._run(self.launch.words, "agent", self.launch.given, self.launch.variables)
        except LimitError as error:
            limit = str(error)
        ending = agent.read_ending(status, _text_of(self.output / AGENT_OUTPUT), _text_of(self.output / "agent.err"))
        return ending._replace(limit=limit or ending.limit)

    def shell(self, command: str, step: str, given: str = "") -> int:
        """A check that asks a model of its own must not be given the lessons by a hook."""
        return self._run(["sh", "-c", command], step, given, {OFF_VARIABLE: "1"})

    def require_success(self, command: str, step: str, given: str = "") -> None:
        try:
            if status := self.shell(command, step, given):
                raise NoScoreError(f"`{step}` exited with status {status}: {self.last_words(step)}")
        except LimitError as error:
            raise NoScoreError(f"`{step}` {error}") from error

    def last_words(self, step: str) -> str:
        return last_line(_text_of(self.output / f"{step}.err"), _text_of(self.output / f"{step}.out"))

    def keep_changes(self) -> None:
        """Through an index of its own, since the check may look at what the agent has staged."""
        variables = NEUTRAL | {"GIT_INDEX_FILE": str(self.scratch.path / "index"), "GIT_DIR": ".git"}
        with suppress(GitError, OSError):  # The agent may have done anything to the repository.
            os.link(self.path / ".git/index", self.scratch.path / "index")
            git(self.path, "add", "--all", "--intent-to-add", variables=variables)
            if changes := git(self.path, "diff", "--no-ext-diff", self.first_commit, variables=variables):
                (self.output / "changes.diff").write_bytes(changes[:_MAX_DIFF_BYTES])

    def _run(self, words: Sequence[str], step: str, given: str, variables: dict[str, str]) -> int:
        output, errors = self.output / f"{step}.out", self.output / f"{step}.err"
        environment = self.environment | variables
        return self.scratch.run(
            words, self.path, environment, given=given, output=output, errors=errors, seconds=self.seconds
        )


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
