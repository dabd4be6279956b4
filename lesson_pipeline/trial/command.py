"""`lesson-pipeline trial` up to its analysis: read the trial file, show the plan, and do the runs."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event

from lesson_pipeline.catalog.settings_file import EXTRA_FOLDERS_VARIABLE
from lesson_pipeline.core.errors import InterruptedRunError, UsageError
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, escape_controls, first_few
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import read_catalog
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.trial.clients.presets import PRESETS, ShellCommand
from lesson_pipeline.trial.file_sets import files_at
from lesson_pipeline.trial.lessons.finding import Lesson, find_lessons
from lesson_pipeline.trial.lessons.setups import Arms, Comparison, comparison, screening
from lesson_pipeline.trial.plan import describe_earlier_runs, describe_plan, places_of
from lesson_pipeline.trial.record import Record, default_folder, describe_trial, require_own_folder
from lesson_pipeline.trial.running.attempt import Runner
from lesson_pipeline.trial.running.copies import make_template, shared_files, traces
from lesson_pipeline.trial.running.loop import Limits, Running, rehearse
from lesson_pipeline.trial.running.scratch import scratch_folder
from lesson_pipeline.trial.schedule import runs_that_count, task_names
from lesson_pipeline.trial.tasks.trial_file import TRIAL_FILE, TrialFile, read_trial_file, starting_file
from lesson_pipeline.weekly.store.folder import OutputFolder

Say = Callable[[str], None]
_LOCAL_HOOK_FILES = (".claude/settings.local.json", ".codex/hooks.json", "gptme.local.toml", ".gptme/plugins")


class InterruptedTrialError(InterruptedRunError):
    def __str__(self) -> str:
        return "The trial and its agents have stopped. The finished runs are kept; the same command continues it."


def conduct_trial(
    source: Path, out: Path | None, against: str | None, limits: Limits | None, seed: int | None, say: Say
) -> Path | None:
    """Without `limits`, only show the plan. Returns the trial's folder, if it has runs to analyse."""
    workspace = realpath(source)
    if not workspace.is_dir():
        raise UsageError(f"The source {source} is not a folder. Give the project that holds your lessons.")
    settings = load_settings(workspace, None)
    lessons = find_lessons(workspace, settings.inputs)
    if not (file := read_trial_file(workspace)):
        if limits:
            raise UsageError(f"There is no {TRIAL_FILE} in {workspace}. Without --runs, a starting one is printed.")
        _print_starting_file(workspace, lessons, say)
        return None
    arms: Arms
    if against is None:
        arms = screening(workspace, lessons, file.trial.lessons)
    else:
        arms = comparison(workspace, lessons, file.trial.lessons, against, settings.inputs)
        if not arms.differences:
            say(f"Nothing to compare, and nothing was run: the lessons to vary are the same today as in {against}.")
            return None
    trial = _Trial(workspace, settings, file, lessons, arms, OutputFolder(realpath(out or default_folder(arms))), say)
    trial.show_plan()
    if not limits:
        say("Nothing was run. --runs N starts the agent; --runs 0 only tries each task's setup and check.")
        return None
    try:
        with trial.folder.locked(settings.schedule.lock_wait_seconds, say):
            return trial.folder.path if trial.run(limits, seed) else None
    except KeyboardInterrupt:
        raise InterruptedTrialError from None


