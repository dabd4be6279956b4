"""Reading a trial's folder: analyse the runs that count, and publish the result."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from lesson_pipeline.catalog.patch import as_patch
from lesson_pipeline.core import output
from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.result import Result
from lesson_pipeline.trial.cutting import edits_without
from lesson_pipeline.trial.definition import Definition, read_definition
from lesson_pipeline.trial.design import MARGIN, Compare, Design, Screen, Slim
from lesson_pipeline.trial.ledger.entries import Ledger
from lesson_pipeline.trial.ledger.folder import PATCH, Description, TrialFolder
from lesson_pipeline.trial.ledger.record import Record
from lesson_pipeline.trial.report.publishing import About, publish
from lesson_pipeline.trial.subject import Subject


class Reading(NamedTuple):
    result: Result
    subject: Subject
    about: About
    document: dict[str, Any]
    """As in `results.json`."""


def design_of(description: Description, subject: Subject, settings: Settings) -> Design:
    if description.question == "screen":
        return Screen(subject, settings)
    return (Slim if description.question == "slim" else Compare)(subject, settings, description.margin or MARGIN)


def changes_in(folder: TrialFolder, record: Record, trial: Definition | None) -> list[str]:
    """What has changed since the runs were made, as far as both then and now are known."""
    earlier = folder.conditions()
    return list(trial.conditions.changes_since(earlier)) if trial and earlier and record.has_runs else []


def read_again(source: Path, out: Path, settings: Settings, say: Callable[[str], None]) -> Reading:
    """For the lessons as they were tried, and for the tasks and the checks of rules as they are today."""
    folder, workspace = TrialFolder(realpath(out)), realpath(source)
    with output.locked(folder.path, settings.schedule.lock_wait_seconds, say):
        description = folder.description()
        assert description
        folder.require_own(workspace, description.question == "compare")
        trial, subject = (
            read_definition(workspace, settings, folder.path, only_to_read=True),
            description.subject,
        )
        if trial:
            subject = replace(
                subject, tasks=trial.subject.tasks, rules=trial.subject.rules, may_cut=trial.subject.may_cut
            )
        record = Record(folder, subject, settings)
        ledger = record.ledger(changes_in(folder, record, trial))
        return publish_ledger(
            source, folder, description, ledger, design_of(description, record.subject, settings), trial
        )


def publish_ledger(
    source: Path,
    folder: TrialFolder,
    description: Description,
    ledger: Ledger,
    design: Design,
    trial: Definition | None,
) -> Reading:
    result, patch, notes = analyse(ledger, design), folder.path / PATCH, []
    is_today = trial is not None and trial.subject.version == design.subject.version
    if not (result.slim and result.slim.is_proved):
        patch.unlink(missing_ok=True)
    elif trial and is_today:
        try:
            replace_file(patch, as_patch(list(edits_without(trial.setups, result.slim.cut).files.values())))
        except PipelineError as error:
            notes.append(f"There is no patch. {error}")
    out = _short(folder.path)
    about = About(
        source=realpath(source),
        out=folder.path,
        command=("lesson-pipeline", "trial", _short(realpath(source)), *_options(description, out)),
        apply=("lesson-pipeline", "apply", _short(realpath(source)), "--out", out),
        patch=patch if patch.exists() else None,
        notes=tuple(notes),
    )
    folder.keep_out_of_git()
    return Reading(result, design.subject, about, publish(result, design.subject, ledger, design.settings, about))


def publish_logged(
    source: Path, out: Path, ledger: Ledger, subject: Subject, settings: Settings, notes: Sequence[str]
) -> Reading:
    """A trial that another program has run."""
    result, apply = (
        analyse(ledger, Screen(subject, settings)),
        ("lesson-pipeline", "apply", str(source), "--out", _short(out)),
    )
    about = About(source=realpath(source), out=out, command=None, apply=apply, notes=tuple(notes))
    output.keep_out_of_git(out, output.ALWAYS_WRITTEN)
    return Reading(result, subject, about, publish(result, subject, ledger, settings, about))


def _options(description: Description, out: str) -> Sequence[str]:
    words = ["--against", description.against or "REF"] if description.question == "compare" else []
    words += ["--margin", f"{description.margin:g}"] if description.margin else []
    is_default = realpath(Path(out)) == TrialFolder.of(None, description.subject).path
    return words if is_default else [*words, "--out", out]


def _short(path: Path) -> str:
    """As the user would type it here."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
