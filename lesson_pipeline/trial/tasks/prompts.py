"""A commit's prompt, and the reasons why a person should read it before an agent is paid to try it."""

import builtins
import keyword
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.running.protection import is_test
from lesson_pipeline.trial.tasks.history import Lines, is_code

_NO_MESSAGE = "Make the change that this project needs next."
_FEWEST_TELLING_WORDS, _MOST_LINES_PER_WORD, _SHORTEST_QUOTED_LINE = 3, 20, 16
_ID_WORDS, _ID_LENGTH = 6, 60
_LOOSE_END = re.compile(r"(?:-(?:a|an|and|as|at|for|from|in|of|the|to|when|with)?)+$")
_NAME = re.compile(r"(?<![\w-])--[a-z][\w-]+|(?<!\w)[^\W\d]\w{2,}")
_STRING_OR_COMMENT = re.compile(
    r"""(?s:\"\"\".*?\"\"\"|/\*.*?\*/)|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|(?<!\S)(?:#|//|\* ).*"""
)
_LOOKS_LIKE_A_NAME = re.compile(r"--[\w-]+|\w*(?:[a-z]_[a-z]|[a-z][A-Z]|[A-Z]_[A-Z])\w*")
_DEFINITION = re.compile(r"\b(?:def|class|function|func|fn|fun|struct|enum|interface|type|trait|module) +(\w+)")
_KEYWORD_OR_ATTRIBUTE = re.compile(r"(?<=\.)\w+|\w+(?==[^=])")
_IMPORT = re.compile(r"(?m)^\s*from (\w+)[\w.]* import (\([^)]*|.*)")
_OF_PYTHON = frozenset((*dir(builtins), *keyword.kwlist, *sys.stdlib_module_names))
_QUOTED_CODE = re.compile(r"`([^`\n]+)`|(\w+(?:\.\w{2,})+|\w+\([^()\n]+\))")
_PRESCRIPTION = re.compile(r"(?i)\b(?:replace \S+ (?:with|by)|by (?:using|calling)|use \S+ instead of)\b[^.\n]*")
_FILLER = frozenset(
    "the and for with from into when that this some more also not now are was its all someone fix fixes fixed bug bugs "  # noqa: SIM905
    "issue issues regression problem minor small misc various cleanup cleanups clean refactor update updates improve "
    "improvements better performance tweak change changes release version bump wip chore feat patch test tests "
    "handling properly proper correct correctly document docs review comments feedback address code typo".split()
)

FindWords = Callable[[Collection[str]], Mapping[str, Collection[Path]]]
"""For each word, the files that had it before the commit."""


class Prompt(NamedTuple):
    text: str
    doubts: tuple[str, ...]
    """Each is a sentence for the user."""


@dataclass(frozen=True)
class Change:
    code: Lines
    tests: Lines
    new_files: Collection[Path]
    """Of the code."""
    old_code: str
    """The changed files, as they were."""


def prompt_for(message: str, change: Change, find_words: FindWords) -> Prompt:
    """`message` is clean already."""
    new, borrowed, said = _new_names(change, find_words), _of_the_language(change), _NAME.findall(message)
    needed = [name for name in new if name not in borrowed]
    errors = [name for name in new if name in borrowed and name.endswith(("Error", "Warning")) and name not in said]
    unsaid = ", ".join(f"`{name}`" for name in needed if name not in said)
    names = f"\n\nThe tests use these names, which the code does not have yet: {unsaid}." if unsaid else ""
    return Prompt((message or _NO_MESSAGE) + names, tuple(_doubts(message, change, needed, errors)))


def id_for(prompt: str, taken: Collection[str]) -> str:
    """From the prompt's first words, so that it tells nothing which the prompt does not."""
    words = re.findall(r"[^\W_]+", prompt.partition("\n")[0].lower())
    stem = _LOOSE_END.sub("", "-".join(words[:_ID_WORDS])[:_ID_LENGTH]) or "task"
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 2))) if name not in taken)


