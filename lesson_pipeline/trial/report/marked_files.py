"""The instruction files themselves, with each lesson marked: what it does, or whether it goes or stays, and why."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from lesson_pipeline.page.effects import Axes, Effect
from lesson_pipeline.trial.analysis.result import Comparison, LessonResult
from lesson_pipeline.trial.report import lesson_words, parts
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.subject import Passage


class Badge(NamedTuple):
    label: str
    tone: str = ""


class Mark(NamedTuple):
    """What stands in the margin beside a lesson."""

    lesson: str
    badge: Badge
    tokens: int | None
    said: Sequence[str]
    details: Sequence[str]
    """Folded away."""
    effect: Effect | None


class Stretch(NamedTuple):
    """Text of a file. Only the first stretch of a lesson has its mark, and text that is no lesson's has no badge."""

    text: str
    badge: Badge | None = None
    mark: Mark | None = None


class Difference(NamedTuple):
    """A lesson that an edit has changed. Each line is `del`, `ins` or `span`, and its text."""

    lesson: str
    words: str
    lines: Sequence[tuple[str, str]]


def files_of(report: Report, shows_text: bool) -> dict[str, list[Stretch]]:
    """By path. A lesson that is in none of the instruction files is shown under its own file's name."""
    documents = {path: list(passages) for path, passages in report.subject.documents.items()}
    placed = {passage.lesson for passages in documents.values() for passage in passages}
    for each in report.result.lessons:
        if each.lesson.lesson not in placed:
            documents.setdefault(each.lesson.file or "", []).append(Passage(each.lesson.body, each.lesson.lesson))
    marks = {each.lesson.lesson: _mark(each, report) for each in report.result.lessons}
    unused = dict(marks)

    def stretches(passages: Iterable[Passage]) -> Iterable[Stretch]:
        for passage in passages:
            name, text = passage.lesson or "", passage.text.strip("\r\n") if shows_text else ""
            if name in unused or text.strip():
                yield Stretch(text, marks[name].badge if name in marks else None, unused.pop(name, None))

    return {path: found for path, passages in documents.items() if (found := list(stretches(passages)))}


def badge_counts(report: Report) -> Counter[Badge]:
    """They add up to the number of lessons."""
    return Counter(_badge(each, report) for each in report.result.lessons)


def axes_of(report: Report) -> Axes:
    return Axes((lesson_words.average(each, report) for each in report.result.lessons), most_only=True)


def differences(comparison: Comparison, report: Report, shows_text: bool) -> list[Difference]:
    earlier = comparison.edit.earlier if comparison.edit else ()
    before, after = ({one.lesson: one.body for one in side if shows_text} for side in (earlier, report.subject.lessons))
    return [
        Difference(item.name, item.text, _lines(before.get(item.name, ""), after.get(item.name, "")))
        for item in parts.edit_items(comparison, report)
    ]


def _lines(before: str, after: str) -> list[tuple[str, str]]:
    old, new, lines = before.strip().splitlines(), after.strip().splitlines(), []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [("span" if kind == "equal" else "del", line) for line in old[old_start:old_end]]
        lines += [("ins", line) for line in new[new_start:new_end] if kind != "equal"]
    return lines


def _badge(lesson: LessonResult, report: Report) -> Badge:
    slim, kind = report.result.slim, lesson_words.KINDS[lesson.category]
    if slim is None:
        return Badge(kind.label, kind.tone)
    if lesson.lesson.lesson not in slim.cut:
        return Badge("Stays", "helps")
    return Badge("Goes", "hurts goes") if slim.is_proved else Badge("Not proved to go", "warn")


def _mark(lesson: LessonResult, report: Report) -> Mark:
    """A slim leads with each lesson's fate, and a screen with all its evidence."""
    evidence = lesson_words.evidence(lesson, report)
    if report.result.slim:
        said = lesson_words.in_short(lesson, report)
    else:
        advice = lesson_words.next_step(lesson) if lesson.is_to_do else None
        said = list(filter(None, [lesson_words.fate(lesson, report), *evidence, advice]))
    details = [
        text for text in dict.fromkeys([*evidence, *lesson_words.small_print(lesson, report)]) if text not in said
    ]
    effect = lesson_words.average(lesson, report)
    return Mark(lesson.lesson.lesson, _badge(lesson, report), lesson.lesson.tokens, said, details, effect)
