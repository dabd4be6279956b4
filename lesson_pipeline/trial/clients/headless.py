"""Internal. What a trial needs of an agent: how to start it with nobody at the terminal, and how its run ended."""

import json
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import tomlkit

from lesson_pipeline.catalog.documents import read_toml
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.log_files import Row, parse_row

_MAX_CAUSE_LENGTH = 300


class Launch(NamedTuple):
    words: list[str]
    given: str
    """Its standard input."""
    variables: dict[str, str]


class Ending(NamedTuple):
    answer: str = ""
    amounts: Mapping[str, float] = {}
    model: str | None = None
    limit: str | None = None
    """Why the run counts as failed, to follow "the agent": `reached its turn limit`."""
    outage: str | None = None
    """Why the run says nothing about the agent."""
    warning: str | None = None


class Headless(Protocol):
    def launch(self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
        """Register the program `hook`, if any. It may write in the copy, and make the folder `home` for this run."""

    def read_ending(self, status: int | None, output: str, errors: str) -> Ending:
        """`status` is `None` if the trial stopped the agent."""


class Preset(Headless, Protocol):
    """A client's module. It keeps the user's own instructions and memory out of the runs."""

    PROGRAM: str
    TELLS_COST: bool
    USUAL_ARGS: list[str]

    def objection(self, args: Sequence[str], needs_hook: bool) -> str | None:
        """What the user must allow in `args` before it can run. A preset never lifts a safeguard by itself."""


def hooks_for(agent: Agent, hook: str) -> bytes:
    """A settings file that runs the program `hook` on each of the agent's events."""
    entry = {"type": "command", "command": shlex.join([hook, "match", *agent.MATCH_OPTIONS])}
    hooks = {event: [{"hooks": [entry | {"timeout": seconds}]}] for event, seconds in agent.EVENTS.items()}
    return json.dumps({"hooks": hooks}).encode()


def rows_in(output: str) -> list[Row]:
    """The lines that are JSON objects. A client may print others between them."""
    return list(filter(None, map(parse_row, output.encode().splitlines())))


def last_line(*outputs: str) -> str:
    """Of the first of them that is not blank."""
    said = next(filter(None, map(str.strip, outputs)), "it printed nothing")
    return said.rpartition("\n")[2][:_MAX_CAUSE_LENGTH]


def totals(**amounts: Iterable[object]) -> dict[str, float]:
    """Each amount's sum. One that comes to 0 is left out: that is what a client prints when it does not know."""
    sums = {name: sum(one for one in parts if isinstance(one, int | float)) for name, parts in amounts.items()}
    return {name: total for name, total in sums.items() if 0 < total < float("inf")}


def link_all_but(original: Path, mirror: Path, left_out: Collection[str]) -> None:
    """Make a folder that is the user's own in all but the paths left out, so that their tools still work in it."""
    mirror.mkdir(0o700, parents=True)
    for entry in original.iterdir() if original.is_dir() else ():
        below = [name.partition("/")[2] for name in left_out if name.startswith(f"{entry.name}/")]
        if below:
            link_all_but(entry, mirror / entry.name, below)
        elif entry.name not in left_out:
            (mirror / entry.name).symlink_to(entry)


def copy_settings(original: Path, copy: Path, keys: Collection[str]) -> None:
    """Only these keys of a TOML file. Raises `DocumentError`."""
    settings = read_toml(original) if original.exists() else {}
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(tomlkit.dumps({key: settings[key] for key in settings if key in keys}), "utf-8")