def _new_names(change: Change, find_words: FindWords) -> list[str]:
    """Those that the commit brings into both its code and its tests, so that no agent could guess them."""
    shared = _names_in(change.code.added) & _names_in(change.tests.added)
    # A test may name a new module in a string, as in `require("../lib/slug")`.
    shared |= _new_modules(change).intersection(_NAME.findall("\n".join(change.tests.added)))
    defined = set(_DEFINITION.findall("\n".join(change.code.added)))
    earlier = find_words(shared)
    # A word that only the old tests have is most likely the language's or a library's, unless the code defines it.
    return sorted(
        name
        for name, files in earlier.items()
        if not any(is_code(file) or (is_test(file) and name not in defined) for file in files)
    )


def _new_modules(change: Change) -> set[str]:
    return {name.parent.name if name.stem == "__init__" else name.stem for name in change.new_files}


def _of_the_language(change: Change) -> set[str]:
    """Python's own names, which no agent has to add. The `filter` of `load(filter=...)` is the project's."""
    code, tests = "\n".join(change.code.added), "\n".join(change.tests.added)
    imports = (names for module, names in _IMPORT.findall(f"{code}\n{tests}") if module in sys.stdlib_module_names)
    own = {*_DEFINITION.findall(code), *_KEYWORD_OR_ATTRIBUTE.findall(tests), *_new_modules(change)}
    return _names_in(imports).union(_OF_PYTHON) - own


def _names_in(lines: Iterable[str]) -> set[str]:
    """Without the words of comments and of strings, but for strings such as `--quiet` and `max_size`."""

    def name_only(found: re.Match[str]) -> str:
        text = found[1] or found[2] or ""
        return f" {text} " if _LOOKS_LIKE_A_NAME.fullmatch(text) else " "

    return set(_NAME.findall(_STRING_OR_COMMENT.sub(name_only, "\n".join(lines))))


def _doubts(message: str, change: Change, needed: Collection[str], errors: Sequence[str]) -> Iterator[str]:
    telling = {word for word in re.findall(r"(?<![\w.])[^\W\d]\w{2,}", message.lower()) if word not in _FILLER}
    telling -= {word for word in telling if re.fullmatch(r"v\d+", word)}
    if len(telling) < _FEWEST_TELLING_WORDS:
        yield "It may be too vague. Say what should happen, and what happens now."
    elif (n_lines := len(change.code.added)) > _MOST_LINES_PER_WORD * len(telling):
        yield f"It may be too vague for a change that adds {counted(n_lines, 'line')}. Say what the tests expect."
    if given := _given_away(message, change):
        yield f'It may give the fix away: "{given}". Say what is wrong, and not how to mend it.'
    if private := [name for name in needed if name.startswith("_") and not name.endswith("__")]:
        yield f"Its tests use the private name {first_few(private)}, so another sound solution may fail them."
    if errors:
        yield f"Its tests may expect {first_few(errors)}, which the prompt does not name. Say when it is raised."
    if texts := [f'"{text:.60}"' for text in _expected_texts(change) if text not in message]:
        yield f"Its tests may expect exact words that the prompt does not give: {first_few(texts, 2)}."


def _given_away(message: str, change: Change) -> str | None:
    """Words of the message that are new code. What the tests call is the task, and not its solution."""
    said, added, tested = " ".join(message.split()), "\n".join(change.code.added), "\n".join(change.tests.added)
    lines = (" ".join(line.split()) for line in change.code.added)
    quotes = [line for line in lines if len(line) >= _SHORTEST_QUOTED_LINE and re.search(r"\w ?[=(<>\[]", line)]
    quotes = [line for line in quotes if line.rstrip(";:{ ") in said and line not in " ".join(tested.split())]
    quotes += [
        code for found in _QUOTED_CODE.findall(message) if (code := "".join(found)) in added and code not in tested
    ]
    new_names = _names_in(change.code.added) - _names_in([change.old_code])
    prescribed = [one for one in _PRESCRIPTION.findall(message) if new_names.intersection(_NAME.findall(one))]
    return next((quote for quote in (*quotes, *prescribed) if quote not in change.old_code), None)


def _expected_texts(change: Change) -> list[str]:
    """Phrases that the new tests have in a string, and that only the new code has too."""
    strings = ("".join(found) for found in _STRING_OR_COMMENT.findall("\n".join(change.tests.added)))
    added = "\n".join(change.code.added)
    phrases = (text for text in dict.fromkeys(strings) if re.search(r"[^\W\d]{2} [^\W\d]{2}", text))
    return [text for text in phrases if text in added and text not in change.old_code]
