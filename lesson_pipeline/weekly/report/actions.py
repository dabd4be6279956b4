"""What should I do? The to-dos in groups of one kind, each lesson's one next step, and the commands."""

import shlex
from typing import NamedTuple

from lesson_pipeline.core.paths import shell_path
from lesson_pipeline.core.wording import counted
from lesson_pipeline.weekly.report import decisions, lookups
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import not_none

PREVIEW = "This only shows the edit. Add `--write` to make it."
ON_HOLD = "All advice is on hold until the experiment is mended."

_HEADINGS = {
    "undo": "Undo a change to {lessons}",
    "archive": "Archive {lessons}",
    "decide": "Decide about {lessons}",
    "drop_keyword": "Drop a keyword from {lessons}",
    "promote": "Promote {lessons}",
}
"""The kinds of to-do, bad news first."""
_PURPOSES = {
    "archive": "To archive {it}",
    "promote": "To promote {it}",
    "drop_keyword": "To drop the keyword",
    "unarchive": "To bring {it} back",
}


class Command(NamedTuple):
    """A line to type, and what it is for."""

    purpose: str
    line: str


class Step(NamedTuple):
    """What to do about one lesson, and why. Every view of the lesson gives this."""

    lesson: Lesson
    kind: str
    """Its decision."""
    reason: str
    words: str
    action: str | None
    """What `apply` would do, if that is what the words ask for."""


class Group(NamedTuple):
    """To-dos of one kind."""

    kind: str
    heading: str
    steps: list[Step]
    shared_words: str | None
    """The next step, if it is the same for all."""
    command: Command | None


def step_of(lesson: Lesson, results: Results) -> Step:
    """Undoing a bad change comes before what the verdict asks."""
    kind = decisions.decision_of(lesson, results)
    if change := lookups.change_to_undo(lesson, results):
        action = change["action"] if change["action"] in _PURPOSES else None
        return Step(lesson, kind, change["summary"], not_none(change["next_step"]), action)
    return Step(lesson, kind, lesson["reason"], lesson["next_step"], lesson["action"])


def to_do_groups(results: Results) -> list[Group]:
    """A group for each decision that occurs. Lessons on the prune list are left to "What can go"."""
    steps = [step_of(lesson, results) for lesson in lookups.to_dos(results)]
    groups = []
    for kind, heading in _HEADINGS.items():
        if found := [step for step in steps if step.kind == kind]:
            shared = found[0].words if all(step.words == found[0].words for step in found) else None
            title = heading.format(lessons=counted(len(found), "lesson"))
            groups.append(Group(kind, title, found, shared, _command(found, results)))
    return groups


def to_prune(results: Results) -> str | None:
    """For the to-dos that no group holds."""
    if n := sum(decisions.decision_of(lesson, results) == "can_go" for lesson in lookups.to_dos(results)):
        return f"See “What can go” for {counted(n, 'lesson')} whose effect is too small to matter."
    return None


def command_for(lesson: Lesson, results: Results) -> Command | None:
    """The command that takes its next step. Where the step is a decision, the one that would archive it."""
    step = step_of(lesson, results)
    is_open = step.kind != "undo" and not step.action and lesson["verdict"] in ("review", "negligible")
    if is_open and lesson["policy"] != "exempt":
        command = _command([step._replace(action="archive")], results)
        return command and command._replace(purpose="If you decide to archive it")
    return _command([step], results)


def _command(steps: list[Step], results: Results) -> Command | None:
    """One command for those of the steps that `apply` can take."""
    able = [step for step in steps if step.action and step.lesson["file"]]
    if not able or not results["is_healthy"]:
        return None
    names = [step.lesson["lesson"] for step in able]
    which = names[0] if len(able) == 1 < len(steps) else "it" if len(able) == 1 else f"these {len(able):,}"
    ends_options = ["--"] if any(name.startswith("-") for name in names) else []
    return Command(_PURPOSES[able[0].action or ""].format(it=which), apply_line(results, *ends_options, *names))


def apply_line(results: Results, *arguments: str) -> str:
    """The `apply` command for this run's folders."""
    source, out = (shell_path(path) for path in (results["run"]["source"], results["run"]["out"]))
    return f"lesson-pipeline apply {source} --out {out} {shlex.join(arguments)}"
