"""A run's copy of the workspace: its working tree as it was when the trial began, with one commit that says nothing.

What is the same in every run is copied once, to a template with its git objects packed. The template holds no lesson
and no link, so neither a copy's files nor its repository can hold a trace of what was withheld.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.catalog.instructions import AGENTS_FILE, CLAUDE_FILES
from lesson_pipeline.catalog.settings_file import locate
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.git import NEUTRAL, git
from lesson_pipeline.core.output import TRIAL
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.places import OWN_FOLDER
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.file_sets import Files, is_among, read_files, working_tree, write_files
from lesson_pipeline.trial.lessons.finding import Lesson
from lesson_pipeline.trial.tasks.trial_file import TRIAL_FILE
from lesson_pipeline.weekly.store.folder import LOO_RESULTS

_SHORTEST_TRACE = 30
_PROSE = (".md", ".txt", "rules")
_GIT_SETTINGS = {
    "user.name": "Developer",
    "user.email": "developer@example.com",
    "gc.auto": "0",
    # A copied file keeps its size and time, so with these git need not read every file again for each run.
    "core.checkStat": "minimal",
    "core.trustctime": "false",
}


@dataclass(frozen=True)
class Template:
    folder: Path
    links: Files

    def copy_to(self, copy: Path, files: Files) -> None:
        # Many times quicker than `shutil`, and parallel runs do not wait for each other.
        if (copied := subprocess.run(["cp", "-Rp", self.folder, copy], capture_output=True)).returncode:
            cause = copied.stderr.decode(errors="replace").partition("\n")[0]
            raise PipelineError(f"Cannot copy the workspace: {cause}. Make room, or set TMPDIR to another folder.")
        write_files(copy, self.links | files)


def commit(copy: Path) -> str:
    """Commit all that is in the copy, and return the commit's id."""
    git(copy, "add", "--all", "--force", variables=NEUTRAL)
    tree = git(copy, "write-tree", variables=NEUTRAL).decode().strip()
    made = git(copy, "commit-tree", "-m", "Initial commit", tree, variables=NEUTRAL).decode().strip()
    git(copy, "update-ref", "HEAD", made, variables=NEUTRAL)
    return made


def make_template(workspace: Path, names: Collection[Path], folder: Path) -> Template:
    _require_neutral_place(workspace, folder)
    links = {name for name in names if (workspace / name).is_symlink()}
    for parent in {name.parent for name in names if name not in links} | {Path()}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name in set(names) - links:
        shutil.copy2(workspace / name, folder / name)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main", variables=NEUTRAL)
    for setting, value in _GIT_SETTINGS.items():
        git(folder, "config", setting, value, variables=NEUTRAL)
    for words in (("add", "--all", "--force"), ("write-tree",), ("repack", "-a", "-d", "-q", "--window=0")):
        git(folder, *words, variables=NEUTRAL)
    return Template(folder, read_files(workspace, links))


def shared_files(workspace: Path, inputs: Inputs, out: Path, of_lessons: Collection[Path]) -> list[Path]:
    """What every run gets: not the trial file, nor any logs or results, which quote lessons and show their coins."""
    names = list(working_tree(workspace))
    logs = (inputs.outcomes_dir, inputs.dropout_dir, inputs.injections_dir, inputs.pair_log, OWN_FOLDER)
    places = [out, *(realpath(locate(workspace, setting)) for setting in logs)]
    left_out = {place.relative_to(workspace) for place in places if workspace in place.parents}
    left_out |= {name for name in names if name.name == TRIAL_FILE}
    left_out |= {name.parent for name in names if name.name in (TRIAL, LOO_RESULTS)} - {Path()}
    return [name for name in names if name not in of_lessons and not is_among(name, left_out)]


def traces(workspace: Path, names: Iterable[Path], lessons: Iterable[Lesson]) -> Iterator[tuple[str, Path]]:
    """The lessons whose text, below any heading, is also in one of these documents."""
    texts = {lesson.id: " ".join(re.sub(r"\A#.*", "", lesson.file.body).split()) for lesson in lessons}
    texts = {lesson: text for lesson, text in texts.items() if len(text) >= _SHORTEST_TRACE}
    for name in names:
        if any(part in name.name for part in _PROSE) and not (workspace / name).is_symlink():
            document = " ".join((workspace / name).read_text(encoding="utf-8", errors="replace").split())
            yield from ((lesson, name) for lesson, text in texts.items() if text in document)


def _require_neutral_place(workspace: Path, folder: Path) -> None:
    """The clients also load instruction files from the folders above their own."""
    if folder.is_relative_to(workspace):
        raise UsageError(f"The temporary folder {folder.parents[1]} is in the workspace. Set TMPDIR to one outside it.")
    for path in (parent / name for parent in folder.parents for name in (*CLAUDE_FILES, AGENTS_FILE)):
        if os.path.exists(path):
            raise UsageError(f"Every run would load {path}, above the temporary folder. Set TMPDIR to another folder.")
