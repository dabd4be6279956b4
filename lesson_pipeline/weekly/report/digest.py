"""The report in short. The terminal and the Markdown print these same parts, in the page's order and words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lesson_pipeline.core.wording import first_few
from lesson_pipeline.weekly.report import actions, changes, library, outlook, overview, reading, trend, trial, trust
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import flip_sentence, main_effects, settled, tokens_words

_MOST_TO_DOS, _MOST_OTHERS = 5, 3


class Item(NamedTuple):
    """An entry of a list. Its name is an id, such as a lesson's."""

    name: str
    text: str
    figures: Sequence[str] = ()


class Code(NamedTuple):
    """Lines to paste."""

    text: str


Block = str | Code | list[Item]


class Part(NamedTuple):
    """A heading, and what stands under it. An empty block is left out."""

    heading: str
    blocks: Sequence[Block | None]


def parts(results: Results) -> list[Part]:
    """All that follows the headline."""
    found = [*_opening(results)]
    if compared := reading.comparison_of(results):
        found.append(_comparison(compared, results))
    elif results["is_healthy"]:
        advice = (_to_dos, _settled, _changes, _what_can_go, _unknown)
        middle = (_together, *advice) if library.together(results) else (*advice, _together)
        for each in (_first_steps, *middle, _costs, _trend, _flips):
            found += each(results)
    else:
        found += [Part("To do", [actions.ON_HOLD]), *_to_dos(results)]
    found.append(_about_the_data(results))
    return [Part(part.heading, blocks) for part in found if (blocks := list(filter(None, part.blocks)))]


def _opening(results: Results) -> Iterator[Part]:
    """A cause comes before what follows from it."""
    doubts = trust.doubts(results)
    causes = [check for check in doubts if trust.is_cause(check, results)]
    titles = ["Mend this first", *(check["title"] for check in causes[1:])]  # The first one's is in the headline.
    lead: list[Block | None] = [
        f"{title}. {trust.mending(check, results)}" for title, check in zip(titles, causes, strict=False)
    ]
    for note in results["settings_to_add"]:
        lead += [f"{note['note']} {overview.ADD_SETTING}", Code(reading.known(note["setting"]))]
    yield Part("", [*lead, overview.what_is_measured(results), f"{trust.label(results)} {results['trust']['reason']}"])
    yield Part("To mend", [f"{check['title']}. {check['detail']}" for check in doubts if check not in causes])


def _comparison(compared: Lesson, results: Results) -> Part:
    rows = trial.comparison_rows(compared, results)
    items = [Item("", f"{row.label}: {row.effect} on these tasks. {row.text}") for row in rows]
    return Part(trial.comparison_title(compared), [items, *trial.comparison_advice(compared, results)])


def _first_steps(results: Results) -> Iterator[Part]:
    if steps := outlook.first_steps(results):
        meters = " ".join(f"{label}: {progress.text}." for label, progress in steps.meters.items())
        setting = Code(steps.setting) if steps.setting else None
        yield Part(f"What would help most: {steps.heading.lower()}", [steps.advice, setting, meters])


def _together(results: Results) -> Iterator[Part]:
    rows = library.together_rows(results)
    items = [Item("", f"{row.label}: {row.line}") for row in rows]
    yield Part(library.TOGETHER, [library.ALL_OFF, items] if rows else [])


def _to_dos(results: Results) -> Iterator[Part]:
    for group in actions.to_do_groups(results):
        items = [
            _lesson_item(step.lesson, results, step.reason, "" if group.shared_words else step.words)
            for step in group.steps
        ]
        shared = f"For each: {group.shared_words}" if group.shared_words and items[1:] else group.shared_words
        yield Part(
            f"To do: {group.heading.lower()}",
            [*_first(items, _MOST_TO_DOS), shared, *_command(group.command)],
        )
    yield Part("To do: prune", [actions.to_prune(results)])


def _settled(results: Results) -> Iterator[Part]:
    items = [_lesson_item(lesson, results, lesson["reason"]) for lesson in settled(results)]
    yield Part("Other clear effects", _first(items, _MOST_OTHERS))


def _changes(results: Results) -> Iterator[Part]:
    items = [Item(first_few(line.lessons), line.summary) for line in changes.lines(results)]
    yield Part("Your changes", _first(items, _MOST_OTHERS))


def _what_can_go(results: Results) -> Iterator[Part]:
    if found := library.pruning(results):
        items = [Item(row.label, row.text) for row in found.rows]
        yield Part(
            "What can go", [found.sentence, *_first(items, _MOST_OTHERS), found.caveat, *_command(found.command)]
        )


def _unknown(results: Results) -> Iterator[Part]:
    if outlook.first_steps(results):
        return
    blocks: list[Block | None] = [library.unknown_sentence(results)]
    if results["trial"]:
        blocks.append(trial.runs_needed(reading.unknown(results), results))
    if early := [lesson["lesson"] for lesson in reading.early_signs(results)]:
        blocks.append([Item(first_few(early), "An early sign, which may still be chance.")])
    if suggestion := library.all_off_suggestion(results):
        blocks += [suggestion.text, Code(suggestion.setting)]
    yield Part("Still unknown", blocks)


def _costs(results: Results) -> Iterator[Part]:
    if results["trial"]:
        items = [Item(row.label, row.line) for row in trial.cost_rows(results)]
        yield Part("What each lesson costs", _first(items, _MOST_OTHERS))


def _trend(results: Results) -> Iterator[Part]:
    if not results["trial"] and results["week"]:
        size = results["tokens"]["per_session"]
        tokens = None if size is None else f"Lessons add an estimated {tokens_words(size)} a session."
        yield Part("Getting better?", [" ".join([str(trend.answer(results)), *trend.details(results)]), tokens])


def _flips(results: Results) -> Iterator[Part]:
    if not results["trial"]:
        items = [Item(lesson["lesson"], flip_sentence(lesson, results)) for lesson in reading.flips(results)]
        yield Part("Where the association points the wrong way", _first(items, _MOST_OTHERS))


def _about_the_data(results: Results) -> Part:
    remarks = [
        f"{check['title']}. {check['detail']}" for check in trust.warnings(results) if check["gravity"] == "remark"
    ]
    noted = " ".join(f"{check['title']}." for check in trust.noted_checks(results))
    return Part(
        "About the data", [[Item("", text) for text in (*remarks, *reading.plain_notes(results), noted) if text]]
    )


def _lesson_item(lesson: Lesson, results: Results, *texts: str) -> Item:
    figures = [trial.figures(lesson, effect) for effect in main_effects(lesson, results)]
    return Item(lesson["lesson"], " ".join(filter(None, texts)), figures)


def _command(command: actions.Command | None) -> list[Block]:
    return [f"{command.purpose}:", Code(command.line), actions.PREVIEW] if command else []


def _first(items: list[Item], most: int) -> list[Block]:
    rest = [Item("", f"The full report has {len(items) - most:,} more.")] if items[most:] else []
    return [items[:most] + rest]
