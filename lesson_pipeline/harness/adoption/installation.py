"""Internal. What `setup` changes: registering the hook with an agent, for one person or a team, and taking it out."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

from lesson_pipeline.catalog.instructions import SUBFOLDER_NOTICE
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.harness.adoption import git_ignore, hooks_file, plugin_config
from lesson_pipeline.harness.adoption.command_line import (
    PROGRAM,
    Command,
    from_workspace,
    is_ours,
    is_teams,
    lasting_program,
)
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.adoption.plugin_config import PLUGIN
from lesson_pipeline.harness.adoption.rule_import import lesson_folder
from lesson_pipeline.harness.agents.all_agents import AGENTS
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.places import CLAUDE_TEAM_SETTINGS, Workspace, claude_code_home


class SetupRequest(NamedTuple):
    """What the user has asked `setup` for."""

    agent: Agent
    program: str
    """The `lesson-hook` that is running."""
    is_for_team: bool
    settings: Path | None
    root_was_given: bool
    plan: str | None


class Installation(NamedTuple):
    place: Path
    """The settings file or the plugin that runs the hook."""
    command: Command
    changes: list[FileChange]
    notes: list[str]
    """What else the changes do, once they are made."""


def plan_installation(workspace: Workspace, request: SetupRequest) -> Installation:
    """A project that has a team's hook gets no different one, which would run beside it. Raises `ValueError`."""
    agent, root = request.agent, workspace.root
    shared, local = _settings_of(workspace, agent)
    is_for_team = request.is_for_team or (not request.settings and _has_teams_hook(agent, shared))
    plan = request.plan or (plugin_config.plan_in_plugin(root) if has_plugin(agent) else None)
    command, notes = _command(root, request._replace(plan=plan), is_for_team), []
    if has_plugin(agent):
        place, changes = root / PLUGIN, list(plugin_config.with_plugin(root, shared, local, command))
    else:
        place = request.settings or (shared if is_for_team else local)
        if place == shared == local and not is_for_team and git_ignore.is_tracked(root, agent.TEAM_SETTINGS):
            raise ValueError(f"{place} is in git, so it must not hold this machine's paths; use --team")
        is_moving = is_for_team and place != local
        moved = next(filter(is_ours, hooks_file.registered_commands(local)), None) if is_moving else None
        if is_moving and place == shared:
            changes = [*hooks_file.with_teams_hook(shared, local, command, agent.EVENTS, moved), _notice(workspace)]
        else:
            changes = [hooks_file.with_hook(place, command, agent.EVENTS, moved)]
            changes += [hooks_file.without_hook(local)] if moved else []
        if moved and not _has_teams_hook(agent, place) and command.mend(moved) != shlex.join(command.words()):
            notes.append(f"Everyone now runs it with your options: {command.mend(moved)}")
    teams = [os.path.relpath(place, root)] if is_for_team else []
    own = [name for name in _local_names(agent) if name not in teams]
    ignore, added = git_ignore.edit_ignored(root, [*git_ignore.state_folders(workspace), *own], teams)
    notes += [f"Added to .gitignore: {', '.join(added)}."] if added else []
    return Installation(place, command, [change for change in (*changes, ignore) if change.is_needed], notes)


def has_plugin(agent: Agent) -> bool:
    return not agent.EVENTS


def printed_settings(agent: Agent, command: Command) -> str:
    return json.dumps(hooks_file.hook_settings(command, agent.EVENTS), indent=2)


