"""Internal. `lesson-hook setup`: what it does for each choice of options, and what it says."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.instructions import SUBFOLDER_NOTICE
from lesson_pipeline.harness.adoption import git_ignore
from lesson_pipeline.harness.adoption.command_line import HOW_TO_INSTALL, PROGRAM
from lesson_pipeline.harness.adoption.file_changes import FileChange, make_changes
from lesson_pipeline.harness.adoption.installation import (
    Installation,
    SetupRequest,
    agents_left,
    has_plugin,
    plan_installation,
    plan_removal,
    printed_settings,
)
from lesson_pipeline.harness.adoption.setup_findings import (
    describe_findings,
    describe_other_hooks,
    hook_for_every_project,
)
from lesson_pipeline.harness.agents import CLAUDE_CODE, NAMES
from lesson_pipeline.harness.agents.all_agents import AGENTS
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.index_cache import load_index


class SetupOutput(NamedTuple):
    lines: list[str]
    settings: str | None = None
    """What a preview prints alone on standard output, so that it can be piped."""


def set_up(options: Namespace, root: Path) -> SetupOutput:
    index = load_index(root, may_write=False)
    named = next((name for name in NAMES if vars(options).get(name.replace("-", "_"))), None)
    request = SetupRequest(
        agent=AGENTS[named or CLAUDE_CODE],
        program=sys.argv[0],
        is_for_team=options.team,
        settings=options.settings and options.settings.absolute(),
        root_was_given=bool(options.workspace),
        plan=options.plan,
    )
    if options.remove:
        is_narrowed = named or options.team or options.settings
        return SetupOutput(list(_remove(index, request if is_narrowed else None, write=options.write)))
    return _install(index, request, write=options.write)


def _install(index: Index, request: SetupRequest, *, write: bool) -> SetupOutput:
    root, agent = index.workspace.root, request.agent
    plan = plan_installation(index.workspace, request)
    if write:
        make_changes(root, plan.changes)
    findings = [*describe_findings(index, agent.NAME), *describe_other_hooks(root, agent, plan.place)]
    if write:
        is_changed = any(change.path != root / ".gitignore" for change in plan.changes)
        unchanged = f"{plan.place} already runs the hook; nothing changed."
        done = f"Added the hook to {plan.place}." if is_changed else unchanged
        for_team = _for_a_team(index, agent, plan) if plan.command.is_for_team else ()
        return SetupOutput([done, *plan.notes, *filter(None, [agent.AFTER_SETUP]), *for_team, *findings])
    if has_plugin(agent):
        return SetupOutput(
            [*_listed(root, plan.changes, is_done=False), *findings, "Nothing has changed. --write does it."]
        )
    ending = f"Add the settings above to {plan.place}, or run again with --write."
    return SetupOutput([*findings, ending], printed_settings(agent, plan.command))


def _for_a_team(index: Index, agent: Agent, plan: Installation) -> Iterator[str]:
    root = index.workspace.root
    place = os.path.relpath(plan.place, root)
    yield from _listed(root, plan.changes, is_done=True)
    yield f"Commit the lessons, and the changes that git does not ignore. Teammates need {PROGRAM} on their PATH."
    if agent.NAME == CLAUDE_CODE:
        yield "Each runs `lesson-hook setup --write` once, so that the hook also runs when they start in a subfolder."
    if not shutil.which(PROGRAM):
        yield f"{PROGRAM} is not on your own PATH. {HOW_TO_INSTALL}."
    lessons = [os.path.relpath(lesson.path, root) for lesson in index.lessons[:1]]
    notice = [SUBFOLDER_NOTICE] if (root / SUBFOLDER_NOTICE).exists() else []
    needed = [place, *notice, index.workspace.policy_manifest, *lessons, *filter(None, [plan.command.plan])]
    if ignored := git_ignore.ignored_among(root, needed):
        yield f"Warning: git ignores {', '.join(ignored)}, which teammates need. Change .gitignore."


def _remove(index: Index, request: SetupRequest | None, *, write: bool) -> Iterator[str]:
    root = index.workspace.root
    changes = plan_removal(index.workspace, request)
    left = [agent.TITLE for agent in agents_left(index.workspace, changes)]
    if write:
        make_changes(root, changes)
    yield from _listed(root, changes, is_done=write)
    if not changes:
        yield "There is nothing to remove."
    elif write:
        yield "The logs and the lessons are kept."
    else:
        yield "Nothing has changed. --write does this, and keeps the logs and the lessons."
    if left:
        yield f"The hook stays set up for {', '.join(left)}. `lesson-hook setup --remove` alone takes out all of it."
    if n_always := sum(lesson.always for lesson in index.lessons):
        yield (
            f"Warning: always-on lessons ({n_always:,} here) reach no session without the hook. "
            "`lesson-hook restore` puts imported ones back in their files."
        )
    if not request and (path := hook_for_every_project()):
        yield f"{path} runs the hook in every project. To take it out there too, add: --settings {path}"


def _listed(root: Path, changes: list[FileChange], *, is_done: bool) -> Iterator[str]:
    wrote, removed = ("Changed", "Removed") if is_done else ("Would write", "Would remove")
    for change in changes:
        yield f"{removed if change.content is None else wrote} {os.path.relpath(change.path, root)}"
