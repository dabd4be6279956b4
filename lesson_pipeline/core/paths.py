"""Internal. Resolving paths, and showing them."""

import glob
import os
import re
import shlex
from functools import cache
from pathlib import Path

_USUAL_HOMES = (
    r"(?:/mnt/[a-z]|/var|/usr|/export)?/(?:home|Users)/[\w@$+-]+(?:\.[\w@$+-]+)*",
    r"[A-Za-z]:[\\/]+Users[\\/]+(?:[\w. -]+(?=[\\/])|[\w.-]+)",
    "/root",
)


def realpath(path: Path) -> Path:
    """With every link followed. Unlike `Path.resolve`, it accepts a loop of links."""
    return Path(os.path.realpath(path))


def printable(name: str) -> str:
    """A file name as valid Unicode: bytes that are not UTF-8 become escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def shown(path: Path, source: Path) -> str:
    """A path as results name it: relative to the source folder if inside it."""
    root = source if source.is_dir() else source.parent
    return printable((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def hide_home(text: str) -> str:
    """`text` with every home folder, this user's or a teammate's, written as `~`.

    Claude Code also spells the home folder into a folder's name, as `-home-ada-app`. That becomes the wildcard `*-app`.
    """
    if "/" not in text and "\\" not in text:
        return text
    parts = _home_pattern(os.environ.get("HOME")).split(text)
    hidden = "~".join(parts[::2])
    for home in set(parts[1::2]):
        if (spelt := _as_one_name(home)) in hidden:
            hidden = re.sub(rf"(?<=[\\/]){spelt}(?![A-Za-z0-9])", "*", hidden)
    return hidden


def signs_of_home() -> list[str]:
    """A text that has none of these needs no `hide_home`."""
    return ["/home/", "Users", "/root", *_own_home()]


def shell_path(path: str) -> str:
    """A path to type into a shell, with no home folder in it."""
    hidden = hide_home(path)
    if hidden.startswith("~/"):
        return f"~/{shlex.quote(hidden[2:])}"
    return hidden if hidden == "~" else shlex.quote(hidden)


def find_hidden(path: str) -> str:
    """The file that a path from `hide_home` stands for, if it is in this user's home folder; or else that path."""
    pattern = glob.escape(os.path.expanduser(path)).replace("[*]", "*")
    return min(glob.glob(pattern), default=path) if path.startswith("~") else path


def _own_home() -> list[str]:
    own = os.path.expanduser("~")
    return sorted({own, os.path.realpath(own)} - {"/", "~"}, key=len, reverse=True)


@cache
def _home_pattern(home_variable: str | None) -> re.Pattern[str]:
    """A home folder that starts a path and is not the start of a longer name. It is cached for each value of HOME."""
    return re.compile(rf"(?<![\w.~*-])({'|'.join([*map(re.escape, _own_home()), *_USUAL_HOMES])})(?![\w-]|\.\w)")


@cache
def _as_one_name(home: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", home)
