"""`lesson-pipeline tasks`: find tasks in the history, prove each as a trial would, and print or save them."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, escape_controls
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.trial.definition import Definition
from lesson_pipeline.trial.ledger.folder import TrialFolder
from lesson_pipeline.trial.lessons.setups import read_setups
from lesson_pipeline.trial.running.attempt import local_pool
from lesson_pipeline.trial.running.orders import Order
from lesson_pipeline.trial.running.rehearsal import Rehearsed, rehearse
from lesson_pipeline.trial.tasks import account, history
from lesson_pipeline.trial.tasks.account import ENOUGH_TASKS, Search
from lesson_pipeline.trial.tasks.candidates import Candidate, Dropped, Reason, Sieve
from lesson_pipeline.trial.tasks.messages import People
from lesson_pipeline.trial.tasks.proving import prove
from lesson_pipeline.trial.tasks.saving import REVIEW, Destination
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Command, Task, TrialFile

Say = Callable[[str], None]
_TRIES_TO_A_FIRST_SIGN = 5


@dataclass(frozen=True)
class MiningRequest:
    """What the command line asks for."""

    source: Path
    test: str
    prepare: str | None = None
    last: int = 150
    jobs: int = 1
    write: bool = False


class InterruptedSearchError(InterruptedRunError):
    def __str__(self) -> str:
        return "Not every commit was tried. The same command tries those that are not yet tasks in the file."


def mine_tasks(request: MiningRequest, say: Say) -> None:
    """Raises `PipelineError` if the history has no task at all."""
    workspace = realpath(request.source)
    if not workspace.is_dir():
        raise UsageError(f"The source {request.source} is not a folder. Give a project that is kept in git.")
    _require_commands({"--test": request.test, "--prepare": request.prepare})
    commits, destination = history.recent_commits(workspace, request.last), Destination.of(workspace)
    if request.write:
        destination.require_writable()
    search, is_interrupted = Search(len(commits)), False
    try:
        _search(request, destination, commits, search, say)
    except KeyboardInterrupt:
        is_interrupted = True
    finally:  # What took long to prove is not lost to Ctrl-C or a full disk.
        for line in (*account.describe_dropped(search), *account.describe_common_failure(search)):
            say(line)
        if search.kept:
            _deliver(request, destination, search.kept, say)
    if is_interrupted:
        raise InterruptedSearchError
    n_tasks = len(destination.file.tasks) + len(search.kept)
    if n_tasks < ENOUGH_TASKS and (search.kept or not account.common_failure(search)):
        say(f"A trial should have {ENOUGH_TASKS} tasks or more, and this makes {n_tasks}. To get more:")
        for way in account.ways_to_more(search, request.last, is_shallow=history.is_shallow(workspace)):
            say(f"  {way}")
    if not search.kept:
        if not any(one.reason in account.ALREADY_TASKS for one in search.dropped):
            raise PipelineError(f"No task was found in {counted(len(commits), 'commit')}, and nothing was written.")
        say("No new task was found, and nothing was written.")


def _search(
    request: MiningRequest, destination: Destination, commits: Sequence[history.Commit], search: Search, say: Say
) -> None:
    trial = _trial_for(destination, request.prepare)
    people = People.of(history.contributors(trial.workspace), (commit.message for commit in commits))
    sieve, known = Sieve(trial.workspace, trial.setups.places, request.test, people), destination.known_commits()
    say(f"Reading the last {counted(len(commits), 'commit')}, without merges.")
    earlier = map(sieve.examine, history.commits_named(trial.workspace, known))
    seen = {one.fingerprint for one in earlier if isinstance(one, Candidate)}
    candidates = []
    for commit in commits:
        found = Dropped(commit, Reason.ADDED_BEFORE) if commit.id in known else sieve.examine(commit)
        if isinstance(found, Dropped):
            search.dropped.append(found)
        elif found.fingerprint in seen:
            search.dropped.append(Dropped(commit, Reason.REPEATED))
        else:
            candidates.append(found)
    if not candidates:
        return
    say(f"Trying {counted(len(candidates), 'commit')} with changes to both code and tests. No agent is started.")
    with local_pool(trial.project, trial.code.write, request.jobs) as pool:
        lessons = trial.setups.files(())

        def order_for(task: Task) -> Order:
            return Order(trial.project, task, trial.code.files_for(task), lessons)

        def try_tasks(tasks: Sequence[Task]) -> Iterator[Rehearsed]:
            with_defaults = TrialFile(trial=trial.file.trial, tasks=list(tasks)).tasks
            return rehearse(pool, with_defaults, order_for, trial.code.solution_of)

        results = prove(candidates, try_tasks, partial(sieve.with_repair, commits=commits), pool.jobs)
        for place, result in enumerate(results, 1):
            if isinstance(result, Dropped):
                search.dropped.append(result)
            elif result.fingerprint in seen:
                search.dropped.append(result := Dropped(result.commit, Reason.REPEATED))
            else:
                seen.add(result.fingerprint)
                search.kept.append(result)
            say(escape_controls(f"[{place}/{len(candidates)}] {account.progress_line(result)}"))
            if place == _TRIES_TO_A_FIRST_SIGN < len(candidates) and not seen:
                for line in account.describe_early_failure(search):
                    say(line)


def _trial_for(destination: Destination, prepare: str | None) -> Definition:
    """The trial that the tasks will be a part of. It need have no task yet, and no lesson."""
    workspace, options = destination.path.parent, destination.file.trial
    options = options.model_copy(update={"prepare": prepare or options.prepare})
    settings = load_settings(workspace, None)
    setups = read_setups(workspace, settings.inputs, options.agent, (), None, args=options.args)
    return Definition(workspace, settings, TrialFile(trial=options), setups, TrialFolder.of(None, setups.subject).path)


def _deliver(request: MiningRequest, destination: Destination, found: Sequence[Candidate], say: Say) -> None:
    if not request.write:
        _print(request, destination, found, say)
        say(f"With --write they are added to {TRIAL_FILE}.")
        return
    try:
        destination = Destination.of(destination.path.parent)  # The user may have edited the file meanwhile.
        known = destination.known_commits()
        if found := [one for one in found if known.isdisjoint((one.commit.id, one.task.solution))]:
            destination.add(found, request.prepare)
    except (UsageError, OSError):
        _print(request, destination, found, say)
        say("They could not be written, so they are printed.")
        raise
    say(f"Added {_tally(found)} to {destination.path}.")
    if found and (earlier := destination.file.trial.prepare) and request.prepare not in (None, earlier):
        say(f"Warning: `prepare` is now that of --prepare, for the earlier tasks too. It was: {earlier}")
    say(f"Read the prompts. Then `lesson-pipeline trial {shlex.quote(str(request.source))}` shows the plan.")


def _print(request: MiningRequest, destination: Destination, found: Sequence[Candidate], say: Say) -> None:
    sys.stdout.write(destination.printable(found, request.prepare, sys.stdout.encoding or "utf-8"))
    say(f"Found {_tally(found)}.")
    if not destination.is_new and request.prepare not in (None, destination.file.trial.prepare):
        say("They need the command of --prepare as `prepare` under [trial].")


def _tally(found: Sequence[Candidate]) -> str:
    n_marked = sum(bool(one.doubts) for one in found)
    return counted(len(found), "task") + f" ({n_marked:,} marked {REVIEW}, to reword or delete)" * bool(n_marked)


def _require_commands(commands: dict[str, str | None]) -> None:
    for option, command in commands.items():
        try:
            TypeAdapter(Command | None).validate_python(command)
        except ValidationError as error:
            raise UsageError(
                f"{option} is invalid: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
            ) from error
