"""The edits that carry out some steps. Either all of them can be made, or none is."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import yaml

from lesson_pipeline.catalog import yaml_edits
from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text, split_front_matter
from lesson_pipeline.catalog.files import LessonFile, parse_lesson
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, LessonIds
from lesson_pipeline.catalog.instructions import instruction_sources
from lesson_pipeline.catalog.patch import FileEdit
from lesson_pipeline.catalog.policy import read_policy
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.catalog.sections import Section, without_sections
from lesson_pipeline.catalog.settings_file import folder_of, locate
from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.core.atomic import refuse_read_only
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.trial.lessons.finding import Lesson
from lesson_pipeline.weekly.applying.advice import Advice, Step

_CORE = "validated_core"
_STATUSES = {"archive": "archived", "unarchive": "active"}
_BY_HAND = "its YAML is laid out in a way that cannot be edited safely; edit it by hand"


@dataclass
class Edits:
    """The edited files, and a sentence about each step."""

    files: dict[Path, FileEdit] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)
    removes_text: bool = False


def prepare_edits(workspace: Path, advice: Advice, tried: Sequence[Lesson] | None = None) -> Edits:
    """Work out every edit, and write nothing. `workspace` is a real path.

    If the advice is a trial's, `tried` has the lessons that a trial finds in the workspace today.
    """
    editor, refusals = _Editor(workspace, advice), []
    for step in advice.steps:
        try:
            is_removal = tried is not None and step.action == "archive"
            done = editor.take_out(step, tried or ()) if is_removal else editor.take(step)
            editor.edits.sentences.append(f"{step.lesson}: {done}.")
        except DocumentError as error:
            refusals.append(f"  {step.lesson}: {error}.")
    if refusals:
        if len(refusals) < len(advice.steps):
            refusals.append("To go on without those, name the other lessons after SOURCE.")
        raise PipelineError("\n".join(["Nothing was changed, because of:", *refusals]))
    return editor.edits


class _Editor:
    def __init__(self, workspace: Path, advice: Advice) -> None:
        self.edits = Edits()
        self._workspace, self._manifest = workspace, locate(workspace, advice.manifest)
        self._measured = folder_of(realpath(advice.source))
        self._cut: dict[Path, list[Section]] = defaultdict(list)
        try:
            policy = read_policy(self._manifest)
            self._listing = read_text(self._manifest) if self._manifest.exists() else ""
        except DocumentError as error:
            raise PipelineError(f"Cannot read the policy manifest {self._manifest}: {error}. Mend it.") from error
        self._policy = policy.resolved(LessonIds(advice.lessons).resolve)

    def take(self, step: Step) -> str:
        """Add the step's edit, and say what it is. Raises `DocumentError` with the reason to refuse it."""
        if step.action == "promote" and (listed_as := self._policy.class_of(step.lesson)):
            return f"already listed under {listed_as}"
        if step.action == "archive":
            self._refuse_exempt(step.lesson)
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
            return self._set_status(text, lesson, status)
        if not (others or lesson.patterns):
            return f'left as it is, because "{step.keyword}" is its only keyword; write a narrower one by hand'
        wanted, keyword = replace(lesson, keywords=others), step.keyword or ""
        self._edit_lesson(text, wanted, lambda front: yaml_edits.remove_item(front, "match", "keywords", keyword))
        return f'drop the keyword "{keyword}" from {step.file}'

    def take_out(self, step: Step, tried: Sequence[Lesson]) -> str:
        """Archive what a trial varied. Agents load sections, rules and skills whatever their status, so those go."""
        lesson = next((each for each in tried if each.id == step.lesson), None)
        if lesson is None:
            return "nothing to do, because it is no longer in use under that name"
        self._refuse_exempt(*lesson.ids)
        if version_of(lesson.file.body) != step.version:
            raise DocumentError("its text has changed since the trial; try the new text first")
        done, files = [], [path for path in lesson.paths if path.is_file()]
        if lesson.needs_hook:
            text = read_text(lesson.file.path)
            done.append(self._set_status(text, parse_lesson(lesson.id, lesson.file.path, text), "archived"))
            loaded = [realpath(source) for source in instruction_sources(self._workspace)]
            files = [path for path in files if any(map(path.is_relative_to, loaded))]
        for path in dict.fromkeys(files):
            done.append(f"remove {self._change(path, lambda _: None)}")
        for section in lesson.sections:
            self._cut[section.path].append(section)
            below = self._change(section.path, partial(without_sections, sections=self._cut[section.path]))
            done.append(f'remove the section "{section.title}" from {below}')
        self.edits.removes_text |= bool(files or lesson.sections)
        return ", and ".join(done)

    def _refuse_exempt(self, *ids: str) -> None:
        if "exempt" in map(self._policy.class_of, ids):
            raise DocumentError(f"it is exempt; to archive it, first take it off that list in {self._manifest}")

    def _set_status(self, text: str, lesson: LessonFile, status: str) -> str:
        wanted = replace(lesson, status=status)
        below = self._edit_lesson(text, wanted, lambda front: yaml_edits.set_text(front, "metadata", "status", status))
        return f"set `status: {status}` in {below}"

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
            raise DocumentError(f"{self._manifest}: {_BY_HAND}")
        self._listing = listing
        return f"list it under {_CORE} in {self._replace(self._manifest, listing)}"

    def _edit_lesson(self, text: str, wanted: LessonFile, edit: Callable[[str], str]) -> Path:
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
        return self._replace(wanted.path, edited)

    def _replace(self, path: Path, text: str) -> Path:
        return self._change(path, lambda saved: SavedText.of(saved).edited(text).as_bytes())

    def _change(self, path: Path, edit: Callable[[bytes], bytes | None]) -> Path:
        """Record a file's new bytes, or None to remove it, and return its path within the workspace."""
        target = realpath(path)
        if not target.is_relative_to(self._workspace):
            raise DocumentError(f"{target} is outside the workspace, where others may rely on it; edit it by hand")
        before, below = target.read_bytes() if target.exists() else None, target.relative_to(self._workspace)
        try:
            refuse_read_only(target)
        except PermissionError as error:
            raise DocumentError(f"{below} is read-only; make it writable first") from error
        if SavedText.of(before or b"").encoding.startswith(("utf-16", "utf-32")):
            raise DocumentError("a patch cannot hold UTF-16; save it as UTF-8")
        self.edits.files[below] = FileEdit(below, before, edit(before or b""))
        return below
