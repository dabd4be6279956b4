"""`lesson-trial.toml`: what it may say, and what to mend when it says something else."""

import difflib
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from lesson_pipeline.catalog.documents import DocumentError, read_toml
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.clients.presets import PRESETS
from lesson_pipeline.trial.subject import RuleCheck

TRIAL_FILE = "lesson-trial.toml"
_VARIABLE = re.compile(r"\$[\w*]+")


def _require_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it holds a null character")
    return text


@cache
def _require_shell_syntax(command: str) -> str:
    if (parsed := subprocess.run(["sh", "-n", "-c", command], capture_output=True)).returncode:
        raise ValueError(f"sh cannot read it: {parsed.stderr.decode(errors='replace').strip()}")
    return command


Text = Annotated[str, AfterValidator(_require_text)]
Command = Annotated[Text, AfterValidator(_require_shell_syntax)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class _OfTasks(_Table):
    """What a task may say for itself, and `[trial]` for the tasks that do not."""

    setup: Command | None = None
    check: Command | None = None
    grader: Command | None = None
    protect: Texts | None = None
    base: Text | None = None

    @model_validator(mode="after")
    def _is_scored_in_one_way(self) -> Self:
        if self.check and self.grader:
            raise ValueError("give either a `check` or a `grader`, and not both")
        return self


class Task(_OfTasks):
    id: Annotated[Text, AfterValidator(str.strip)]
    prompt: Text
    solution: Text | None = None
    hidden: Texts = ()

    @model_validator(mode="after")
    def _has_a_source_for_hidden_files(self) -> Self:
        if self.hidden and not self.solution:
            raise ValueError("`hidden` files are taken from the commit in `solution`, which is missing")
        return self


class Options(_OfTasks):
    agent: str | None = None
    args: tuple[Text, ...] = ()
    command: Command | None = None
    lessons: Annotated[Texts, Field(min_length=1)] = ("*",)
    may_cut: Texts = ()
    timeout_seconds: Annotated[float, Field(gt=0)] = 600
    prepare: Command | None = None
    sandbox: bool = True
    readable: Texts = ()
    writable: Texts = ()
    wrapper: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if (self.agent is None) == (self.command is None):
            raise ValueError("give either an `agent` or a `command`, and not both")
        if self.agent is not None and self.agent not in PRESETS:
            raise ValueError(f"the agent {self.agent!r} is not one of {', '.join(PRESETS)}; any other is a `command`")
        if self.command and self.args:
            raise ValueError("`args` goes with an `agent`; write a command's arguments in the command")
        return self

    @field_validator("readable", "writable")
    @classmethod
    def _are_whole_paths(cls, entries: tuple[str, ...], field: ValidationInfo) -> tuple[str, ...]:
        for entry in entries:
            if not (entry.startswith(("/", "~")) or (field.field_name == "readable" and _VARIABLE.fullmatch(entry))):
                raise ValueError(f"{entry!r} must be a path that starts with / or ~. The copy itself needs no entry")
        return entries

    @property
    def readable_variables(self) -> list[str]:
        return [entry[1:] for entry in self.readable if _VARIABLE.fullmatch(entry)]

    @property
    def readable_paths(self) -> list[Path]:
        return [Path(os.path.expanduser(entry)) for entry in self.readable if not _VARIABLE.fullmatch(entry)]

    @property
    def writable_paths(self) -> list[Path]:
        return [Path(os.path.expanduser(entry)) for entry in self.writable]


class Rule(_Table):
    lesson: Text
    runs: Text | None = None
    never_runs: Text | None = None
    changes: Text | None = None
    never_changes: Text | None = None

    @model_validator(mode="after")
    def _has_one_check(self) -> Self:
        if len(self.model_fields_set) != 2:
            raise ValueError("give exactly one of `runs`, `never_runs`, `changes` and `never_changes`")
        return self

    def check_of(self, lesson: str) -> RuleCheck:
        ((kind, pattern),) = self.model_dump(exclude={"lesson"}, exclude_none=True).items()
        return RuleCheck(lesson, kind, pattern)  # type: ignore[arg-type]


class TrialFile(_Table):
    trial: Options
    tasks: list[Task] = []
    rules: list[Rule] = []

    @field_validator("tasks")
    @classmethod
    def _are_whole(cls, tasks: list[Task], others: ValidationInfo) -> list[Task]:
        """Each takes from `[trial]` what it lacks, but for `base`: that one stands for the working tree."""
        if repeated := [name for name, count in Counter(task.id for task in tasks).items() if count > 1]:
            raise ValueError(f"more than one has the id {first_few(repeated)}")
        if "trial" not in others.data:
            return tasks
        filled = []
        for task in tasks:
            keys = ("setup", "protect", *(() if task.check or task.grader else ("check", "grader")))
            usual = {key: getattr(others.data["trial"], key) for key in keys if getattr(task, key) is None}
            filled.append(task.model_copy(update=usual))
        if unscored := [task.id for task in filled if not (task.check or task.grader)]:
            raise ValueError(f"give either a `check` or a `grader` for {first_few(unscored)}, or one under [trial]")
        return filled

    def texts(self) -> list[str]:
        """All that a run is told or executes."""
        of_tasks = (text for task in self.tasks for text in (task.prompt, task.setup, task.check, task.grader))
        return list(filter(None, (self.trial.command, self.trial.prepare, *self.trial.args, *of_tasks)))

    def version_of(self, task: Task) -> str:
        """Differs once the task or the agent has changed. Stored runs hold it, so its form is part of their format."""
        said = {key: getattr(task, key) for key in ("id", "prompt", "setup", "check", "grader")}
        said |= task.model_dump(exclude=set(said), exclude_defaults=True)
        agent = {key: getattr(self.trial, key) for key in ("agent", "args", "command")}
        return hashlib.sha256(json.dumps([said, agent]).encode()).hexdigest()[:8]


def read_trial_file(workspace: Path) -> TrialFile | None:
    """`None` if there is none. An empty one counts as none, so that a starting file can be redirected to its place."""
    path = workspace / TRIAL_FILE
    try:
        document = read_toml(path) if path.exists() else {}
        return TrialFile.model_validate(document) if document else None
    except DocumentError as error:
        raise UsageError(f"Cannot read {path}: {error}.") from error
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem, document)}." for problem in error.errors())
        raise UsageError(f"{path} is invalid:\n{problems}") from error


