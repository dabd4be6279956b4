"""What a trial keeps in its output folder, so that it can be continued and analysed.

lesson-trial.json     what is being tried, with the lessons' texts
sessions/runs.jsonl   a session row for each run that has a score
runs/00001/           what that run's commands printed
internal/trial.jsonl  the runs that were drawn, and the attempts that got no score
"""

import os
from pathlib import Path

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.paths import realpath, shown
from lesson_pipeline.harness.log_files import Row, open_log, read_rows
from lesson_pipeline.harness.places import OUTPUT_FOLDER
from lesson_pipeline.trial.lessons.finding import Lesson
from lesson_pipeline.trial.lessons.setups import Arms, Comparison
from lesson_pipeline.weekly.ingest.tried_lessons import Tried, TriedLesson, read_tried
from lesson_pipeline.weekly.store.folder import OutputFolder

DEFAULT_FOLDER = Path("lesson-trial")
_AGAINST = "against-"


def default_folder(arms: Arms) -> Path:
    """Each comparison has its own, since another edit is another question."""
    return DEFAULT_FOLDER / f"{_AGAINST}{arms.coins[0].version[:6]}" if isinstance(arms, Comparison) else DEFAULT_FOLDER


class Record:
    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder
        self._runs, self._notes = folder.trial_rows / "runs.jsonl", folder.internal / "trial.jsonl"
        self.runs = [row for row in read_rows(self._runs) if isinstance(row.get("run"), int)]
        self.notes = read_rows(self._notes)

    def add_run(self, row: Row) -> None:
        _append(self._runs, row)
        self.runs.append(row)

    def add_note(self, row: Row) -> None:
        _append(self._notes, row)
        self.notes.append(row)

    def output_of(self, name: str) -> Path:
        """A new folder for a run's output. That of an earlier attempt is kept beside it."""
        folder, attempt = self.folder.path / "runs" / name, 1
        while (earlier := folder.with_name(f"{name}-attempt-{attempt}")).exists():
            attempt += 1
        if folder.exists():
            folder.rename(earlier)
        folder.mkdir(parents=True)
        return folder


def require_own_folder(folder: OutputFolder, workspace: Path, arms: Arms) -> None:
    """One folder holds one trial: the runs of different experiments must not be analysed together."""
    problem = None
    if workspace.is_relative_to(folder.path):
        problem = "holds the workspace itself"
    elif not folder.is_trial:
        problem = "is for the weekly results" if folder.store.exists() or folder.path.name == OUTPUT_FOLDER else None
    else:
        earlier = read_tried(folder.trial)
        if (source := realpath(folder.path / earlier.workspace)) != workspace and source.exists():
            problem = f"holds a trial of another workspace, {source}"
        elif bool(earlier.comparison) != isinstance(arms, Comparison):
            problem = f"holds a trial that was run {'with' if earlier.comparison else 'without'} --against"
    if problem:
        raise UsageError(f"The folder {folder.path} {problem}. Give this trial a folder of its own with --out.")


def describe_trial(folder: OutputFolder, workspace: Path, arms: Arms, lessons: list[Lesson]) -> None:
    """Write what the analysis needs beside the rows. That includes lessons that it varied earlier, if they exist."""
    place = os.path.relpath(workspace, folder.path)
    if isinstance(arms, Comparison):
        tried = Tried(place, comparison=arms.title)
    else:
        ids = {lesson.id for lesson in arms.varied}
        ids |= {lesson.lesson for lesson in read_tried(folder.trial).lessons} if folder.is_trial else set()
        files = [lesson.file for lesson in lessons if lesson.id in ids]
        tried = Tried(place, [TriedLesson.of(file, shown(file.path, workspace)) for file in files])
    if all(name == folder.internal.name or name.startswith(_AGAINST) for name in os.listdir(folder.path)):
        replace_file(folder.path / ".gitignore", b"*\n")
    replace_file(folder.trial, tried.as_json())


def _append(path: Path, row: Row) -> None:
    with open_log(path) as log:
        log.append(row)
