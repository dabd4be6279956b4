"""Internal. What a trial needs of an agent: how to start it with nobody at the terminal, and how its run ended."""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import tomlkit

from lesson_pipeline.catalog.documents import read_toml
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.log_files import Row, parse_row

FULL_CONTEXT = "filled its context window"
_MAX_CAUSE_LENGTH = 300
_OVERFLOW = re.compile(
    r"context[ _-](window|length|limit|size|overflow)|maximum context|(prompt|input|conversation) (is )?too long"
    r"|prompt_too_long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_USAGE_LIMIT = re.compile(
    r"(usage|rate|session|weekly|daily|monthly|hour|spend|spending)[ _-]?limit|hit your .{0,20}limit|quota"
    r"|too many requests|\b429\b|credit balance|out of (credits|extra usage)|resource_exhausted",
    re.IGNORECASE,
)
_OUTAGE = re.compile(
    r"connection|network|unreachable|timed out|resolve host|name resolution|\bE(CONN[A-Z]+|NOTFOUND|TIMEDOUT)\b"
    r"|overloaded|unavailable|bad gateway|server error|api[ _]error|\b(401|403|50[0234]|529)\b"
    r"|unauthori[sz]ed|authenticat|api[ _-]?key|\blog ?in\b|logged in|credentials",
    re.IGNORECASE,
)


class Launch(NamedTuple):
    words: list[str]
    given: str
    """Its standard input."""
    variables: dict[str, str]
    logins: Sequence[Path] = ()
    """The user's files and folders that the sandbox must show, writable, for the agent's login to work. Each exists."""


class Ending(NamedTuple):
    """At most one of `failure`, `usage_limit`, `outage` and `crash` is set. The last three give no score."""

    answer: str = ""
    amounts: Mapping[str, float] = {}
    model: str | None = None
    commands: Sequence[str] | None = None
    """The shell commands that the agent and its subagents ran, or `None` if the client does not tell."""
    failure: str | None = None
    """Why the run counts as failed, to follow "the agent": `reached its turn limit`."""
    usage_limit: str | None = None
    """What the agent said of a limit that holds up every run until it lifts."""
    outage: str | None = None
    """How its service or its login failed."""
    crash: str | None = None
    """Its last words, if it failed and we cannot tell why."""
    warning: str | None = None

    def stopped_by(self, error: str) -> Self:
        """The ending of a run that stopped with this error message."""
        said = error[:_MAX_CAUSE_LENGTH]
        if _OVERFLOW.search(error):
            return self._replace(failure=FULL_CONTEXT)
        if _USAGE_LIMIT.search(error):
            return self._replace(usage_limit=said)
        return self._replace(outage=said) if _OUTAGE.search(error) else self._replace(crash=said)


class Headless(Protocol):
    def launch(self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
        """Register the program `hook`, if any. This runs outside the sandbox, and may write in `copy` and `home`.

        The copy has another path in the sandbox, so nothing that is returned or written may hold its path. Raises
        `ValueError` if the user's settings cannot be read.
        """

    def login_variables(self) -> Collection[str]:
        """Wildcards of the variables that look like secrets, and that the agent's login needs."""

    def read_ending(self, status: int | None, output: str, errors: str) -> Ending:
        """`status` is `None` if the trial stopped the agent."""


class Preset(Headless, Protocol):
    """A client's module. It keeps the user's own instructions, memory and connectors out of the runs."""

    PROGRAM: str
    TELLS_COST: bool
    USUAL_ARGS: list[str]

    def personal_places(self) -> list[Path]:
        """Where the client keeps the user's settings, logins, memory and transcripts. They need not exist."""

    def objection(self, args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
        """What the user must change before it can run. A preset never lifts a safeguard by itself."""

    def differences(self, workspace: Path, args: Sequence[str]) -> list[str]:
        """Sentences on which settings of a real session the runs have, and which they lack."""


def reads_as_usage_limit(answer: str) -> bool:
    """Whether an answer is only a notice of a usage limit, as some agents print before they exit with 0."""
    return len(answer.strip()) <= _MAX_CAUSE_LENGTH and bool(_USAGE_LIMIT.search(answer))


def hooks_for(agent: Agent, hook: str) -> Row:
    """The settings that run the program `hook` on each of the agent's events."""
    entry = {"type": "command", "command": shlex.join([hook, "match", *agent.MATCH_OPTIONS])}
    return {"hooks": {event: [{"hooks": [entry | {"timeout": seconds}]}] for event, seconds in agent.EVENTS.items()}}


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


def link_logins(original: Path, folder: Path, names: Iterable[str]) -> list[Path]:
    """Link those of `names` that exist into `folder`, so that a token that the client renews stays the user's."""
    folder.mkdir(parents=True, exist_ok=True)
    found = [name for name in names if (original / name).exists()]
    for name in found:
        (folder / name).symlink_to((original / name).resolve())
    return [(original / name).resolve() for name in found]


def write_json(path: Path, settings: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings), "utf-8")


def copy_settings(original: Path, copy: Path, keys: Collection[str]) -> None:
    """Only these keys of a TOML file. Raises `DocumentError`."""
    settings = read_toml(original) if original.exists() else {}
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(tomlkit.dumps({key: settings[key] for key in settings if key in keys}), "utf-8")
