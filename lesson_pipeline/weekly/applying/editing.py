"""The edits that carry out some steps. Either all of them can be made, or none is."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from lesson_pipeline.catalog import yaml_edits
from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text
from lesson_pipeline.catalog.files import parse_lesson
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, LessonIds
from lesson_pipeline.catalog.policy import read_policy
from lesson_pipeline.catalog.settings_file import folder_of, locate
from lesson_pipeline.catalog.workspace_edits import BY_HAND, WorkspaceEdits
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.weekly.applying.published_advice import Advice, LessonStep

_CORE = "validated_core"
_STATUSES = {"archive": "archived", "unarchive": "active"}


def prepare_edits(workspace: Path, advice: Advice) -> WorkspaceEdits:
    """Work out every edit, and write nothing. `workspace` is a real path."""
    editor = _Editor(workspace, advice)
    editor.edits.prepare({step.lesson: partial(editor.take, step) for step in advice.steps})
    return editor.edits


class _Editor:
    def __init__(self, workspace: Path, advice: Advice) -> None:
        self.edits = WorkspaceEdits(workspace)
        self._workspace, self._manifest = workspace, locate(workspace, advice.manifest)
        self._measured = folder_of(realpath(advice.source))
        try:
            policy = read_policy(self._manifest)
            self._listing = read_text(self._manifest) if self._manifest.exists() else ""
        except DocumentError as error:
            raise PipelineError(f"Cannot read the policy manifest {self._manifest}: {error}. Correct it.") from error
        self._policy = policy.resolved(LessonIds(advice.lessons).resolve)

    def take(self, step: LessonStep) -> str:
        """Add the step's edit, and say what it is. Raises `DocumentError` with the reason to refuse it."""
        if step.action == "promote" and (listed_as := self._policy.class_of(step.lesson)):
            return f"already listed under {listed_as}"
        if step.action == "archive" and self._policy.class_of(step.lesson) == "exempt":
            raise DocumentError(f"it is exempt; to archive it, first take it off that list in {self._manifest}")
        if step.file is None:
            if self._workspace != self._measured:  # In a copy of the workspace, only a file shows that it is one.
                raise DocumentError(f"it has no file, and was measured in another workspace, {self._measured}")
            if step.action == "promote":
                return self._promote(step.lesson)
            raise DocumentError("the run found no file for it; the setting inputs.lesson_dirs names the lesson folders")
        path = self._workspace / os.path.expanduser(step.file)
        try:
            text = read_text(path)
        except DocumentError as error:
            raise DocumentError(f"cannot read {path}: {error}") from error
        lesson = parse_lesson(step.lesson, path, text)
        others = tuple(keyword for keyword in lesson.keywords if keyword.lower() != (step.keyword or "").lower())
        status = _STATUSES.get(step.action)
        if step.action == "unarchive" and not ARCHIVE_FOLDERS.isdisjoint(Path(step.file).parent.parts):
            raise DocumentError(f"{step.file} is in an archive folder; move it back by hand")
        if lesson.status == status:
            return f"already {status}"
        if step.action == "drop_keyword" and others == lesson.keywords and not lesson.problem:
            return f'the keyword "{step.keyword}" is already gone'
        if lesson.checksum != step.checksum:
            raise DocumentError(f"{step.file} has changed since the run; run the pipeline again first")
        if step.action == "promote":
            return self._promote(step.lesson)
        if status:
            return self.edits.set_status(path, status)
        if not (others or lesson.patterns):
            return f'left as it is, because "{step.keyword}" is its only keyword; write a narrower one by hand'
        keyword = step.keyword or ""
        self.edits.edit_front_matter(
            path,
            lambda front: yaml_edits.remove_item(front, "match", "keywords", keyword),
            partial(replace, keywords=others),
        )
        return f'drop the keyword "{keyword}" from {step.file}'

    def _promote(self, lesson: str) -> str:
        before = load_mapping(self._listing)
        try:
            listing = yaml_edits.add_item(self._listing, _CORE, lesson)
            is_right = load_mapping(listing) == before | {_CORE: [*as_texts(before.get(_CORE)), lesson]}
        except yaml.YAMLError:
            is_right = False
        except DocumentError as error:
            raise DocumentError(f"{self._manifest}: {error}") from error
        if not is_right:
            raise DocumentError(f"{self._manifest}: {BY_HAND}")
        self._listing = listing
        return f"list it under {_CORE} in {self.edits.replace_text(self._manifest, listing)}"
