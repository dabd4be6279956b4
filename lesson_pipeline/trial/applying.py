"""`apply` on a trial's folder: it removes a proved cut, or the lessons that the user names, and nothing else."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from lesson_pipeline.catalog.settings_file import folder_of
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.page.database import find_lesson, open_database
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.cutting import edits_without
from lesson_pipeline.trial.definition import Definition, read_definition
from lesson_pipeline.trial.design import MARGIN, Slim
from lesson_pipeline.trial.ledger.folder import Description, TrialFolder
from lesson_pipeline.trial.ledger.record import Record
from lesson_pipeline.trial.lessons.setups import SetUps, read_setups
from lesson_pipeline.trial.reading import changes_in

Say = Callable[[str], None]


def apply_cut(source: Path, out: Path, settings: Settings, spellings: Sequence[str], say: Say, *, write: bool) -> None:
    """Only the patch goes to standard output, so that it can be piped."""
    workspace, folder = folder_of(realpath(source)), TrialFolder(realpath(out))
    description = folder.description()
    if description and description.question == "compare":
        raise UsageError(
            f"{out} compares two whole set-ups, so it has no advice about single lessons. Keep your edit or revert it."
        )
    trial = read_definition(workspace, settings, folder.path, only_to_read=True) if description else None
    setups = trial.setups if trial else read_setups(workspace, settings.inputs, None, (), None)
    command = shlex.join(["lesson-pipeline", "trial", str(folder_of(source))])
    if spellings:
        lessons = _named(out, setups, spellings, say)
    elif not (trial and description and (lessons := _proved_cut(folder, description, trial))):
        say(
            "Nothing to change: no cut is proved for today's lessons. To look for one, run "
            f"`{command} --slim --runs 800`. To remove a lesson anyway, name it."
        )
        return
    edits_without(setups, lessons).finish(out, say, write=write)
    if spellings and lessons:
        say(f"This edit is not proved, so confirm it before you commit it: {command} --against HEAD --runs 400")


def _proved_cut(folder: TrialFolder, description: Description, trial: Definition) -> list[str]:
    """From the ledger, since published results may be older than the workspace."""
    record = Record(folder, trial.subject, trial.settings)
    ledger = record.ledger(changes_in(folder, record, trial))
    if ledger.proofs and ledger.changes:
        raise PipelineError(
            f"Nothing was changed, because the proof no longer holds: {first_few(ledger.changes)}. Undo that, prove a "
            "cut again with --slim --restart, or name the lessons to remove."
        )
    margin = description.margin or MARGIN
    if description.question == "screen" and ledger.proofs:  # Runs were added to the screen since, with no margin.
        margin = ledger.proofs[-1].margin
    slim = analyse(ledger, Slim(record.subject, trial.settings, margin)).slim
    return list(slim.cut) if slim and slim.is_proved else []


def _named(out: Path, setups: SetUps, spellings: Sequence[str], say: Say) -> list[str]:
    with open_database(out) as (connection, document):
        lessons = list(dict.fromkeys(find_lesson(connection, spelling) for spelling in spellings))
    tried = {one["lesson"]: one for one in document["lessons"]}
    today = {one.lesson: one for one in setups.subject.lessons}
    for lesson in lessons:
        if lesson not in today:
            say(f"{lesson}: nothing to do, because it is no longer in use under that name.")
        elif today[lesson].stays_because == "it is exempt":
            raise PipelineError(f"Nothing was changed, because {lesson} is exempt. First take it off that list.")
        elif today[lesson].version != tried[lesson]["version"]:
            raise PipelineError(f"Nothing was changed, because the text of {lesson} has changed since the trial.")
        elif tried[lesson]["verdict"] == "keep":
            say(f"Warning: {lesson} is shown to help.")
    return [lesson for lesson in lessons if lesson in today]
