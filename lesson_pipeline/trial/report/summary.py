"""A trial's report in short, for the terminal and for `report.md`, which may be posted on a pull request."""

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.output import REPORT
from lesson_pipeline.core.paths import hide_home, shell_path
from lesson_pipeline.page.blocks import Block, Code, Item, Part, Summary, first_items
from lesson_pipeline.page.effect_words import tokens_words
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.trial.analysis.result import Comparison, LessonResult, Result, SlimResult
from lesson_pipeline.trial.report import decision, lesson_words, parts, phrases
from lesson_pipeline.trial.report.about import About, Report
from lesson_pipeline.trial.subject import Subject

_MOST_ITEMS = 30
_UNKNOWN = "Unknown does not mean useless. No effect is shown so far for"
_ADD_A_CHECK = "A `[[rules]]` check tells whether a rule is obeyed anyway or ignored, with no further runs."


def print_summary(result: Result, subject: Subject, about: About) -> None:
    """The words of `report.md`, and where the page is."""
    screen = Screen()
    screen.summary(summary_of(Report(result, subject, about)))
    screen.line()
    screen.line(f"The full report: {shell_path(str(about.out / REPORT))}")


def summary_of(report: Report, *, is_simulated: bool = False) -> Summary:
    result, command = report.result, decision.next_command(report)
    failed = [Item("", f"{check.title}. {check.detail}") for check in result.checks if not check.passed]
    if result.comparison:
        lessons = _edit_parts(result.comparison, report)
    else:
        lessons = _cut_parts(result.slim, report) if result.slim else _screen_parts(report)
    found = [
        Part(
            "What to do next",
            [decision.next_words(report), Code(command) if command else None, parts.patch_words(report)],
        ),
        Part("Checks that failed", [failed]),
        *parts.answer_parts(report),
        *lessons,
        Part("About the runs", [[Item("", note) for note in parts.run_notes(report)]]),
        Part("How far to trust this", [f"{decision.TRUST[result.trust.level]} {result.trust.reason}", decision.SCOPE]),
    ]
    title = ": ".join(decision.title(result)) + " (simulated data)" * is_simulated
    shared = [Part(part.heading, [_to_share(block) for block in part.blocks if block]) for part in found]
    return Summary(title, hide_home(decision.headline(report)), shared)


def _screen_parts(report: Report) -> list[Part]:
    found = []
    for category, kind in lesson_words.KINDS.items():
        lessons = [each for each in report.result.lessons if each.category == category]
        quiet = [each.lesson.lesson for each in lessons if category == "unknown" and _is_quiet(each)]
        items = [
            Item(each.lesson.lesson, lesson_words.reason(each, report))
            for each in lessons
            if each.lesson.lesson not in quiet
        ]
        rest = f"{_UNKNOWN} {phrases.names(quiet, _MOST_ITEMS)}. {_ADD_A_CHECK}" if quiet else None
        found.append(Part(f"{kind.label} ({len(lessons):,})", [items, rest]))
    return found


def _is_quiet(lesson: LessonResult) -> bool:
    """The user has asked nothing about it, with a check or a target, and it asks for no look."""
    return not (lesson.is_to_do or lesson.rules or lesson.lesson.target_grade != REWARD)


def _edit_parts(comparison: Comparison, report: Report) -> list[Part]:
    rows = [
        Item("", f"{row.label}: {row.text}", [str(row.effect)] if row.effect else [])
        for row in parts.metric_rows(comparison, report)
    ]
    return [
        Part("Before and after", [rows, parts.estimate_words(comparison)]),
        Part("The lessons that differ", [parts.edit_words(comparison), parts.edit_items(comparison, report)]),
    ]


def _cut_parts(slim: SlimResult, report: Report) -> list[Part]:
    goes, stays = [], []
    for each in report.result.lessons:
        name, tokens = each.lesson.lesson, each.lesson.tokens
        if name in slim.cut:
            size = "Its size is unknown." if tokens is None else f"About {tokens_words(tokens)}."
            goes.append(Item(name, " ".join([size, *lesson_words.findings(each, report)])))
        else:
            stays.append(Item(name, " ".join(lesson_words.in_short(each, report))))
    heading = "What goes" if slim.is_proved else "The proposed cut, which is not proved"
    return [
        Part(f"{heading} ({len(goes):,})", [goes]),
        Part(f"What stays ({len(stays):,})", [stays, parts.may_cut_words(report)]),
    ]


def _to_share(block: Block) -> Block:
    """Short enough for a comment, and with no home folder."""
    if isinstance(block, list):
        items = first_items(block, _MOST_ITEMS)
        return [item._replace(name=hide_home(item.name), text=hide_home(item.text)) for item in items]
    return Code(hide_home(block.text)) if isinstance(block, Code) else hide_home(block)
