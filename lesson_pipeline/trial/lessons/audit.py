"""What the dry run says of the lessons: what is varied, what is not and why, and what looks wrong."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.catalog.instructions import AGENTS_FILE
from lesson_pipeline.core.paths import printable
from lesson_pipeline.core.text import decode
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.trial.lessons.describing import mentions_of, name_in
from lesson_pipeline.trial.lessons.finding import NOT_NAMED, FoundLesson
from lesson_pipeline.trial.lessons.instruction_file import without_item_mark
from lesson_pipeline.trial.lessons.loading import CLIENT_NAMES, CODEX_CAP_SETTING
from lesson_pipeline.trial.lessons.reading import Instructions
from lesson_pipeline.trial.lessons.sectioning import SHORTEST_COPY
from lesson_pipeline.trial.lessons.setups import SetUps
from lesson_pipeline.trial.subject import Edit

_MOST_NAMES = 30
_WIDEST_COLUMN = 48
_PROSE = (".md", ".txt", ".rst", "rules")


def audit(setups: SetUps, workspace: Path) -> Iterator[str]:
    """The lines hold users' text, so escape them for the terminal."""
    found, loaded = setups.found, [lesson for lesson in setups.lessons if lesson.is_loaded]
    varied = [lesson for lesson in loaded if not lesson.stays_because]
    if edit := setups.subject.edit:
        yield from _about_edit(edit, setups)
        varied = [lesson for lesson in varied if lesson.id in (*edit.added, *edit.reworded)]
        yield from (f"{one.id} is varied, although {_why_a_guard(one)}." for one in varied if one.safety_word)
    else:
        share = sum(lesson.tokens for lesson in varied) / max(setups.subject.total_tokens or 0, 1)
        yield f"{counted(len(varied), 'lesson')} to vary, each in a random half of the runs:"
        yield from _rows(found, varied)
        total = counted(setups.subject.total_tokens or 0, "token")
        yield f"They are {percent(min(share, 1))} of the instructions that the agent can load, about {total} in all."
    yield from _about_fixed(found, [lesson for lesson in loaded if lesson.stays_because])
    yield from _about_files(found)
    for lesson, mentions in zip(loaded, mentions_of(found, loaded), strict=True):
        if missing := mentions.missing_paths:
            yield f"{lesson.id} names {first_few(missing, 5)}, which {'do' if missing[1:] else 'does'} not exist."
    yield from _about_traces(setups, workspace, varied)


def _about_edit(edit: Edit, setups: SetUps) -> Iterator[str]:
    files = first_few([printable(name.as_posix()) for name in setups.differences], _MOST_NAMES)
    yield f"{edit.title}, with one coin for each run. They differ in: {files or 'nothing that is compared'}"
    for label, ids in (("Only today", edit.added), ("Only before", edit.removed), ("Reworded", edit.reworded)):
        if ids:
            yield f"  {label}: {first_few(ids, _MOST_NAMES)}"
    yield f"The agent can load about {edit.tokens_after:,} tokens today, against {edit.tokens_before:,} before."
    yield from setups.unmeasured


def _rows(found: Instructions, lessons: Sequence[FoundLesson]) -> Iterator[str]:
    width = min(max((len(lesson.id) for lesson in lessons), default=0), _WIDEST_COLUMN)
    for lesson in lessons:
        row = f"  {lesson.id:<{width}}  {_places_of(found, lesson)}, about {counted(lesson.tokens, 'token')}"
        if lesson.stays_because:
            yield f"{row}: {lesson.stays_because}"
            continue
        target = f", judged on {lesson.target_grade}" if lesson.target_grade else ""
        yield row + target + (f". Warning: {_why_a_guard(lesson)}" if lesson.safety_word else "")


def _why_a_guard(lesson: FoundLesson) -> str:
    return f'it says "{lesson.safety_word}", so it may be a safety rule, but `lessons` names it'


