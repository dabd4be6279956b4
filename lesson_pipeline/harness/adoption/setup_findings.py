"""Internal. What `setup` tells of a workspace: its lessons, those that cannot fire, and what is still missing."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.harness.adoption.command_line import is_ours, is_teams, pinned_workspace
from lesson_pipeline.harness.adoption.hooks_file import registered_commands
from lesson_pipeline.harness.agents import CLAUDE_CODE, GPTME
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.holdout.delivery import self_loaded_warning
from lesson_pipeline.harness.matching.index import Index, IndexedLesson
from lesson_pipeline.harness.places import claude_code_home
from lesson_pipeline.harness.session_log import session_category

_GPTME_CONTRIB_HOOK = "match-lessons.py"
_MAX_NAMED = 10
_REASON_BY_STATUS = {
    "shadowed": "an earlier folder has a file of the same name",
    "manual": "only the user may call it (disable-model-invocation)",
    "template": "the file's name marks it as a template",
}


def describe_findings(index: Index, harness: str) -> Iterator[str]:
    n_always = sum(lesson.always for lesson in index.lessons)
    n_exempt = sum(index.policy.class_of(lesson.id) == "exempt" for lesson in index.lessons)
    yield f"Active lessons: {len(index.lessons):,} ({n_always:,} always on, {n_exempt:,} exempt)."
    if not index.lessons:
        yield "Write a lesson below lessons/, or start from your rules with `lesson-hook import CLAUDE.md`."
    reasons = {lesson.id: _why_silent(lesson, harness) for lesson in index.lessons}
    reasons |= {lesson: _REASON_BY_STATUS.get(status) for lesson, status in index.inactive.items()}
    for reason in filter(None, dict.fromkeys(reasons.values())):
        lessons = [lesson for lesson, own in reasons.items() if own == reason]
        yield f"Can never fire, because {reason}: {first_few(lessons, _MAX_NAMED)}."
    yield from (f"{self_loaded_warning(index, lesson, harness)}." for lesson in index.self_loaded[harness])
    yield from (f"Problem: {problem}." for problem in index.lesson_problems)
    if index.obstacle:
        yield f"Nothing is withheld until this is mended: {index.obstacle}."
    if index.lessons and not n_exempt:
        yield f"Any lesson may be withheld. List safety rules under `exempt` in {index.workspace.policy_manifest}."
    if index.workspace.grader:
        yield f"Grader: {index.workspace.grader}"
    else:
        yield f"No grader: sessions get amounts such as tokens, but no reward. Set hook.grader in {CONFIG_NAME}."


def describe_other_hooks(root: Path, agent: Agent, settings: Path) -> Iterator[str]:
    """Registered hooks that would deliver what is withheld here, log to another workspace, or run twice."""
    if agent.NAME != CLAUDE_CODE:
        return
    usual = (root / agent.LOCAL_SETTINGS, root / agent.TEAM_SETTINGS, claude_code_home() / "settings.json")
    if any(map(is_teams, registered_commands(settings))) and (everywhere := hook_for_every_project()):
        yield f"The hook in {everywhere} runs here too. Run `lesson-hook setup --remove --settings {everywhere}`."
    for path in dict.fromkeys([settings, *usual]):
        for command in sorted(registered_commands(path)):
            if _GPTME_CONTRIB_HOOK in command:
                yield f"{path} also runs {_GPTME_CONTRIB_HOOK}. Remove it, or it will deliver the withheld lessons."
            elif (pinned := pinned_workspace(command)) and not pinned.samefile(root):
                mend = shlex.join(
                    ["lesson-hook", "setup", "--write", "--workspace", str(root), "--settings", str(path)]
                )
                yield f"The hook in {path} uses the lessons and logs of {pinned}. To use these instead, run: {mend}"


def hook_for_every_project() -> Path | None:
    """The user's own Claude Code settings, if they run the hook."""
    path = claude_code_home() / "settings.json"
    return path if any(map(is_ours, registered_commands(path))) else None


def _why_silent(lesson: IndexedLesson, harness: str) -> str | None:
    if lesson.harnesses and harness not in lesson.harnesses:
        return f"metadata.harness does not list {harness}"
    if harness == GPTME and not lesson.always:
        return None  # gptme does its own matching.
    if lesson.categories and not session_category():
        return "match.session_categories needs LESSON_SESSION_CATEGORY, which is not set here"
    if not (lesson.always or lesson.keywords or lesson.patterns or lesson.skill_name):
        return "there is no keyword or pattern (only a close BM25 match with the title or description would do)"
    return None
