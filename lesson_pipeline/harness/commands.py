"""Internal. The commands of `lesson-hook` that people type: call, and print."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.harness.adoption.file_changes import make_changes
from lesson_pipeline.harness.adoption.import_preview import describe_import
from lesson_pipeline.harness.adoption.restoring import plan_restore
from lesson_pipeline.harness.adoption.rule_import import plan_import
from lesson_pipeline.harness.adoption.setup_command import set_up
from lesson_pipeline.harness.agents.all_agents import find_transcripts, read_transcript
from lesson_pipeline.harness.agents.reader import Transcript
from lesson_pipeline.harness.arguments import build_parser
from lesson_pipeline.harness.holdout.recording import read_outcome, record_outcome
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.places import (
    Workspace,
    enclosing_workspace,
    existing_folder,
    read_workspace,
    workspace_root,
)
from lesson_pipeline.harness.session_log import latest_session_id
from lesson_pipeline.harness.transcripts.ending import store_measurement
from lesson_pipeline.harness.transcripts.grading import grade
from lesson_pipeline.harness.transcripts.measuring import measure
from lesson_pipeline.harness.transcripts.replay import describe_replay, replay

_DONE, _FAILED, _WRONG_USAGE = 0, 1, 2


def run(words: list[str]) -> int:
    """Run one command and return its exit status."""
    options = build_parser().parse_args(words)
    commands = {
        "record": _record,
        "setup": _setup,
        "measure": _measure,
        "import": _import,
        "restore": _restore,
        "replay": _replay,
    }
    try:
        # The other commands change a folder's own files, so they stay where they are typed.
        is_about_logs = options.command in ("record", "measure", "replay") and not options.workspace
        root = enclosing_workspace() if is_about_logs else workspace_root(options.workspace)
        commands[options.command](options, existing_folder(root))
    except (OSError, ValueError) as error:
        warn(str(error))
        return _FAILED if isinstance(error, OSError) else _WRONG_USAGE
    return _DONE


def _record(options: Namespace, root: Path) -> None:
    is_last = options.session_id == "last"
    session_id = latest_session_id(read_workspace(root)) if is_last else options.session_id
    record_outcome(
        root,
        session_id,
        reward=options.reward,
        grades=dict(options.grade),
        category=options.category,
        model=options.model,
        harness=options.harness,
        timestamp=options.timestamp,
    )
    if is_last:
        _say([f"Recorded for session {session_id}."])


def _setup(options: Namespace, root: Path) -> None:
    lines, settings = set_up(options, root)
    if settings:
        print(settings)
    _say(lines, sys.stderr if settings else None)


def _measure(options: Namespace, root: Path) -> None:
    workspace = read_workspace(root)
    if options.grade and not workspace.grader:
        raise ValueError(f"--grade needs a grader; set hook.grader in {root / CONFIG_NAME}")
    transcripts = find_transcripts(options.paths, workspace)
    measured = [(one, found) for one in transcripts if (found := measure(read_transcript(one, workspace)))]
    if options.json:
        for _, measurement in measured:
            print(json.dumps(measurement.as_row()))
        return
    n_new = sum(store_measurement(workspace, measurement) for _, measurement in measured)
    n_unanswered = len(transcripts) - len(measured)
    _say(
        [f"Sessions: {n_new:,} stored, {len(measured) - n_new:,} unchanged, {n_unanswered:,} without a model's answer."]
    )
    if options.grade:
        _grade_the_ungraded(workspace, [transcript for transcript, _ in measured])


def _import(options: Namespace, root: Path) -> None:
    index = load_index(root, may_write=False)
    plan = plan_import(index, (options.file if options.file.exists() else root / options.file).absolute(), options.only)
    has_chosen = bool(options.only or options.all)
    lines = list(describe_import(root, plan, has_chosen=has_chosen, is_done=options.write and has_chosen))
    if options.write and has_chosen:
        make_changes(root, plan.changes)
    _say(lines)
    if options.write and not has_chosen:
        raise ValueError("--write needs a choice: name the sections with --only NAME..., or take them all with --all")


def _restore(options: Namespace, root: Path) -> None:
    plan = plan_restore(read_workspace(root))
    if not plan.changes:
        ending = "Nothing can be put back." if plan.lines else "There is nothing to restore."
    elif options.write:
        make_changes(root, plan.changes)
        ending = "Each rule that went back is no longer a lesson. `lesson-hook setup --remove` takes the hook out."
    else:
        ending = "Nothing has changed. --write puts these rules back and removes their lessons."
    _say([*plan.lines, ending])


def _replay(options: Namespace, root: Path) -> None:
    index = load_index(root, may_write=False)
    for problem in index.lesson_problems:
        warn(problem)
    shown = options.lesson and index.ids.resolve(options.lesson)
    if shown and shown not in (lesson.id for lesson in index.lessons):
        namesakes = [other for other in index.ids.namesakes(shown) if other != shown]
        hint = f"; it could be {' or '.join(namesakes)}" if namesakes else ""
        raise ValueError(f"{options.lesson} is not an active lesson in {root}{hint}")
    result = replay(index, find_transcripts(options.paths, index.workspace), options.bm25_threshold, shown)
    if not result.n_sessions:
        raise ValueError("these transcripts hold no prompt or tool call")
    _say(describe_replay(index, result, shown))


def _grade_the_ungraded(workspace: Workspace, transcripts: list[Transcript]) -> None:
    outcomes = (read_outcome(workspace, transcript.session_id) for transcript in transcripts)
    ungraded = [one for one, outcome in zip(transcripts, outcomes, strict=True) if not (outcome and outcome.is_graded)]
    failures = [failure for transcript in ungraded if (failure := grade(workspace, transcript))]
    _say([f"Graded: {len(ungraded) - len(failures):,}.", *failures])
    if failures:
        raise OSError(f"the grader failed on {len(failures):,} of {len(ungraded):,} sessions")


def _say(lines: Iterable[str], file: TextIO | None = None) -> None:
    """A leading or inner line break is the layout's. Other control characters come from users' text."""
    for line in lines:
        print("\n".join(map(escape_controls, line.split("\n"))), file=file)
