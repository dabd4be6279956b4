"""Which programs a shell command runs. This reads the usual shapes of a command line, and is no shell parser."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

Words = tuple[str, ...]

_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1\b|\Z)""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<skip>\#[^\n]*|\\\n|\d*[<>]+&?\s*[^\s;&|()]*)"""
    r"""|(?P<end>[;&|()`\n])"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()`<>])+)""",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
_SHELLS = ("sh", "bash", "zsh", "dash")
_NO_PROGRAM = re.compile(r"\w+=.*|[{}!$]|if|then|elif|else|fi|while|until|do|done|-.*|[\d.]+[smh]?", re.DOTALL)
_LAUNCHER = re.compile(
    r"(?:sudo|env|time|timeout|nice|nohup|exec|xargs|npx|bunx|uvx|python[\d.]* -m"
    r"|(?:uv|poetry|pipenv|pipx|pdm|hatch) run|(?:npm|pnpm|yarn|bundle) exec)(?= )"
)
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z:-]{1,20}")


@lru_cache(maxsize=100_000)
def invocations(command: str) -> tuple[Words, ...]:
    """The words of each simple command, from its program on. `uv run pytest` is also a run of `pytest`."""
    found: list[Words] = []
    words: list[str] = []
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\2", command) + "\n\n"):
        if token.lastgroup == "word":
            words.append(_QUOTED.sub(r"\1\2", token[0]) if "'" in token[0] or '"' in token[0] else token[0])
        elif token.lastgroup == "end":
            found += _programs_in(words)
            words = []
    return tuple(found)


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


@lru_cache(maxsize=100_000)
def programs(command: str) -> Words:
    """Each program, alone and with the word after it if that looks like a subcommand: `git` and `git commit`."""
    names = []
    for program, *rest in invocations(command):
        if _PROGRAM.fullmatch(program):
            names += [program, *(f"{program} {word}" for word in rest[:1] if _SUBCOMMAND.fullmatch(word))]
    return tuple(names)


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
