"""Internal. Any shell command as the agent of a trial."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.trial.clients.headless import PROVIDER_KEYS, Ending, Launch, Preset, last_line, rows_in

OWN_LIMIT_STATUS = 124
"""As the program `timeout` exits."""
USAGE_LIMIT_STATUS = 75
"""`EX_TEMPFAIL`, as gptme exits."""


@dataclass(frozen=True)
class ShellCommand:
    """It has the login of each client whose program it names, and may print a client's JSON stream."""

    command: str
    clients: Sequence[Preset]

    def project_settings(self, workspace: Path) -> Row:
        return {}

    def launch(
        self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None, project: Row | None = None
    ) -> Launch:
        parts = [client.log_in(home) for client in self._named_clients() if not _is_shown(client, home)]
        return Launch(
            ["sh", "-c", self.command],
            prompt,
            variables={name: value for part in parts for name, value in part.variables.items()},
            logins=[path for part in parts for path in part.logins],
            hidden=[path for part in parts for path in part.hidden],
            readable=[path for part in parts for path in part.readable],
        )

    def login_variables(self) -> Collection[str]:
        return (*PROVIDER_KEYS, *(name for client in self._named_clients() for name in client.login_variables()))

    def read_ending(self, status: int | None, output: str, errors: str) -> Ending:
        rows = rows_in(output)
        client = next((client for client in self.clients if client.wrote(rows)), None)
        told = client.read_ending(status, output, errors) if client else Ending()
        ending = Ending(output, told.amounts, told.model, told.commands)
        if status == OWN_LIMIT_STATUS:
            return ending._replace(failure="reached a limit of its own")
        if status == USAGE_LIMIT_STATUS:
            return ending._replace(usage_limit=told.usage_limit or last_line(errors, output))
        if told.failure or told.usage_limit or told.outage:  # After a pipe, the status may be 0 all the same.
            return ending._replace(failure=told.failure, usage_limit=told.usage_limit, outage=told.outage)
        if not status:
            return ending
        # A client may print warnings on standard error, and the error itself on standard output.
        last_words = [last_line(errors, output), *([last_line(output)] if self._named_clients() and not client else [])]
        endings = [ending.stopped_by(f"it exited with status {status}: {words}") for words in last_words]
        return next((one for one in endings if not one.crash), endings[0])

    def _named_clients(self) -> list[Preset]:
        programs = {word.rpartition("/")[2] for word in re.split(r"""[\s;&|()"']+""", self.command)}
        return [client for client in self.clients if client.PROGRAM in programs]


def _is_shown(client: Preset, home: Path) -> bool:
    """Whether the run has the user's own folder of this client, as it does with no sandbox."""
    usual = client.personal_places()[0]
    return (home / usual.relative_to(Path.home())).exists()
