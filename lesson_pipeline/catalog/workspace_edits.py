"""The edits of `apply`: worked out in memory, and then printed as a patch or written. All are made, or none is."""

import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import yaml

from lesson_pipeline.catalog import yaml_edits
from lesson_pipeline.catalog.documents import DocumentError, read_text, split_front_matter
from lesson_pipeline.catalog.files import LessonFile, parse_lesson
from lesson_pipeline.catalog.patch import FileEdit, as_patch, write_edits
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.core.atomic import refuse_read_only
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.output import APPLIED
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import counted, escape_controls

BY_HAND = "its YAML is laid out in a way that cannot be edited safely; edit it by hand"


class WorkspaceEdits:
    """Edits below `workspace`, a real path. A method that adds one raises `DocumentError` with a reason to refuse."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.files: dict[Path, FileEdit] = {}
        self.sentences: list[str] = []
        self._removes_text = False

    def prepare(self, steps: Mapping[str, Callable[[], str]]) -> None:
        """Call each lesson's step, which adds its edits and says what they are. Any refusal stops them all."""
        refusals = []
        for lesson, step in steps.items():
            try:
                self.sentences.append(f"{lesson}: {step()}.")
            except DocumentError as error:
                refusals.append(f"  {lesson}: {error}.")
        if refusals:
            if len(refusals) < len(steps):
                refusals.append("To go on without those, name the other lessons after SOURCE.")
            raise PipelineError("\n".join(["Nothing was changed, because of:", *refusals]))

    def finish(self, out: Path, say: Callable[[str], None], *, write: bool) -> None:
        """Write the files, or print the patch, and say what was done. Removed text is first copied into `out`."""
        files = list(self.files.values())
        copy = _keep_copy(out, as_patch(files)) if write and self._removes_text else None
        if write:
            write_edits(self.workspace, files)
        else:
            _print(as_patch(files))
        for sentence in self.sentences:
            say(escape_controls(sentence))
        if files and write:
            say(f"Changed {counted(len(files), 'file')} in {self.workspace}.")
        elif files:
            say(f"Nothing is changed yet. Add --write, or give the patch to `git apply` in {self.workspace}.")
        if copy:
            say(f"To bring back what was removed, run this there: git apply --reverse {shlex.quote(str(copy))}")

    def set_status(self, path: Path, status: str) -> str:
        """Set the status in a lesson file's front matter, and say so."""
        below = self.edit_front_matter(
            path,
            lambda front: yaml_edits.set_text(front, "metadata", "status", status),
            lambda lesson: replace(lesson, status=status),
        )
        return f"set `status: {status}` in {below}"

    def remove_text(self, path: Path, edit: Callable[[bytes], bytes | None]) -> None:
        """`edit` turns the bytes on disk into those that are left, or into None to remove the file."""
        self._removes_text = True
        self._change(path, edit)

    def edit_front_matter(
        self, path: Path, edit: Callable[[str], str], expected: Callable[[LessonFile], LessonFile]
    ) -> Path:
        """Apply `edit` to a lesson's YAML. It is refused unless the lesson then reads as `expected` says."""
        text = read_text(path)
        wanted, (front_matter, _) = expected(parse_lesson(path.stem, path, text)), split_front_matter(text)
        if wanted.problem or front_matter is None:
            raise DocumentError(f"{path}: {wanted.problem}; correct that, or edit it by hand")
        start = text.index("\n", text.index("---")) + 1
        end = start + len(front_matter)  # It was found with the line end before it, and is edited with that after it.
        try:
            edited = text[:start] + edit("\n" + text[start:end])[1:] + text[end:]
        except yaml.YAMLError:
            edited = text
        if parse_lesson(path.stem, path, edited) != wanted:
            raise DocumentError(f"{path}: {BY_HAND}")
        return self.replace_text(path, edited)

    def replace_text(self, path: Path, text: str) -> Path:
        """Give a file this text, in its own encoding and line ends."""
        return self._change(path, lambda saved: SavedText.of(saved).edited(text).as_bytes())

    def _change(self, path: Path, edit: Callable[[bytes], bytes | None]) -> Path:
        """`edit` turns the bytes on disk into the new ones, or into None. Returns the path within the workspace."""
        target = realpath(path)
        if not target.is_relative_to(self.workspace):
            raise DocumentError(f"{target} is outside the workspace, where others may rely on it; edit it by hand")
        before, below = target.read_bytes() if target.exists() else None, target.relative_to(self.workspace)
        try:
            refuse_read_only(target)
        except PermissionError as error:
            raise DocumentError(f"{below} is read-only; make it writable first") from error
        if SavedText.of(before or b"").encoding.startswith(("utf-16", "utf-32")):
            raise DocumentError("a patch cannot hold UTF-16; save it as UTF-8")
        self.files[below] = FileEdit(below, before, edit(before or b""))
        return below


def _keep_copy(out: Path, patch: bytes) -> Path:
    """Removed text may be in no commit."""
    path = realpath(out) / APPLIED / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}.patch"
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(patch)
    except OSError as error:
        raise PipelineError(
            f"Cannot keep a copy of the removed text in {path.parent}: {error}. Nothing was changed."
        ) from error
    return path


def _print(patch: bytes) -> None:
    if sys.stdout.isatty():
        for line in patch.splitlines():
            print(escape_controls(line.decode(errors="backslashreplace").expandtabs()))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
