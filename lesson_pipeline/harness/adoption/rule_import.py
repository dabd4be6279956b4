"""Internal. Turning the rules that a client always loads into always-on lessons, which can be measured."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import yaml

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text, split_front_matter
from lesson_pipeline.catalog.files import SKIPPED_FILES
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, name_of
from lesson_pipeline.catalog.inventory import GPTME_LESSON_FOLDERS
from lesson_pipeline.catalog.outline import has_only_headings, prose_of, sections_in
from lesson_pipeline.catalog.versions import estimate_tokens
from lesson_pipeline.catalog.yaml_edits import add_item
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.harness.holdout.rendering import MAX_CHARACTERS, ROOM, room_for
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.index_builder import FILE_IMPORT

_FRONT_MATTER = "---\nmatch:\n  always: true\n---\n"
_SAFETY_WORDS = re.compile(
    r"\b(?:safety|security|secrets?|credentials?|passwords?|api keys?|destructive|dangerous|irreversible|privacy"
    r"|production|force[- ]push\w*|push --force|rm -rf)\b",
    re.IGNORECASE,
)
_FOLDER_FILES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_MAX_NAME_LENGTH = 50


class Rule(NamedTuple):
    """A section of an instructions file, or a whole file of a rules folder."""

    source: Path
    title: str
    text: str
    span: tuple[int, int] | None = None
    """Where a section is in its file."""
    stays_because: str | None = None
    lesson: str = ""

    @property
    def is_about_safety(self) -> bool:
        return bool(_SAFETY_WORDS.search(f"{self.title}\n{self.text}"))


def plan_import(index: Index, source: Path) -> list[Rule]:
    """Each rule, with the lesson that it would become or the reason why it stays. Raises `ValueError`."""
    if index.obstacle:
        raise ValueError(f"{index.obstacle}; mend it and try again")
    root = Path(os.path.realpath(index.workspace.root))
    if root.is_relative_to(os.path.realpath(source)):
        raise ValueError(f"{source} holds the whole workspace; give a file such as CLAUDE.md, or a folder of rules")
    folder = _free_name(source.stem, set(ARCHIVE_FOLDERS))
    is_repeat = any(lesson.startswith(f"{folder}/") for lesson in index.files)
    rules = _files_in(source) if source.is_dir() else _sections_of(source, is_repeat)
    if not rules and not is_repeat:
        raise ValueError(f"{source} holds no rules; give a Markdown file such as CLAUDE.md, or a folder of them")
    names = {name_of(lesson).lower() for lesson in index.files}
    standing = (room_for(lesson.path, index.body_of(lesson.id) or "") for lesson in index.lessons if lesson.always)
    room = ROOM - sum(standing)
    for place, rule in enumerate(rules):
        lesson = f"{folder}/{_free_name(rule.title, names)}"
        length = room_for(str(_path_of(index, lesson)), rule.text.strip())
        if reason := rule.stays_because or _why_it_stays(rule, root, length, room):
            rules[place] = rule._replace(stays_because=reason)
        else:
            rules[place], room = rule._replace(lesson=lesson), room - length
            names.add(name_of(lesson))
    return rules


def describe_import(index: Index, rules: list[Rule], *, is_done: bool) -> Iterator[str]:
    for rule in rules:
        path = os.path.relpath(_path_of(index, rule.lesson), index.workspace.root)
        becomes = f"-> {path} (about {estimate_tokens(rule.text):,} tokens)"
        yield f"{rule.title} " + (becomes if rule.lesson else f"stays, because {rule.stays_because}")
    if not any(rule.lesson for rule in rules):
        yield "\nThere is nothing to import."
        return
    exempt = [rule.lesson for rule in rules if rule.lesson and rule.is_about_safety]
    manifest = index.workspace.policy_manifest
    yield "\nEach lesson is withheld from some sessions, and from all that run without the hook, such as a teammate's."
    yield f"Exempt every safety rule first: list it under `exempt` in {manifest}."
    if exempt:
        listing = "they are now listed" if is_done else "--write lists them"
        yield f"These look like safety rules, so {listing} there: {', '.join(exempt)}"
    if rules[0].source.name.endswith(".local.md"):
        yield f"{rules[0].source.name} is private. Keep the folder of its lessons out of git too."
    if is_done:
        yield "The lessons are written. Run `lesson-hook setup --write` if you have not, or no session gets them."
    else:
        yield "Nothing has changed. --write makes these lessons and takes their text out of the source."


def write_import(index: Index, rules: list[Rule]) -> None:
    """The source changes last, so that a failure on the way loses no text."""
    moving = [rule for rule in rules if rule.lesson]
    if exempt := [
        rule.lesson for rule in moving if rule.is_about_safety and index.policy.class_of(rule.lesson) != "exempt"
    ]:
        _add_to_exempt(index.workspace.locate(index.workspace.policy_manifest), exempt)
    for rule in moving:
        replace_file(_path_of(index, rule.lesson), f"{_FRONT_MATTER}{rule.text.strip()}\n".encode())
    if spans := [rule.span for rule in moving if rule.span]:
        source = moving[0].source
        text = read_text(source)
        for start, end in reversed(spans):
            text = text[:start] + text[end:]
        replace_file(source, (text.replace("\n", "\r\n") if b"\r\n" in source.read_bytes() else text).encode())
    else:
        for rule in moving:
            rule.source.unlink()


def _read(path: Path) -> str:
    try:
        return read_text(path)
    except DocumentError as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _files_in(folder: Path) -> list[Rule]:
    return [Rule(file, file.stem, _read(file)) for file in sorted(folder.rglob("*.md"))]


def _sections_of(path: Path, is_repeat: bool) -> list[Rule]:
    """The text before the first section stays. A file without sections is one rule, unless an import has left it so."""
    text = _read(path)
    if not text.strip():
        return []
    if split_front_matter(text)[0] is not None:
        return [Rule(path, path.name, text)]
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    if not (titles := {starts[heading.line]: heading.title for heading, _ in sections_in(text)}):
        reason = "it was imported before, and has no section now; put a new rule under a `##` heading"
        return [Rule(path, path.stem, text, (0, len(text)), reason if is_repeat else None)]
    return [Rule(path, titles[start], text[start:end], (start, end)) for start, end in pairwise([*titles, len(text)])]


def _why_it_stays(rule: Rule, root: Path, length: int, room: int) -> str | None:
    if split_front_matter(rule.text)[0] is not None:
        return "its front matter may limit where it applies"
    if not Path(os.path.realpath(rule.source)).is_relative_to(root):
        return "it is outside the workspace, so other projects may use it"
    if rule.source.name in _FOLDER_FILES and rule.source.parent.resolve() not in (root, root / ".claude"):
        return "it applies only to work in its own folder"
    if has_only_headings(rule.text):
        return "it has no text"
    imported = FILE_IMPORT.findall(prose_of(rule.text))
    if any(os.path.exists(rule.source.parent / os.path.expanduser(name)) for name in imported):
        return "it loads another file with @, which a lesson cannot"
    if length > room:
        return (
            f"it does not fit: it takes {length:,} characters, and {max(room, 0):,} are left "
            f"of Claude Code's limit of {MAX_CHARACTERS:,} for a hook"
        )
    return None


def _path_of(index: Index, lesson: str) -> Path:
    return index.workspace.locate((index.workspace.lesson_dirs or GPTME_LESSON_FOLDERS)[0]) / f"{lesson}.md"


def _free_name(title: str, taken: set[str]) -> str:
    """A name that shadows no lesson, and that is not passed over as a template's or a README's would be."""
    name = "-".join(re.findall(r"[^\W_]+", title.lower().replace("template", "tmpl")))[:_MAX_NAME_LENGTH] or "rule"
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(name for name in numbered if name not in taken and f"{name}.md" not in SKIPPED_FILES)


def _add_to_exempt(manifest: Path, lessons: list[str]) -> None:
    text = _read(manifest) if manifest.exists() else ""
    with suppress(yaml.YAMLError, DocumentError):
        for lesson in lessons:
            text = add_item(text, "exempt", lesson)
        if set(lessons) <= set(as_texts(load_mapping(text).get("exempt"))):
            return replace_file(manifest, text.encode())
    raise ValueError(f"cannot edit {manifest}; list {', '.join(lessons)} under `exempt` there, and try again")
