"""A trial's folder, and its description of what is being tried.

lesson-trial.json          what is being tried, with the lessons' texts
sessions/runs.jsonl        a session row for each run that has a score
runs/00001/                what that run's commands printed
internal/trial.jsonl       what was drawn, the attempts that got no score, and restarts
internal/conditions.json   what the runs since the last restart have in common
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.core import output
from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.places import OUTPUT_FOLDER
from lesson_pipeline.trial.ledger.conditions import Conditions
from lesson_pipeline.trial.subject import Subject

FORMAT_VERSION = 2
PATCH = "slim.patch"
_DEFAULT = Path("lesson-trial")
_OWN_NAMES = (*output.ALWAYS_WRITTEN, output.TRIAL, PATCH, "runs", "sessions", "against-*")
T = TypeVar("T")


class Description(Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    workspace: str
    """From the trial's folder."""
    question: Literal["screen", "compare", "slim"]
    against: str | None = None
    margin: float | None = None
    """As the command line gave it."""
    subject: Subject


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @classmethod
    def of(cls, out: Path | None, subject: Subject) -> "TrialFolder":
        """By default each comparison has its own, since another edit is another question."""
        return cls(realpath(out or (_DEFAULT / f"against-{subject.edit.version[:6]}" if subject.edit else _DEFAULT)))

    @property
    def rows(self) -> Path:
        return self.path / "sessions/runs.jsonl"

    @property
    def notes(self) -> Path:
        return self.path / output.INTERNAL / "trial.jsonl"

    def require_own(self, workspace: Path, is_comparison: bool) -> None:
        """One folder holds one trial: the runs of different experiments must not be analysed together."""
        problem = None
        if workspace.is_relative_to(self.path):
            problem = "holds the workspace itself"
        elif earlier := self.description():
            if (source := realpath(self.path / earlier.workspace)) != workspace and source.exists():
                problem = f"holds a trial of another workspace, {source}"
            elif (earlier.question == "compare") != is_comparison:
                problem = f"holds a trial that was run {'without' if is_comparison else 'with'} --against"
        elif (self.path / output.WEEKLY_STORE).exists() or self.path.name == OUTPUT_FOLDER:
            problem = "is for the weekly results"
        if problem:
            raise UsageError(f"The folder {self.path} {problem}. Give this trial a folder of its own with --out.")

    def description(self) -> Description | None:
        document = _read(self.path / output.TRIAL, dict[str, Any])
        if document is None:
            return None
        if document.get("format", 1) > FORMAT_VERSION:
            raise PipelineError(f"{self.path} was written by a newer release. Upgrade lesson-pipeline to read it.")
        try:
            return msgspec.convert(document if "format" in document else _from_format_1(document), Description)
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise _damaged(self.path / output.TRIAL, error) from error

    def keep_out_of_git(self) -> None:
        output.keep_out_of_git(self.path, _OWN_NAMES)

    def describe(self, description: Description) -> None:
        replace_file(self.path / output.TRIAL, msgspec.json.format(msgspec.json.encode(description)))

    def conditions(self) -> Conditions | None:
        return _read(self._conditions, Conditions)

    def set_conditions(self, conditions: Conditions) -> None:
        replace_file(self._conditions, msgspec.json.encode(conditions))

    def keep_output(self, name: str, outputs: Mapping[str, bytes]) -> Path:
        """In a new folder. That of an earlier attempt is kept beside it."""
        folder, attempt = self.path / "runs" / name, 1
        while (earlier := folder.with_name(f"{name}-attempt-{attempt}")).exists():
            attempt += 1
        if folder.exists():
            folder.rename(earlier)
        folder.mkdir(parents=True)
        for file, content in outputs.items():
            (folder / os.path.basename(file)).write_bytes(content)
        return folder

    @property
    def _conditions(self) -> Path:
        return self.path / output.INTERNAL / "conditions.json"


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """It listed only the varied lessons. Its tasks, and a comparison's version, are in its rows."""
    lessons = [
        one | {"version": version_of(one["body"]), "tokens": estimate_tokens(one["body"])}
        for one in document["lessons"]
    ]
    edit = {"title": document["comparison"]} if document.get("comparison") else None
    subject = {"lessons": lessons, "edit": edit}
    return {"workspace": document["workspace"], "question": "compare" if edit else "screen", "subject": subject}


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else None
    except msgspec.DecodeError as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> PipelineError:
    return PipelineError(f"Cannot read {path}: {error}. Restore it, or start again with another --out.")