def plan_removal(workspace: Workspace, request: SetupRequest | None) -> list[FileChange]:
    """Without a request, for every agent. Logs stay, and so do their lines in `.gitignore` if any clone has some."""
    if not request:
        changes = [change for agent in AGENTS.values() for change in _removals(workspace, agent)]
    elif request.settings == workspace.root / CLAUDE_TEAM_SETTINGS:
        changes = list(_removals(workspace, request.agent, only_teams=True))
    elif request.settings:
        changes = [hooks_file.without_hook(request.settings)]
    else:
        changes = list(_removals(workspace, request.agent, only_teams=request.is_for_team))
    changes = [change for change in changes if change.is_needed]
    local = [name for agent in AGENTS.values() for name in _local_names(agent)]
    removed = {change.path for change in changes if change.content is None}
    # A local file that still holds settings of the user's own may hold keys, so it stays out of git.
    needless = [name for name in local if _is_left_empty(workspace.root / name, removed)]
    state = git_ignore.state_folders(workspace)
    may_have_logs = any((workspace.root / name).exists() for name in state) or git_ignore.is_committed(workspace.root)
    if not may_have_logs and not agents_left(workspace, changes):
        needless += state
    ignore, _ = git_ignore.edit_ignored(workspace.root, [], needless)
    return [*changes, ignore] if ignore.is_needed else changes


def agents_left(workspace: Workspace, changes: list[FileChange]) -> list[Agent]:
    """Those that would still run the hook after these changes."""
    return [
        agent
        for agent in AGENTS.values()
        if any(change.is_needed and change not in changes for change in _removals(workspace, agent))
    ]


def _notice(workspace: Workspace) -> FileChange:
    """For a teammate who starts Claude Code in a subfolder, and has not run `setup`."""
    template = Template((Path(__file__).parent / "templates/subfolder_notice.md.txt").read_text(encoding="utf-8"))
    text = template.substitute(lessons=os.path.relpath(lesson_folder(workspace), workspace.root))
    path = workspace.root / SUBFOLDER_NOTICE
    return FileChange(path, (SavedText.read(path) if path.exists() else SavedText()).edited(text).as_bytes())


def _settings_of(workspace: Workspace, agent: Agent) -> tuple[Path, Path]:
    """The file that a team shares, and one person's."""
    if has_plugin(agent):
        shared = workspace.locate(workspace.gptme_config)
        return shared, shared.with_name(agent.LOCAL_SETTINGS)
    return workspace.root / agent.TEAM_SETTINGS, workspace.root / agent.LOCAL_SETTINGS


def _local_names(agent: Agent) -> list[str]:
    return [agent.LOCAL_SETTINGS, PLUGIN] if has_plugin(agent) else [agent.LOCAL_SETTINGS]


def _has_teams_hook(agent: Agent, shared: Path) -> bool:
    if has_plugin(agent):
        return plugin_config.lists_plugin(shared)
    return any(map(is_teams, hooks_file.registered_commands(shared)))


def _command(root: Path, request: SetupRequest, is_for_team: bool) -> Command:
    plan, options = request.plan, request.agent.MATCH_OPTIONS
    if not is_for_team:
        is_for_every_project = request.settings == claude_code_home() / "settings.json" and not request.root_was_given
        pinned = None if is_for_every_project else root
        return Command(lasting_program(request.program), pinned, request.root_was_given, plan, options)
    if plan and os.path.isabs(plan):
        plan = from_workspace(root, Path(plan))
    return Command(PROGRAM, root, False, plan, options)


def _removals(workspace: Workspace, agent: Agent, *, only_teams: bool = False) -> Iterator[FileChange]:
    shared, local = _settings_of(workspace, agent)
    if not has_plugin(agent):
        if shared != local:
            yield FileChange(workspace.root / SUBFOLDER_NOTICE, None)
        keeps_own = only_teams and not _has_teams_hook(agent, local)
        yield from map(hooks_file.without_hook, dict.fromkeys([shared] if keeps_own else [shared, local]))
    else:
        yield from plugin_config.without_plugin(shared, local)
        yield from (FileChange(path, None) for path in (workspace.root / PLUGIN).rglob("__pycache__/*.pyc"))
        yield from (FileChange(workspace.root / name, None) for name in plugin_config.plugin_files([]))


def _is_left_empty(path: Path, removed: set[Path]) -> bool:
    return all(file in removed for file in (path, *path.rglob("*")) if file.is_file())
