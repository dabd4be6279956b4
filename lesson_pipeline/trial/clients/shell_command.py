"""Internal. Any shell command as the agent of a trial."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.trial.clients.headless import Ending, Launch, last_line

OWN_LIMIT_STATUS = 124
"""As the program `timeout` exits."""
USAGE_LIMIT_STATUS = 75
"""`EX_TEMPFAIL`, as gptme exits."""


@dataclass(frozen=True)
class ShellCommand:
    command: str

    def launch(self, copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
        return Launch(["sh", "-c", self.command], prompt, {})

    def login_variables(self) -> Collection[str]:
        return ("ANTHROPIC_*", "OPENAI_*", "CLAUDE_CODE_OAUTH_TOKEN", "GEMINI_API_KEY", "OPENROUTER_API_KEY")

    def read_ending(self, status: int | None, output: str, errors: str) -> Ending:
        if status == OWN_LIMIT_STATUS:
            return Ending(failure="reached a limit of its own")
        if status == USAGE_LIMIT_STATUS:
            return Ending(usage_limit=last_line(errors, output))
        if status:
            return Ending().stopped_by(f"it exited with status {status}: {last_line(errors, output)}")
        return Ending(output)
