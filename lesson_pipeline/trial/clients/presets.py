"""The agents that a trial can run: a preset for each client that we know, and any shell command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.trial.clients import claude_code, codex, gptme
from lesson_pipeline.trial.clients.headless import Ending, Headless, Launch, Preset, last_line

PRESETS: dict[str, Preset] = {"claude-code": claude_code, "codex": codex, "gptme": gptme}
LIMIT_STATUS = 124
"""As the program `timeout` exits."""


@dataclass(frozen=True)
class ShellCommand(Headless):
    """Its failure may be an outage or a mistyped command, so it is no score unless it says that it met a limit."""

    command: str

    def launch(self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
        return Launch(["sh", "-c", self.command], prompt, {})

    def read_ending(self, status: int | None, output: str, errors: str) -> Ending:
        if status == LIMIT_STATUS:
            return Ending(limit="reached a limit of its own")
        if status:
            return Ending(outage=f"it exited with status {status}: {last_line(errors, output)}")
        return Ending(output)
