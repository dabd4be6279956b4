"""A trial as the workspace defines it today: its file, its lessons and its code, read once and put together."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.catalog.settings_file import EXTRA_FOLDERS_VARIABLE
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import read_catalog
from lesson_pipeline.trial.clients.presets import client_for
from lesson_pipeline.trial.ledger.conditions import Conditions, scripts_named_in
from lesson_pipeline.trial.ledger.entries import Draw
from lesson_pipeline.trial.ledger.folder import TrialFolder
from lesson_pipeline.trial.lessons.setups import SetUps, read_setups
from lesson_pipeline.trial.running.orders import Order, Project, TaskFiles
from lesson_pipeline.trial.subject import RuleCheck, Subject, TriedTask
from lesson_pipeline.trial.tasks.code import Code, contents_of
from lesson_pipeline.trial.tasks.commits import commit_named
from lesson_pipeline.trial.tasks.original import places_of_original
from lesson_pipeline.trial.trial_file import Options, Task, TrialFile, read_trial_file


@dataclass(frozen=True)
class Definition:
    workspace: Path
    settings: Settings
    file: TrialFile
    """With each commit named by its whole id, since a branch moves."""
    setups: SetUps
    out: Path
    tried: Subject | None = None
    """What the trial's folder says was tried so far."""

    @cached_property
    def code(self) -> Code:
        return Code(self.workspace, self.setups.places, self.settings.inputs, self.out, self.file.trial.base)

    @cached_property
    def subject(self) -> Subject:
        rules = [self._located(rule.check_of(one)) for rule in self.file.rules for one in self._named(rule.lesson)]
        may_cut = [lesson for pattern in self.file.trial.may_cut for lesson in self._named(pattern)]
        tasks = tuple(map(self._tried, self.file.tasks))
        return replace(self.setups.subject, tasks=tasks, rules=tuple(rules), may_cut=tuple(may_cut))

    @property
    def unmatched(self) -> list[str]:
        """What `[[rules]]` and `may_cut` name that is no lesson."""
        named = (*(rule.lesson for rule in self.file.rules), *self.file.trial.may_cut)
        return [pattern for pattern in dict.fromkeys(named) if not self._named(pattern)]

    @cached_property
    def conditions(self) -> Conditions:
        code = None if all(task.base for task in self.file.tasks) else contents_of(self.code.usual)
        return Conditions.of(self.file.trial, self.project.client_settings, code, scripts_named_in(self.file))

    @cached_property
    def project(self) -> Project:
        options, edit = self.file.trial, self.setups.subject.edit
        lesson_files = {*self.setups.files(()), *(self.setups.files([COMPARISON]) if edit else ())}
        depth = max((name.parts.count("..") for name in lesson_files), default=0)
        spans = [span for one in (*self.setups.subject.lessons, *(edit.earlier if edit else ())) for span in one.spans]
        spans += filter(None, (rule.runs or rule.never_runs for rule in self.file.rules))
        return Project(
            options=options,
            folder=Path(*self.workspace.parts[1:][-depth - 1 :] or ["project"]),
            places=self.setups.places,
            lesson_files=tuple(sorted(lesson_files)),
            hidden=(*places_of_original(self.workspace), self.out, TrialFolder.of(None, Subject()).path),
            client_settings=client_for(options.agent, options.command).project_settings(self.workspace),
            lesson_folders=tuple(self._further_lesson_folders()),
            needs_hook=self.setups.needs_hook,
            spans=tuple(dict.fromkeys(spans)),
            scale=self.settings.metric(REWARD).scale,
        )

    def order_with_all_lessons(self, task: Task) -> Order:
        return Order(self.project, task, self.task_files[task.id], self.setups.files(()))

    def order_for(self, draw: Draw) -> Order:
        """A proof tries the files as `apply` would leave them."""
        withheld = [lesson for lesson, is_kept in draw.coins.items() if not is_kept]
        lessons = self.setups.files(withheld, as_applied=draw.stage != "screen")
        return Order(self.project, self._tasks[draw.task], self.task_files[draw.task], lessons)

    @cached_property
    def task_files(self) -> dict[str, TaskFiles]:
        return {task.id: self.code.files_for(task) for task in self.file.tasks}

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return {task.id: task for task in self.file.tasks}

    def _located(self, check: RuleCheck) -> RuleCheck:
        if check.kind not in ("changes", "never_changes"):
            return check
        path = check.pattern.strip("/")
        try:
            git(self.workspace, "check-ignore", "--", path, f"{path}/")
        except GitError:  # It exits with 1 if it ignores neither.
            return check
        return replace(check, is_git_ignored=True)

    def _tried(self, task: Task) -> TriedTask:
        gone = self._named_paths - _with_folders(self.code.tree_for(task)) if task.base and self._named_paths else ()
        lacks = {
            lesson.lesson: paths
            for lesson in self.setups.subject.lessons
            if (paths := tuple(path for path in lesson.paths if os.path.normpath(path) in gone))
        }
        return TriedTask(id=task.id, prompt=task.prompt, version=self.file.version_of(task), lacks=lacks)

    @cached_property
    def _named_paths(self) -> set[str]:
        """Those that the lessons name, and that today's code has."""
        named = {os.path.normpath(path) for lesson in self.setups.subject.lessons for path in lesson.paths}
        return named & _with_folders(self.code.names)

    def _named(self, pattern: str) -> list[str]:
        """Also among the lessons that an edit or a cut has removed, since their checks show whether they are missed."""
        edit = self.setups.subject.edit or (self.tried and self.tried.edit)
        earlier = (*(edit.earlier if edit else ()), *(self.tried.lessons if self.tried else ()))
        return self.setups.resolve(pattern) or [one.lesson for one in earlier if fnmatchcase(one.lesson, pattern)]

    def _further_lesson_folders(self) -> Iterator[str]:
        """As a copy must name them: those outside the workspace by their whole path, and the others by their own."""
        named = os.environ.get(EXTRA_FOLDERS_VARIABLE, "").split(":")
        for name, path in read_catalog(self.workspace, self.settings.inputs).places.items():
            if not realpath(path).is_relative_to(self.workspace):
                yield str(realpath(path))
            elif name in named:
                yield str(realpath(path).relative_to(self.workspace))
            elif Path(name).expanduser().is_absolute():
                raise UsageError(
                    f"The settings name the lesson folder {name} by its whole path, so a run would read the original "
                    "and not its own copy. Give the path from the workspace."
                )


