"""The lessons as the plain values that a trial stores and reports."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from lesson_pipeline.catalog.documents import split_front_matter
from lesson_pipeline.catalog.safety import forbids
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import printable
from lesson_pipeline.trial.file_sets import is_among
from lesson_pipeline.trial.lessons.comparing import Side
from lesson_pipeline.trial.lessons.finding import FoundLesson
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile, without_target_comments
from lesson_pipeline.trial.lessons.mentions import MentionReader, Mentions
from lesson_pipeline.trial.lessons.reading import Instructions
from lesson_pipeline.trial.subject import Edit, Passage, Subject, TriedLesson


def describe(found: Instructions, lessons: Sequence[FoundLesson]) -> Subject:
    return Subject(
        lessons=_tried(found, lessons),
        documents={name_in(found, file.path): _passages(file, lessons) for file in found.documents if file.is_loaded},
        total_tokens=found.tokens_in(found.files),
        front_matters={one.id: matter for one in lessons if one.whole and (matter := _front_matter(found, one))},
    )


def describe_edit(today: Side, earlier: Side, title: str) -> Edit:
    """Which of the compared lessons differ."""
    held = {lesson.id for lesson in (*today.lessons, *earlier.lessons) if lesson.held_because or not lesson.is_loaded}
    new = [lesson for lesson in _edited(today, earlier) if lesson.id not in held]
    old = [lesson for lesson in _edited(earlier, today) if lesson.id not in held]
    in_both = {lesson.id for lesson in today.lessons} & {lesson.id for lesson in earlier.lessons}
    reworded = dict.fromkeys(lesson.id for lesson in (*new, *old) if lesson.id in in_both)
    removed = [lesson.id for lesson in old if lesson.id not in in_both]
    return Edit(
        title=title,
        added=tuple(lesson.id for lesson in new if lesson.id not in in_both),
        removed=tuple(removed),
        reworded=tuple(reworded),
        earlier=_tried(earlier.found, [one for one in earlier.lessons if one.id in reworded or one.id in removed]),
    )


def unmeasured_edits(today: Side, earlier: Side) -> Iterator[str]:
    edited = {
        lesson.id: lesson for lesson in (*_edited(earlier, today), *_edited(today, earlier)) if _is_left_out(lesson)
    }
    for lesson in edited.values():
        if not lesson.is_loaded:
            yield f"The edit to {lesson.id} is not compared, because {lesson.fixed_because}."
        else:
            remedy = " To compare it, give its exact id in `lessons`." if lesson.safety_word else ""
            yield (
                f"The edit to {lesson.id} is not compared, because {lesson.held_because}. "
                f"Both sides have it as it is today.{remedy}"
            )


def mentions_of(found: Instructions, lessons: Sequence[FoundLesson]) -> list[Mentions]:
    reader = MentionReader(found.tree)
    return [reader.read(lesson.body, lesson.path.parent) for lesson in lessons]


def name_in(found: Instructions, path: Path) -> str:
    """From the workspace, unless it is outside the repository."""
    tree = found.tree
    return printable((tree.name(path) if path.is_relative_to(tree.top) else path).as_posix())


def _front_matter(found: Instructions, lesson: FoundLesson) -> str | None:
    file = found.files.get(found.tree.name(lesson.path))
    return split_front_matter(file.data.decode("utf-8-sig", "replace"))[0] if file else None


def _is_left_out(lesson: FoundLesson) -> bool:
    return bool(lesson.held_because) or not lesson.is_loaded


def _edited(side: Side, other: Side) -> Iterator[FoundLesson]:
    """The lessons that say something which the other side does not, however the two sides are divided."""
    said, versions = set(other.found.wordings.values()), {lesson.id: lesson.version for lesson in other.lessons}
    for lesson in side.lessons:
        if lesson.whole:
            names = {side.found.tree.name(path) for path in lesson.whole.paths}
            own, others = ({n: f for n, f in one.found.files.items() if is_among(n, names)} for one in (side, other))
            is_ignored = not others and lesson.id not in versions and not any(n in side.found.tree.names for n in own)
            is_edited = own != others and not is_ignored
        else:
            has_new_text = any(side.found.wordings[leaf] not in said for leaf in lesson.leaves)
            is_edited = has_new_text or versions.get(lesson.id, lesson.version) != lesson.version
        if is_edited:
            yield lesson


def _tried(found: Instructions, lessons: Sequence[FoundLesson]) -> tuple[TriedLesson, ...]:
    return tuple(
        TriedLesson(
            lesson=lesson.id,
            file=name_in(found, lesson.path),
            title=lesson.title,
            body=lesson.body,
            version=lesson.version,
            tokens=lesson.tokens,
            stays_because=lesson.stays_because,
            target_grade=lesson.target_grade or REWARD,
            forbids=forbids(lesson.body) or forbids(_lead_in(found, lesson)),
            spans=mentions.spans,
            commands=mentions.commands,
            paths=mentions.paths,
        )
        for lesson, mentions in zip(lessons, mentions_of(found, lessons), strict=True)
    )


def _lead_in(found: Instructions, lesson: FoundLesson) -> str:
    return found.marks[lesson.piece.parts[0]].lead_in if lesson.piece else ""


def _passages(file: InstructionFile, lessons: Sequence[FoundLesson]) -> tuple[Passage, ...]:
    """A frame belongs to a lesson if all of its leaves do."""
    by_leaf = {leaf: lesson.id for lesson in lessons for leaf in lesson.leaves}
    owners: dict[int, str | None] = {}
    for part in file.root.walk():
        ids = {by_leaf.get(leaf) for leaf in part.leaves}
        is_kept = file.keeps_title and part in (file.root, file.title)
        owners |= dict.fromkeys(part.frame, ids.pop() if len(ids) == 1 and not is_kept else None)
    runs = groupby(range(len(file.lines)), owners.__getitem__)
    return tuple(Passage(without_target_comments(file.text_of(lines)), lesson) for lesson, lines in runs)