def _places_of(found: Instructions, lesson: FoundLesson) -> str:
    own = name_in(found, lesson.path)
    others = [name_in(found, file.path) for file in found.documents if not lesson.leaves.isdisjoint(file.wordings)]
    line = f":{lesson.piece.lines[0] + 1}" if lesson.piece else ""
    return " and ".join([own + line, *(name for name in others if name != own)])


def _about_fixed(found: Instructions, lessons: Sequence[FoundLesson]) -> Iterator[str]:
    unnamed = [lesson.id for lesson in lessons if lesson.stays_because == NOT_NAMED]
    if others := [lesson for lesson in lessons if lesson.stays_because != NOT_NAMED]:
        yield "Not varied:"
        yield from _rows(found, others)
    if unnamed:
        yield f"Not varied, because `lessons` does not name them: {first_few(unnamed, _MOST_NAMES)}"
    yield (
        "A safety rule is varied only if `lessons` has its exact id. No word list finds them all: "
        "leave any others out of `lessons`, or make them exempt."
    )


def _about_files(found: Instructions) -> Iterator[str]:
    def names(paths: Sequence[Path]) -> str:
        return first_few(list(dict.fromkeys(name_in(found, path) for path in paths)), _MOST_NAMES)

    unloaded = [file.path for file in found.documents if not file.is_loaded]
    unloaded += [one.file.path for one in found.file_lessons if not one.is_loaded]
    if unloaded:
        loaded = names([file.path for file in found.documents if file.is_loaded]) or "no instruction file"
        yield f"{CLIENT_NAMES[str(found.agent)]} loads {loaded}."
        yield f"Not varied, because {CLIENT_NAMES[str(found.agent)]} does not load them: {names(unloaded)}"
    held = {file.path for file in found.documents} | {path for one in found.file_lessons for path in one.paths}
    if content := sorted(found.loaded - held):
        yield f"Loaded but not varied, because they have other uses than to instruct this agent: {names(content)}"
    if found.personal:
        yield f"Personal files, which no run gets: {names(found.personal)}"
    for file in found.documents:
        if not found.agent and file.path.name == AGENTS_FILE and len(file.saved.as_bytes()) > found.cap:
            yield (
                f"Warning: Codex would read only the first {found.cap / 1024:g} KiB of {name_in(found, file.path)}. "
                'If the command starts Codex, use `agent = "codex"`, or withholding one lesson lets another in.'
            )
        if file.cut_at is not None:
            yield (
                f"Warning: Codex reads only the first {found.cap / 1024:g} KiB of its instructions, so it never gets "
                f"{name_in(found, file.path)} from line {file.cut_at + 1} on. That text is not varied, and withholding "
                f"a lesson does not let it in. Shorten the file, or raise `{CODEX_CAP_SETTING}` with -c in `args`."
            )


def _about_traces(setups: SetUps, workspace: Path, lessons: Sequence[FoundLesson]) -> Iterator[str]:
    """The lessons whose text, below any heading, is also in a document that no run goes without."""
    texts = {one.id: " ".join(without_item_mark(re.sub(r"\A#.*", "", one.body).strip()).split()) for one in lessons}
    texts = {lesson: text for lesson, text in texts.items() if len(text) >= SHORTEST_COPY}
    if not texts:
        return
    for name, document in _documents(setups, workspace, [lesson.id for lesson in lessons]):
        if traced := [lesson for lesson, text in texts.items() if text in document]:
            yield (
                f"Warning: The text of {first_few(traced)} is also in {printable(name.as_posix())}, "
                "where a run without it can still read it."
            )


def _documents(setups: SetUps, workspace: Path, withheld: Sequence[str]) -> Iterator[tuple[Path, str]]:
    files = setups.files([COMPARISON, *withheld])
    for name in sorted({*setups.found.tree.names, *files}):
        is_withheld = name not in files and setups.holds_instructions(name)
        if name.name.endswith(_PROSE) and not is_withheld and not (workspace / name).is_symlink():
            data = files[name].data if name in files else (workspace / name).read_bytes()
            yield name, " ".join(decode(data, "replace").split())
