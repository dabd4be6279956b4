"""`lesson-trial.toml`: what it may say, and what to mend when it says something else."""

import difflib
import hashlib
import json
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from lesson_pipeline.catalog.documents import DocumentError, read_toml
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.clients.presets import PRESETS

TRIAL_FILE = "lesson-trial.toml"


def _require_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it holds a null character")
    return text


def _require_shell_syntax(command: str) -> str:
    if (parsed := subprocess.run(["sh", "-n", "-c", command], capture_output=True)).returncode:
        raise ValueError(f"sh cannot read it: {parsed.stderr.decode(errors='replace').strip()}")
    return command


Text = Annotated[str, AfterValidator(_require_text)]
Command = Annotated[Text, AfterValidator(_require_shell_syntax)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Task(_Table):
    id: Annotated[Text, AfterValidator(str.strip)]
    prompt: Text
    setup: Command | None = None
    check: Command | None = None
    grader: Command | None = None

    @model_validator(mode="after")
    def _is_scored_in_one_way(self) -> Self:
        if bool(self.check) == bool(self.grader):
            raise ValueError("give either a `check` or a `grader`, and not both")
        return self


class Options(_Table):
    agent: str | None = None
    args: tuple[Text, ...] = ()
    command: Command | None = None
    lessons: Annotated[tuple[Text, ...], Field(min_length=1)] = ("*",)
    timeout_seconds: Annotated[float, Field(gt=0)] = 600

    @field_validator("lessons", mode="before")
    @classmethod
    def _as_list(cls, patterns: object) -> object:
        return [patterns] if isinstance(patterns, str) else patterns

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if (self.agent is None) == (self.command is None):
            raise ValueError("give either an `agent` or a `command`, and not both")
        if self.agent is not None and self.agent not in PRESETS:
            raise ValueError(f"the agent {self.agent!r} is not one of {', '.join(PRESETS)}; any other is a `command`")
        if self.command and self.args:
            raise ValueError("`args` goes with an `agent`; write a command's arguments in the command")
        return self


class TrialFile(_Table):
    trial: Options
    tasks: list[Task]

    @field_validator("tasks")
    @classmethod
    def _have_ids_of_their_own(cls, tasks: list[Task]) -> list[Task]:
        if not tasks:
            raise ValueError("there is none; add a [[tasks]] table for each")
        if repeated := [name for name, count in Counter(task.id for task in tasks).items() if count > 1]:
            raise ValueError(f"more than one has the id {first_few(repeated)}")
        return tasks

    def texts(self) -> list[str]:
        """All that a run is told or executes."""
        of_tasks = (text for task in self.tasks for text in (task.prompt, task.setup, task.check, task.grader))
        return list(filter(None, (self.trial.command, *self.trial.args, *of_tasks)))

    def version_of(self, task: Task) -> str:
        """Differs once the task or the agent has changed: the same words put to another model are another task."""
        said = [task.model_dump(), self.trial.model_dump(include={"agent", "args", "command"})]
        return hashlib.sha256(json.dumps(said).encode()).hexdigest()[:8]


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
        raise UsageError(f"{path} needs mending:\n{problems}") from error


def starting_file(agent: str, lessons: Sequence[tuple[str, str]]) -> str:
    """`lessons` holds each id that was found, with its place."""
    template = Path(__file__).with_name("starting_file.toml.txt").read_text(encoding="utf-8")
    listed = "".join(f"    {json.dumps(lesson, ensure_ascii=False)},  # {place}\n" for lesson, place in lessons)
    return template.format(agent=agent, args=json.dumps(PRESETS[agent].USUAL_ARGS), lessons=listed)


def _explain(problem: Mapping[str, Any], document: dict[str, Any]) -> str:
    table: type[_Table]
    match problem["loc"]:
        case ("tasks", int(index), *keys):
            task = document["tasks"][index]
            name = f" ({task['id']})" if isinstance(task, dict) and "id" in task else ""
            place, table = f"task {index + 1}{name}", Task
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
        "list_type": "write [[tasks]] above each task, with two brackets",
        "model_type": "it must be a table",
    }
    return causes.get(problem["type"]) or str(problem["msg"]).removeprefix("Value error, ")
