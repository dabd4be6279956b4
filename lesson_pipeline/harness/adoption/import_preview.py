"""Internal. What `import` tells the user: each rule's fate, and which agents would lose or gain rules."""

import os
from collections.abc import Iterator
from pathlib import Path

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.catalog.instructions import (
    AGENTS_FILE,
    CLAUDE_RULES,
    CURSOR_RULES,
    claude_code_files,
    rule_files,
    with_imports,
)
from lesson_pipeline.catalog.versions import estimate_tokens
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.adoption.rule_import import ImportPlan, Rule, is_private
from lesson_pipeline.harness.agents.codex import OVERRIDE_FILE, instructions_in

_OTHER_READERS = {
    AGENTS_FILE: "Codex, Cursor and other agents",
    OVERRIDE_FILE: "Codex's agents",
    CURSOR_RULES: "Cursor's agents",
    ".cursorrules": "Cursor's agents",
    "GEMINI.md": "Gemini's agents",
    ".github/copilot-instructions.md": "Copilot's agents",
}


def describe_import(root: Path, plan: ImportPlan, *, has_chosen: bool, is_done: bool) -> Iterator[str]:
    """Call it before the files change, since it looks at who loads them."""
    yield from (_fate(root, rule) for rule in plan.rules)
    moving = [rule for rule in plan.rules if not rule.stays_because]
    if not moving:
        yield "\nThere is nothing to import." if plan.rules else "There is nothing to import: no section is left."
        return
    yield "\nEach lesson is withheld from some sessions, and from all that run without the hook."
    if risky := [rule.section.lesson for rule in moving if rule.safety_word]:
        yield f"Warning: these look like safety rules, and are withheld like any other if moved: {', '.join(risky)}."
    for section in (rule.section for rule in moving if rule.section.part):
        yield (
            f'Warning: {section.lesson} loses the heading "{section.part}" above it. '
            "If that limits where the rule applies, say so in the lesson."
        )
    yield from _readers(root, plan.source, {rule.section.path for rule in moving})
    if is_private(plan.source):
        yield f"{plan.source.name} is private, so a .gitignore keeps the folder of its lessons out of git."
    if is_done:
        yield "The lessons are written, and `lesson-hook restore` puts them back."
        yield "Run `lesson-hook setup --write` if you have not, with --team if you share these rules."
    elif has_chosen:
        yield "Nothing has changed. --write makes these lessons and takes their text out of the source."
    else:
        yield "Nothing has changed. No word list can recognize every safety rule, so read the sections above."
        yield "Then move those that a session can do without: --only NAME... --write, or --all --write."


def _fate(root: Path, rule: Rule) -> str:
    label = f"[{name_of(rule.section.lesson)}] {rule.section.title}"
    path = os.path.relpath(rule.path, root)
    if rule.stays_because:
        known = f". It is already {path}, which is not randomized while the client loads this text"
        return f"{label} stays, because {rule.stays_because}{known if rule.is_known else ''}"
    if rule.is_known:
        return f"{label} is already {path}, so it only leaves the source"
    return f"{label} -> {path} (about {estimate_tokens(without_comments(rule.section.body)):,} tokens)"


def _readers(root: Path, source: Path, files: set[Path]) -> Iterator[str]:
    name = os.path.relpath(realpath(source), realpath(root))
    if source.is_symlink():
        yield f"{source.name} is a link to {name}, so it is {name} that changes."
    shared = [known for known in _OTHER_READERS if any(file.is_relative_to(realpath(root / known)) for file in files)]
    for known in shared:
        remedy = " Codex gets them after `lesson-hook setup --codex`." if known in (AGENTS_FILE, OVERRIDE_FILE) else ""
        yield f"Warning: {_OTHER_READERS[known]} read {known}, and lose these rules, exempt ones too.{remedy}"
    limit = "To prevent that, list the agents that a lesson is for under `metadata.harness`."
    if not files <= with_imports([*claude_code_files(root), *rule_files(root / CLAUDE_RULES)]).keys():
        yield f"Warning: Claude Code does not load {name} here, so with the hook it would gain these rules. {limit}"
    elif instructions_in(root).name not in shared and instructions_in(root).exists():
        yield f"Codex does not load {name}, so with the hook it would gain these rules. {limit}"
