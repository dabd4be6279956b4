"""Internal. The commands of `lesson-hook` that people type: call, and print."""

import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.harness.adoption import installation
from lesson_pipeline.harness.adoption.file_changes import make_changes
from lesson_pipeline.harness.adoption.findings import describe_findings, describe_other_hooks
from lesson_pipeline.harness.adoption.import_preview import describe_import
from lesson_pipeline.harness.adoption.restoring import plan_restore
from lesson_pipeline.harness.adoption.rule_import import plan_import
from lesson_pipeline.harness.arguments import build_parser
from lesson_pipeline.harness.holdout.recording import read_outcome, record_outcome
from lesson_pipeline.harness.holdout.session_log import latest_session_id
from lesson_pipeline.harness.matching.index import CLAUDE_CODE, GPTME, Index
from lesson_pipeline.harness.matching.index_cache import discard_cache, load_index
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.places import Workspace, claude_code_home, existing_folder, read_workspace, workspace_root
from lesson_pipeline.harness.transcripts.amounts import measure
from lesson_pipeline.harness.transcripts.ending import store_measurement
from lesson_pipeline.harness.transcripts.grading import grade
from lesson_pipeline.harness.transcripts.reader import Transcript
from lesson_pipeline.harness.transcripts.replay import describe_replay, replay
from lesson_pipeline.harness.transcripts.session_files import find_transcripts, read_transcript
from lesson_pipeline.wording import inert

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
        commands[options.command](options, existing_folder(workspace_root(options.workspace)))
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
    index = load_index(root, may_write=False)
    settings = (options.settings or root / installation.DEFAULT_SETTINGS).absolute()
    is_for_every_project = settings == claude_code_home() / "settings.json" and not options.workspace
    command = installation.Command(
        program=os.path.abspath(sys.argv[0]),  # A client's shell may not have this environment on its PATH.
        root=None if is_for_every_project else root,
        root_was_given=bool(options.workspace),
        plan=options.plan,
    )
    if options.write:
        discard_cache(root)
    if options.gptme:
        _set_up_gptme(index, command, write=options.write)
    else:
        _set_up_claude_code(index, command, settings, write=options.write)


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
    lines = list(describe_import(root, plan, has_chosen=bool(options.only), is_done=options.write))
    if options.write:
        make_changes(root, plan.changes)
    _say(lines)


def _restore(options: Namespace, root: Path) -> None:
    plan = plan_restore(read_workspace(root))
    if not plan.changes:
        ending = "There is nothing to restore."
    elif options.write:
        make_changes(root, plan.changes)
        ending = "The rules are back, and their lessons are removed. `lesson-hook setup --remove` takes the hook out."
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


def _set_up_claude_code(index: Index, command: installation.Command, settings: Path, *, write: bool) -> None:
    if write:
        is_changed = installation.merge_settings(settings, command)
        done = f"Added the hook to {settings}." if is_changed else f"{settings} already runs the hook; nothing changed."
        _say([done])
        _ignore_in_git(index.workspace, [installation.DEFAULT_SETTINGS])
    findings = [*describe_findings(index, CLAUDE_CODE), *describe_other_hooks(index.workspace.root, settings)]
    if write:
        _say(findings)
    else:
        print(json.dumps(installation.hook_settings(shlex.join(command.words())), indent=2))
        _say([*findings, f"Add the settings above to {settings}, or run again with --write."], sys.stderr)


def _set_up_gptme(index: Index, command: installation.Command, *, write: bool) -> None:
    files = installation.gptme_files(index.workspace, command)
    if write:
        for path, text in files.items():
            replace_file(path, text.encode())
        _say([f"Added the plugin {index.workspace.root / installation.GPTME_PLUGIN}."])
        _ignore_in_git(index.workspace, [installation.GPTME_LOCAL_CONFIG, installation.GPTME_PLUGIN])
    else:
        _say(["--write would write:", *(f"  {path}" for path in files)])
    _say(describe_findings(index, GPTME))


def _ignore_in_git(workspace: Workspace, local_files: list[str]) -> None:
    if ignored := installation.ignore_in_git(workspace, local_files):
        _say([f"Added to .gitignore: {', '.join(ignored)}."])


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
        print("\n".join(map(inert, line.split("\n"))), file=file)
