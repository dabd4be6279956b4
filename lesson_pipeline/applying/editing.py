"""The edits that carry out some steps. Either all of them can be made, or none is."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from lesson_pipeline.applying.advice import Advice, Step
from lesson_pipeline.applying.patch import FileEdit, encoded_like
from lesson_pipeline.catalog import yaml_edits
from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text, split_front_matter
from lesson_pipeline.catalog.files import LessonFile, parse_lesson
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.policy import read_policy
from lesson_pipeline.catalog.settings_file import folder_of, locate
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.errors import PipelineError

_CORE = "validated_core"
_BY_HAND = "its YAML is laid out in a way that cannot be edited safely; edit it by hand"


@dataclass
class Edits:
    """The edited files, and a sentence about each step."""

    files: dict[Path, FileEdit] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)


def prepare_edits(workspace: Path, advice: Advice) -> Edits:
    """Work out every edit, and write nothing. `workspace` is a real path."""
    editor, refusals = _Editor(workspace, advice), []
    for step in advice.steps:
        try:
            editor.edits.sentences.append(f"{step.lesson}: {editor.take(step)}.")
        except DocumentError as error:
            refusals.append(f"  {step.lesson}: {error}.")
    if refusals:
        others = "\nTo go on without those, name the other lessons after SOURCE." * (len(refusals) < len(advice.steps))
        raise PipelineError("\n".join(["Nothing was changed, because of:", *refusals]) + others)
    return editor.edits


class _Editor:
    def __init__(self, workspace: Path, advice: Advice) -> None:
        self.edits = Edits()
        self._workspace, self._manifest = workspace, locate(workspace, advice.manifest)
        self._measured = folder_of(Path(os.path.realpath(advice.source)))
        try:
            policy = read_policy(self._manifest)
            self._listing = read_text(self._manifest) if self._manifest.exists() else ""
        except DocumentError as error:
            raise PipelineError(f"Cannot read the policy manifest {self._manifest}: {error}. Mend it.") from error
        self._policy = policy.resolved(LessonIds(advice.lessons).resolve)

    def take(self, step: Step) -> str:
        """Add the step's edit, and say what it is. Raises `DocumentError` with the reason to refuse it."""
        listed_as = self._policy.class_of(step.lesson)
        if step.action == "promote" and listed_as:
            return f"already listed under {listed_as}"
        if step.action == "archive" and listed_as == "exempt":
            raise DocumentError(f"it is exempt; to archive it, first take it off that list in {self._manifest}")
        if step.file is None:
            if self._workspace != self._measured:  # In a copy of the workspace, only a file shows that it is one.
                raise DocumentError(f"it has no file, and was measured in another workspace, {self._measured}")
            if step.action == "promote":
                return self._promote(step.lesson)
            raise DocumentError("the run found no file for it; the setting inputs.lesson_dirs names the lesson folders")
        path = self._workspace / step.file
        try:
            text = read_text(path)
        except DocumentError as error:
            raise DocumentError(f"cannot read {path}: {error}") from error
        lesson = parse_lesson(step.lesson, path, text)
        others = tuple(keyword for keyword in lesson.keywords if keyword.lower() != (step.keyword or "").lower())
        if step.action == "archive" and lesson.status == "archived":
            return "already archived"
        if step.action == "drop_keyword" and others == lesson.keywords and not lesson.problem:
            return f'the keyword "{step.keyword}" is already gone'
        if lesson.checksum != step.checksum:
            raise DocumentError(f"{step.file} has changed since the run; run the pipeline again first")
        if step.action == "promote":
            return self._promote(step.lesson)
        if step.action == "archive":
            wanted = replace(lesson, status="archived")
            self._edit_lesson(text, wanted, lambda front: yaml_edits.set_text(front, "metadata", "status", "archived"))
            return f"set `status: archived` in {step.file}"
        if not (others or lesson.patterns):
            return f'left as it is, because "{step.keyword}" is its only keyword; write a narrower one by hand'
        wanted, keyword = replace(lesson, keywords=others), step.keyword or ""
        self._edit_lesson(text, wanted, lambda front: yaml_edits.remove_item(front, "match", "keywords", keyword))
        return f'drop the keyword "{keyword}" from {step.file}'

    def _promote(self, lesson: str) -> str:
        before = load_mapping(self._listing)
        try:
            listing = yaml_edits.add_item(self._listing, _CORE, lesson)
            is_right = load_mapping(listing) == before | {_CORE: [*as_texts(before.get(_CORE)), lesson]}
        except (yaml.YAMLError, DocumentError):
            is_right = False
        if not is_right:
            raise DocumentError(f"{self._manifest}: {_BY_HAND}")
        self._listing = listing
        return f"list it under {_CORE} in {self._replace(self._manifest, listing)}"

    def _edit_lesson(self, text: str, wanted: LessonFile, edit: Callable[[str], str]) -> None:
        front_matter, _ = split_front_matter(text)
        if wanted.problem or front_matter is None:
            raise DocumentError(f"{wanted.path}: {wanted.problem}; mend it, or edit it by hand")
        start = text.index("\n", text.index("---")) + 1
        end = start + len(front_matter)  # It was found with the line end before it, and is edited with that after it.
        try:
            edited = text[:start] + edit("\n" + text[start:end])[1:] + text[end:]
        except yaml.YAMLError:
            edited = text
        if parse_lesson(wanted.lesson, wanted.path, edited) != wanted:
            raise DocumentError(f"{wanted.path}: {_BY_HAND}")
        self._replace(wanted.path, edited)

    def _replace(self, path: Path, text: str) -> Path:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._workspace):
            raise DocumentError(f"{real} is outside the workspace, where others may rely on it; edit it by hand")
        before, below = real.read_bytes() if real.exists() else None, real.relative_to(self._workspace)
        self.edits.files[below] = FileEdit(below, before, encoded_like(before or b"", text))
        return below