def usual_agent() -> str:
    """For a starting file: the first preset that is installed."""
    installed = (name for name, preset in PRESETS.items() if shutil.which(preset.PROGRAM))
    return next(installed, "claude-code")


def starting_file(agent: str) -> str:
    """The table `[trial]`, with no task."""
    template = Path(__file__).with_name("starting_file.toml.txt").read_text(encoding="utf-8")
    return template.format(agent=agent, args=json.dumps(PRESETS[agent].USUAL_ARGS))


def _explain(problem: Mapping[str, Any], document: dict[str, Any]) -> str:
    table: type[_Table]
    match problem["loc"]:
        case ("tasks", int(index), *keys):
            task = document["tasks"][index]
            name = f" ({task['id']})" if isinstance(task, dict) and "id" in task else ""
            place, table = f"task {index + 1}{name}", Task
        case ("rules", int(index), *keys):
            place, table = f"rule {index + 1}", Rule
        case ("trial", *keys):
            place, table = "[trial]", Options
        case keys:
            place, table = "the top level", TrialFile
    if not keys:
        return f"{place}: {_cause(problem)}"
    if problem["type"] != "extra_forbidden":
        return f"`{keys[0]}` in {place}: {_cause(problem)}"
    near = difflib.get_close_matches(keys[0], table.model_fields, n=1)
    advice = f"you may mean `{near[0]}`" if near else f"choose from {', '.join(table.model_fields)}"
    return f"`{keys[0]}` in {place} is not a known key; {advice}"


def _cause(problem: Mapping[str, Any]) -> str:
    causes = {
        "missing": "it is missing",
        "too_short": "it is empty",
        "tuple_type": 'it must be a list, such as ["one", "two"]',
        "list_type": f"write [[{problem['loc'][0]}]] above each one, with two brackets",
        "model_type": "it must be a table",
    }
    return causes.get(problem["type"]) or str(problem["msg"]).removeprefix("Value error, ")