def read_definition(
    workspace: Path,
    settings: Settings,
    out: Path | None,
    against: str | None = None,
    *,
    restart: bool = False,
    only_to_read: bool = False,
) -> Definition | None:
    """None if the workspace has no trial file. `only_to_read` runs nothing, so no lesson need be left to vary."""
    if not (file := read_trial_file(workspace)):
        return None
    options = file.trial
    stored = None if restart or (against and not out) else TrialFolder.of(out, Subject()).description()
    tried = stored.subject if stored else None
    # A lesson that has runs or a check stays one lesson, however the file around it has changed.
    known = [*(one.lesson for one in (tried.lessons if tried else ())), *(rule.lesson for rule in file.rules)]
    read = partial(read_setups, workspace, settings.inputs, options.agent, args=options.args, known=known)
    try:
        setups = read(options.lessons, against)
    except UsageError:
        if not only_to_read:
            raise
        setups = read((), None)
    folder = TrialFolder.of(out, setups.subject)
    return Definition(workspace, settings, _with_whole_ids(file, workspace), setups, folder.path, tried)


def _with_whole_ids(file: TrialFile, workspace: Path) -> TrialFile:
    def ids(table: Task | Options, place: str) -> dict[str, str]:
        named = {key: getattr(table, key, None) for key in ("base", "solution")}
        return {key: commit_named(workspace, name, f"`{key}` of {place}") for key, name in named.items() if name}

    tasks = [task.model_copy(update=ids(task, f"the task {task.id}")) for task in file.tasks]
    return file.model_copy(update={"trial": file.trial.model_copy(update=ids(file.trial, "[trial]")), "tasks": tasks})


def _with_folders(names: Iterable[Path]) -> set[str]:
    return {str(place) for name in names for place in (name, *name.parents)}
