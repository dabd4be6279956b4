"""Which programs a shell command runs. This reads the usual shapes of a command line, and is no shell parser."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

Words = tuple[str, ...]

_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1\b|\Z)""", re.DOTALL | re.MULTILINE)
_WORD = r"""(?:[^\s;&|()`<>'"\\]+|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\\.|['"])+"""
_NO_WORD = r"\#[^\n]*|\\\n|\d*[<>]+&?[ \t]*[^\s;&|()]*"
"""A comment, a line that goes on, or a redirection."""
_SIMPLE_COMMAND = re.compile(rf"(?:[ \t]*(?:{_NO_WORD}|{_WORD}))+", re.DOTALL)
_WORDS = re.compile(rf"{_NO_WORD}|({_WORD})", re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
_REMEMBERED = 100_000
_SHELLS = ("sh", "bash", "zsh", "dash")
_NO_PROGRAM = re.compile(r"\w+=.*|[{}!$]|if|then|elif|else|fi|while|until|do|done|-.*|[\d.]+[smh]?", re.DOTALL)
_LAUNCHER = re.compile(
    r"(?:sudo|env|time|timeout|nice|nohup|exec|xargs|npx|bunx|uvx|python[\d.]* -m"
    r"|(?:uv|poetry|pipenv|pipx|pdm|hatch) run|(?:npm|pnpm|yarn|bundle) exec)(?= )"
)
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z:-]{1,20}")


@lru_cache(maxsize=_REMEMBERED)
def invocations(command: str) -> tuple[Words, ...]:
    """The words of each simple command, from its program on. `uv run pytest` is also a run of `pytest`."""
    text = _HERE_DOCUMENT.sub(r"\2", command) if "<<" in command else command
    return tuple(words for simple in _SIMPLE_COMMAND.findall(text) for words in _of_simple_command(simple))


@lru_cache(maxsize=_REMEMBERED)
def _of_simple_command(text: str) -> tuple[Words, ...]:
    words = filter(None, _WORDS.findall(text))
    return tuple(_programs_in([_QUOTED.sub(r"\1\2", word) if "'" in word or '"' in word else word for word in words]))


def _programs_in(words: list[str]) -> Iterator[Words]:
    start = next((place for place, word in enumerate(words) if not _NO_PROGRAM.fullmatch(word)), None)
    if start is None:
        return
    program, rest = words[start].rpartition("/")[2], words[start + 1 :]
    if program in _SHELLS and len(rest) > 1 and re.fullmatch("-[a-z]*c", rest[0]):
        yield from invocations(rest[1])
        return
    yield (program, *rest)
    if launcher := _LAUNCHER.match(" ".join([program, *rest[:2]])):
        yield from _programs_in(rest[launcher[0].count(" ") :])


def programs(command: str) -> list[str]:
    """Each program, alone and with the word after it if that looks like a subcommand: `git` and `git commit`."""
    return [name for words in invocations(command) for name in _names(words[:2])]


@lru_cache(maxsize=_REMEMBERED)
def _names(words: Words) -> Words:
    if not _PROGRAM.fullmatch(words[0]):
        return ()
    return (words[0], *(f"{words[0]} {word}" for word in words[1:] if _SUBCOMMAND.fullmatch(word)))


def runs_pattern(command: str, pattern: str) -> bool:
    """Whether it runs the pattern's program with the pattern's other words, in that order. They may have wildcards.

    So `git push --force` is found in `git push origin --force`, and `pip install` is not in `uv pip install`. A pattern
    that is only an option, such as `--no-verify`, is found in any program's words.
    """
    wanted = invocations(pattern) or (("*", *pattern.split()),)
    return all(any(_has_words(words, parts) for words in invocations(command)) for parts in wanted)


def _has_words(words: Words, parts: Words) -> bool:
    rest = iter(words[1:])
    return fnmatchcase(words[0], parts[0]) and all(any(fnmatchcase(word, part) for word in rest) for part in parts[1:])
