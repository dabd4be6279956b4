"""What a trial has tried. Its folder holds this, and the analysis reads it in place of the workspace's lesson files."""

from pathlib import Path

import msgspec
from msgspec import Struct

from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.core.errors import PipelineError


class TriedLesson(Struct):
    lesson: str
    file: str
    """From the workspace. The sections of an instruction file share it."""
    title: str | None
    body: str
    keywords: tuple[str, ...]
    checksum: str | None

    @classmethod
    def of(cls, lesson: LessonFile, file: str) -> "TriedLesson":
        return cls(lesson.lesson, file, lesson.title, lesson.body, lesson.keywords, lesson.checksum)

    def in_workspace(self, root: Path) -> LessonFile:
        return LessonFile(
            self.lesson,
            root / self.file,
            title=self.title,
            body=self.body,
            keywords=self.keywords,
            checksum=self.checksum,
        )


class Tried(Struct):
    workspace: str
    """From the trial's folder."""
    lessons: list[TriedLesson] = []
    comparison: str | None = None
    """The title of the two set-ups, if it compares them."""

    def as_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))


def read_tried(path: Path) -> Tried:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Tried)
    except msgspec.DecodeError as error:
        raise PipelineError(f"Cannot read {path}: {error}. Restore it, or start again with another --out.") from error