@dataclass(frozen=True)
class _Trial:
    workspace: Path
    settings: Settings
    file: TrialFile
    lessons: list[Lesson]
    arms: Arms
    folder: OutputFolder
    say: Say

    def show_plan(self) -> None:
        require_own_folder(self.folder, self.workspace, self.arms)
        self._require_usable_agent()
        plan = describe_plan(self.workspace, self.file, self.arms, self.lessons)
        earlier = describe_earlier_runs(self.file, self.arms, Record(self.folder).runs)
        for line in (*plan, f"The trial's folder is {self.folder.path}.", *earlier):
            print(escape_controls(line))
        if any(f"{self.workspace}/" in text for text in self.file.texts()):
            self.say(
                f"Warning: {TRIAL_FILE} names a path in {self.workspace}. That is the original, with every lesson, "
                "and not a run's copy. Give paths from the workspace."
            )
        varied = [lesson for lesson in self.lessons if lesson.is_varied_by(self.file.trial.lessons)]
        for lesson, name in traces(self.workspace, self._shared_files, varied):
            self.say(f"Warning: The text of {lesson} is also in {name}, where a run without it can still read it.")

    def run(self, limits: Limits, seed: int | None) -> bool:
        """Whether the trial now has any runs."""
        self._require_means(limits)
        describe_trial(self.folder, self.workspace, self.arms, self.lessons)
        record, stopping = Record(self.folder), Event()
        names, tried = task_names(self.file, record.runs), {row["task"] for row in record.runs}
        new = [task for task in self.file.tasks if names[task.id] not in tried or not limits.runs]
        if limits.runs and len(runs_that_count(record.runs, self.arms.coins)) >= limits.runs:
            self.say("No more runs were asked for. A larger --runs continues the trial.")
            if new:
                self.say(f"Warning: The results say nothing of {first_few([task.id for task in new])} as they are now.")
            return True
        with scratch_folder(stopping) as scratch:
            runner = self._runner(scratch.path, stopping)
            for task in rehearse(runner, new, self.arms, record, limits.jobs):
                self.say(f"Warning: The check of {task} passes before the agent has run, so doing nothing passes it.")
            if not limits.runs:
                self.say(f"Tried the setup and check of {counted(len(new), 'task')}. No agent was started.")
                return False
            Running(runner, self.file, self.arms, record, limits, self.say).finish(seed)
        return bool(runs_that_count(record.runs, self.arms.coins))

    def _runner(self, scratch: Path, stopping: Event) -> Runner:
        options = self.file.trial
        return Runner(
            options=options,
            agent=PRESETS[options.agent] if options.agent else ShellCommand(str(options.command)),
            hook=str(Path(sysconfig.get_path("scripts"), "lesson-hook")) if self.arms.needs_hook else None,
            template=make_template(self.workspace, self._shared_files, scratch / "template"),
            copy_name=self.workspace.name or "project",
            variables={EXTRA_FOLDERS_VARIABLE: ":".join(self._further_lesson_folders())},
            scale=self.settings.metric(REWARD).scale,
            stopping=stopping,
        )

    @cached_property
    def _shared_files(self) -> list[Path]:
        of_lessons = self.arms.today.keys() | (self.arms.other.keys() if isinstance(self.arms, Comparison) else ())
        names = shared_files(self.workspace, self.settings.inputs, self.folder.path, of_lessons)
        if self.file.trial.command:  # A preset registers the hook itself. A command has it as it does live.
            hook_files = files_at(self.workspace, (self.workspace / name for name in _LOCAL_HOOK_FILES))
            names += hook_files - set(names) - of_lessons
        return names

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

    def _require_usable_agent(self) -> None:
        options = self.file.trial
        if options.agent and (problem := PRESETS[options.agent].objection(options.args, self.arms.needs_hook)):
            raise UsageError(f"{self.workspace / TRIAL_FILE} needs mending: {problem}")

    def _require_means(self, limits: Limits) -> None:
        """Of running the agent, and of keeping to the budget."""
        preset = PRESETS.get(self.file.trial.agent or "")
        if preset and limits.runs and not shutil.which(preset.PROGRAM):
            raise UsageError(f"The agent {self.file.trial.agent} needs the program `{preset.PROGRAM}` on PATH.")
        may_tell_cost = (preset and preset.TELLS_COST) or any(task.grader for task in self.file.tasks)
        if limits.budget is not None and not may_tell_cost:
            raise UsageError(
                "--budget cannot be kept, because this agent does not tell what a run costs. Use --runs alone, or "
                'a grader that prints {"reward": 1, "grades": {"cost_usd": 0.25}}.'
            )


def _print_starting_file(workspace: Path, lessons: Sequence[Lesson], say: Say) -> None:
    agent = next((name for name, preset in PRESETS.items() if shutil.which(preset.PROGRAM)), next(iter(PRESETS)))
    found = [(one.id, escape_controls(places_of(one, workspace))) for one in lessons if not one.stays_because]
    print(starting_file(agent, found), end="")
    say(
        f"There is no {TRIAL_FILE} in {workspace}. This is a starting one, with the "
        f"{counted(len(found), 'lesson')} found. Save it there, and add your tasks."
    )
