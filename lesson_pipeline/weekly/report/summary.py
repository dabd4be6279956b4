"""The report in short, in the page's words: `report.md`, and what a run prints when it ends."""

from collections.abc import Iterator
from pathlib import Path

from lesson_pipeline.core.output import DATABASE, REPORT, RESULTS
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.page.blocks import Block, Code, Item, Part, Summary, first_items
from lesson_pipeline.page.effect_words import tokens_words
from lesson_pipeline.page.markdown import to_markdown
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.weekly.report import (
    actions,
    changes,
    decisions,
    lookups,
    next_steps,
    overview,
    trend,
    trust,
    unproven,
)
from lesson_pipeline.weekly.report.decisions import settled
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import flip_sentence, main_effects, not_none

_MOST_TO_DOS, _MOST_OTHERS = 5, 3


def summarise(results: Results) -> Summary:
    """What both print."""
    found = [*_opening(results)]
    if results["is_healthy"]:
        advice = (_to_dos, _what_can_go, _settled, _changes, _unknown)
        middle = (_together, *advice) if unproven.together(results) else (*advice, _together)
        for each in (_first_steps, *middle, _trend, _flips):
            found += each(results)
    else:
        found += [Part("To do", [actions.ON_HOLD]), *_to_dos(results)]
    return Summary(f"Lessons: {lookups.title(results)}", results["headline"], [*found, _about_the_data(results)])


def render_markdown(results: Results) -> str:
    """`report.md`."""
    return to_markdown(summarise(results))


def print_summary(results: Results, out: Path) -> None:
    """The report in short, and where the data went."""
    screen = Screen()
    screen.summary(summarise(results))
    _print_funnel(screen, results)
    screen.line()
    screen.line(f"Open {out / REPORT} for the rest. Beside it are {DATABASE} and {RESULTS}.")


def _opening(results: Results) -> Iterator[Part]:
    """A cause comes before what follows from it."""
    doubts = trust.doubts(results)
    causes = [check for check in doubts if trust.is_cause(check, results)]
    titles = ["Mend this first", *(check["title"] for check in causes[1:])]  # The first one's is in the headline.
    lead: list[Block | None] = [
        f"{title}. {trust.mending(check, results)}" for title, check in zip(titles, causes, strict=False)
    ]
    for note in results["settings_to_add"]:
        lead += [f"{note['note']} {overview.ADD_SETTING}", Code(not_none(note["setting"]))]
    yield Part("", [*lead, overview.what_is_measured(results), f"{trust.label(results)} {results['trust']['reason']}"])
    yield Part("To mend", [f"{check['title']}. {check['detail']}" for check in doubts if check not in causes])


def _first_steps(results: Results) -> Iterator[Part]:
    if steps := next_steps.first_steps(results):
        meters = " ".join(f"{label}: {progress.text}." for label, progress in steps.meters.items())
        setting = Code(steps.setting) if steps.setting else None
        yield Part(f"What would help most: {steps.heading.lower()}", [steps.advice, setting, meters])


def _together(results: Results) -> Iterator[Part]:
    rows = unproven.together_rows(results)
    items = [Item("", f"{row.label}: {row.line}") for row in rows]
    yield Part(unproven.together_heading(results), [unproven.ALL_OFF, items] if rows else [])


def _to_dos(results: Results) -> Iterator[Part]:
    for group in actions.to_do_groups(results):
        items = [
            _lesson_item(step.lesson, results, step.reason, "" if group.shared_words else step.words)
            for step in group.steps
        ]
        shared = f"For each: {group.shared_words}" if group.shared_words and items[1:] else group.shared_words
        yield Part(
            f"To do: {group.heading.lower()}",
            [first_items(items, _MOST_TO_DOS), shared, *_command(group.command)],
        )
    yield Part("To do: prune", [actions.to_prune(results)])


def _settled(results: Results) -> Iterator[Part]:
    items = [_lesson_item(lesson, results, lesson["reason"]) for lesson in settled(results)]
    yield Part("Other clear effects", [first_items(items, _MOST_OTHERS)])


def _changes(results: Results) -> Iterator[Part]:
    items = [Item(first_few(line.lessons), line.summary) for line in changes.lines(results)]
    yield Part("Your changes", [first_items(items, _MOST_OTHERS)])


def _what_can_go(results: Results) -> Iterator[Part]:
    if found := unproven.pruning(results):
        items = [Item(row.label, row.text) for row in found.rows]
        yield Part(
            "What can go", [found.sentence, first_items(items, _MOST_OTHERS), found.caveat, *_command(found.command)]
        )
    else:
        yield Part("What can go", [unproven.left_out_sentence(results)])


def _unknown(results: Results) -> Iterator[Part]:
    if next_steps.first_steps(results):
        return
    blocks: list[Block | None] = [unproven.unknown_sentence(results)]
    if early := [lesson["lesson"] for lesson in decisions.early_signs(results)]:
        blocks.append([Item(first_few(early), "An early sign, which may still be chance.")])
    if suggestion := unproven.all_off_suggestion(results):
        blocks += [suggestion.text, Code(suggestion.setting)]
    yield Part("Still unknown", blocks)


def _trend(results: Results) -> Iterator[Part]:
    if results["week"]:
        size = results["tokens"]["per_session"]
        tokens = None if size is None else f"Lessons add an estimated {tokens_words(size)} a session."
        yield Part("Getting better?", [" ".join([str(trend.answer(results)), *trend.details(results)]), tokens])


def _flips(results: Results) -> Iterator[Part]:
    items = [Item(lesson["lesson"], flip_sentence(lesson, results)) for lesson in lookups.flips(results)]
    yield Part("Where the association points the wrong way", [first_items(items, _MOST_OTHERS)])


def _about_the_data(results: Results) -> Part:
    remarks = [
        f"{check['title']}. {check['detail']}" for check in trust.warnings(results) if check["gravity"] == "remark"
    ]
    noted = " ".join(f"{check['title']}." for check in trust.noted_checks(results))
    return Part(
        "About the data", [[Item("", text) for text in (*remarks, *lookups.plain_notes(results), noted) if text]]
    )


def _lesson_item(lesson: Lesson, results: Results, *texts: str) -> Item:
    figures = [effect.figures for effect in main_effects(lesson, results)]
    return Item(lesson["lesson"], " ".join(filter(None, texts)), figures)


def _command(command: actions.Command | None) -> list[Block]:
    return [f"{command.purpose}:", Code(command.line), actions.PREVIEW] if command else []


def _print_funnel(screen: Screen, results: Results) -> None:
    n = {row["step"]: row["count"] for row in results["funnel"]}

    def parts(*steps: str) -> str:
        return ", ".join(f"{n[step]:,} {step.replace('_', ' ')}" for step in steps if n[step]) or "none"

    def below(parent: str) -> list[str]:
        return [row["step"] for row in results["funnel"] if row["parent"] == parent][::-1]

    ingested = results["run"]["ingested"]
    screen.section(f"Data: {counted(ingested['lines_read'], 'line')} read in this run" if ingested else "Data")
    left_out = parts("no_reward", "never_answered", "stray_time", "not_instrumented")
    screen.columns(
        [
            (counted(n["lines_read"], "line"), parts(*below("lines_read"))),
            (counted(n["sessions"], "session"), f"{n['graded']:,} graded; left out: {left_out}"),
            (counted(n["pairs"], "coin flip"), parts(*below("pairs"))),
        ]
    )
