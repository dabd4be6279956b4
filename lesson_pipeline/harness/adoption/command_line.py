"""Internal. The `lesson-hook match` command in a client's settings: writing one, and mending an earlier one."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PROGRAM = "lesson-hook"
HOW_TO_INSTALL = "Install it with `pipx install ./hook` or `uv tool install ./hook` in a clone of lesson-pipeline"
_MISSING = (
    f"{PROGRAM} is not on your PATH or does not start, so this session gets none of the rules in lessons/. "
    f"{HOW_TO_INSTALL}."
)
_WORD = r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;&|<>])+"""
_OUR_COMMAND = re.compile(rf"(?P<program>{_WORD})(?:(?<=lesson-hook)|(?<=lesson-hook['\"]))\s+match\b")
_FALLBACK = re.compile(r""" \|\| (?:true|echo '\{"systemMessage".*')$""")


class Command(NamedTuple):
    """The `lesson-hook match` that a client is to run."""

    program: str
    root: Path | None
    """`None` for settings that apply to every project. A team's command never names it."""
    root_was_given: bool
    plan: str | None
    agent_options: Sequence[str] = ()

    @property
    def is_for_team(self) -> bool:
        return self.program == PROGRAM

    def words(self) -> list[str]:
        pin = ["--workspace", str(self.root)] if self.root and not self.is_for_team else []
        return [self.program, "match", *self.agent_options, *pin, *(["--plan", self.plan] if self.plan else [])]

    def mend(self, earlier: str) -> str:
        """An earlier command with its own options and variables, the right workspace, and a program that will last."""
        mended = _FALLBACK.sub("", earlier) if self.is_for_team else earlier
        for option, value in zip(self.agent_options[::2], self.agent_options[1::2], strict=True):
            mended = _with_option(mended, option, value)
        if self.plan:
            mended = _with_option(mended, "--plan", self.plan)
        found = _OUR_COMMAND.search(mended)
        program = _as_path(found["program"]) if found else Path()
        if found and program.is_absolute() and (self.is_for_team or not _lasts(program)):
            mended = mended[: found.start()] + shlex.quote(self.program) + mended[found.end("program") :]
        if self.root and self.is_for_team:
            was_teams = is_teams(earlier) and not program.is_absolute()
            return mended if was_teams else _for_every_clone(mended, self.root)
        if self.root and (self.root_was_given or not pinned_workspace(earlier)):
            return _with_option(mended, "--workspace", str(self.root))
        return mended

    def at_event(self, line: str, event: str) -> str:
        """A team's command never fails, since status 2 blocks the prompt. A session's start says what is missing."""
        if not self.is_for_team:
            return line
        notice = json.dumps({"systemMessage": _MISSING})
        return f"{line} || echo '{notice}'" if event == "SessionStart" else f"{line} || true"


def lasting_program(running: str) -> str:
    """This program's full path, since a client's shell may not have its environment on the PATH."""
    installed = (shutil.which(PROGRAM, path=folder) for folder in os.get_exec_path())
    for program in (running, *filter(None, installed)):
        if _lasts(Path(program).absolute()):
            return os.path.abspath(program)
    raise ValueError(
        f"{running} is in a cache, which will be emptied, so the hook would stop working. "
        f"{HOW_TO_INSTALL}, and run that copy; or use --team, which writes no path"
    )


def is_ours(command: str) -> bool:
    return bool(_OUR_COMMAND.search(command))


def is_teams(command: str) -> bool:
    return is_ours(command) and bool(_FALLBACK.search(command))


def pinned_workspace(command: str) -> Path | None:
    """The existing folder to which a `lesson-hook match` command is tied, wherever it runs."""
    path = _full_path_after("--workspace", command) if is_ours(command) else None
    return path if path and os.path.exists(path) else None


def from_workspace(root: Path, path: Path) -> str:
    """How a team's command names a file. Raises `ValueError`."""
    if not path.is_relative_to(root):
        raise ValueError(f"a team's hook needs files in the workspace, where every clone has them; {path} is not")
    return path.relative_to(root).as_posix()


def _for_every_clone(command: str, root: Path) -> str:
    """One person's command without their machine's paths. Raises `ValueError`."""
    command = re.sub(_option("--workspace"), "", command)
    for option in ("--plan", "--thompson"):
        if path := _full_path_after(option, command):
            command = _with_option(command, option, from_workspace(root, path))
    if any(re.search(r"(^|[=>])/(?!dev/null)", word) for word in shlex.split(command)):
        raise ValueError(f"a team's hook must hold no path of this machine; take it out of your entry first: {command}")
    return command


def _full_path_after(option: str, command: str) -> Path | None:
    found = re.search(rf"\s{option}[=\s]\s*({_WORD})", command)
    return path if found and (path := _as_path(found[1])).is_absolute() else None


def _lasts(program: Path) -> bool:
    """`uvx` and `pipx run` start a program from a cache. uv also puts a cache's tag in environments that do last."""
    named = {os.environ.get(variable) for variable in ("UV_CACHE_DIR", "XDG_CACHE_HOME")}
    return os.path.exists(program) and not any(
        folder.name in (".cache", "Caches")
        or str(folder) in named
        or (os.path.exists(folder / "CACHEDIR.TAG") and not os.path.exists(folder / "pyvenv.cfg"))
        for folder in program.parents
    )


def _option(option: str) -> str:
    return rf"\s{option}(?:[=\s]\s*(?!-){_WORD})?"


def _with_option(command: str, option: str, value: str) -> str:
    text = f" {option} {shlex.quote(value)}"
    mended, n_replaced = re.subn(_option(option), lambda _: text, command, count=1)
    return mended if n_replaced else _OUR_COMMAND.sub(lambda found: found[0] + text, command, count=1)


def _as_path(word: str) -> Path:
    return Path(os.path.expanduser(shlex.split(word)[0]))
