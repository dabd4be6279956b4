"""Internal. What a trial needs of an agent: how to start it with nobody at the terminal, and how its run ended."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.log_files import Row, parse_row

FULL_CONTEXT, TURN_LIMIT = "filled its context window", "reached its turn limit"
PROVIDER_KEYS = (
    *("ANTHROPIC_*", "OPENAI_*", "AZURE_OPENAI_*", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY"),
    *(f"{name}_API_KEY" for name in ("GEMINI", "GOOGLE", "OPENROUTER", "MISTRAL", "GROQ", "DEEPSEEK", "XAI")),
    *(f"{name}_API_KEY" for name in ("TOGETHER", "FIREWORKS", "CEREBRAS", "MOONSHOT", "NVIDIA", "LLM")),
)
"""Wildcards of the variables that hold the usual model providers' keys."""
LOGS_FOLLOW = "--- From the logs that the agent left ---"
_MAX_CAUSE_LENGTH = 300
_FAILURE_BY_PATTERN = {
    r"context[ _-](window|length|limit|size|overflow)|maximum context|(prompt|input|conversation)[ _](is )?too[ _]long"
    r"|exceeds the maximum number of tokens": FULL_CONTEXT,
    r"max(imum)?[ _-](number of )?(turns|steps|iterations)|\b(turn|step|iteration)[ _-]limit": TURN_LIMIT,
    r"output token maximum|max_output_tokens": "wrote a longer reply than its model allows",
}
_USAGE_LIMIT = re.compile(
    r"(usage|rate|session|weekly|daily|monthly|hour|spend|spending)[ _-]?limit[ _-]?(has been |was |is )?"
    r"(reached|exceeded|hit|error)|rate[ _-]limited|(hit|reached|exceeded) your .{0,30}(limit|quota)"
    r"|(?<!disk )quota[ _](exceeded|exhausted)|insufficient[ _](quota|credits)|resource_exhausted|too many requests"
    r"|(error|status|code|http)\W{1,3}429\b|credit balance is too low|out of (credits|extra usage)",
    re.IGNORECASE,
)
_OUTAGE = re.compile(
    r"connect(ion|ing)?\b|network|unreachable|timed out|resolve host|name resolution|\bE(CONN[A-Z]+|NOTFOUND|TIMEDOUT)"
    r"|overloaded|high demand|at capacity|unavailable|bad gateway|server error|api[ _]error|stream disconnected"
    r"|(error|status|code|http)\W{1,3}(401|403|5\d\d)\b"
    r"|unauthori[sz]ed|authenticat|api[ _-]?key|\blog ?in\b|logged in|sign in|credentials",
    re.IGNORECASE,
)


class Launch(NamedTuple):
    """The sandbox first shows `logins`, then hides `hidden`, then shows `readable`, each at its own path."""

    words: list[str]
    given: str
    """Its standard input."""
    variables: dict[str, str]
    logins: Sequence[Path] = ()
    """The user's files and folders that the agent's login must be able to write."""
    hidden: Sequence[Path] = ()
    """What else those folders hold, such as transcripts."""
    readable: Sequence[Path] = ()
    """Programs that the agent needs, and that lie among the user's settings."""


class Ending(NamedTuple):
    """At most one of `failure`, `usage_limit`, `outage` and `crash` is set. The last three give no score."""

    answer: str = ""
    amounts: Mapping[str, float] = {}
    model: str | None = None
    commands: Sequence[str] | None = None
    """The shell commands that the agent and its subagents ran or tried to run, or `None` if it does not tell."""
    failure: str | None = None
    """Why the run counts as failed, to follow "the agent": `reached its turn limit`."""
    usage_limit: str | None = None
    """What the agent said of a limit that holds up every run until it lifts."""
    outage: str | None = None
    """How its service or its login failed."""
    crash: str | None = None
    """Its last words, if it failed and we cannot tell why."""
    warning: str | None = None

    def stopped_by(self, error: str, is_from_service: bool = False) -> Self:
        """The ending of a run that stopped with this error message."""
        said = error[:_MAX_CAUSE_LENGTH]
        for pattern, failure in _FAILURE_BY_PATTERN.items():
            if re.search(pattern, error, re.IGNORECASE):
                return self._replace(failure=failure)
        if _USAGE_LIMIT.search(error):
            return self._replace(usage_limit=said)
        return self._replace(outage=said) if is_from_service or _OUTAGE.search(error) else self._replace(crash=said)


class Headless(Protocol):
    def project_settings(self, workspace: Path) -> Row:
        """What a real session has in `workspace` and would lack in a copy, for `launch`. It holds no secret."""

    def launch(
        self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None, project: Row | None = None
    ) -> Launch:
        """Register the program `hook`, if any. This runs outside the sandbox, and may write in `copy` and `home`.

        The copy has another path in the sandbox, so nothing that is returned or written may hold its path.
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
        """Where the client keeps the user's settings, logins, memory and transcripts. They need not exist.

        The first is its usual folder in the user's home.
        """

    def log_in(self, home: Path) -> Launch:
        """Give `home` the user's login and model, and none of their other settings. The result has no `words`."""

    def wrote(self, rows: Sequence[Row]) -> bool:
        """Whether these rows are this client's JSON stream."""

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


def then_printing(words: Sequence[str], folder: Path, files: str, lines: str) -> list[str]:
    """Run `words`, and add to their output the `lines` (a regular expression) of the logs that they left."""
    search = shlex.join(["find", str(folder), "-path", files, "-exec", "grep", "-hE", lines, "{}", "+"])
    return [
        "sh",
        "-c",
        f'"$@"; status=$?; echo; echo "{LOGS_FOLLOW}"; {search} 2>/dev/null; exit $status',
        "sh",
        *words,
    ]


def stream_and_logs(output: str) -> tuple[list[Row], list[Row]]:
    """The rows that the client printed, and those that `then_printing` added."""
    stream, _, logs = output.partition(f"\n{LOGS_FOLLOW}\n")
    return rows_in(stream), rows_in(logs)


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


def values_of(args: Sequence[str], *flags: str) -> list[str]:
    """The words that follow any of these flags, as in `--tools a b`, `--tools=a` or `-ta`."""
    values, follows_flag = [], False
    for word in args:
        if word.startswith("-"):
            flag, value = _flag_in(word)
            follows_flag = flag in flags and value is None
            values += [value] if flag in flags and value is not None else []
        elif follows_flag:
            values.append(word)
    return values


def flag_objection(args: Sequence[str], reason_by_flag: Mapping[str, str]) -> str | None:
    flags = (_flag_in(word)[0] for word in args if word.startswith("-"))
    flag = next((flag for flag in flags if flag in reason_by_flag), None)
    return flag and f"with {flag}, {reason_by_flag[flag]}. Take it out of `args`."


def _flag_in(word: str) -> tuple[str, str | None]:
    if not word.startswith("--"):
        return word[:2], word[2:].removeprefix("=") or None
    flag, equals, value = word.partition("=")
    return flag, value if equals else None


def is_on(value: object) -> bool:
    """As the clients read a variable."""
    return str(value).strip().lower() in ("1", "true", "yes", "on")
