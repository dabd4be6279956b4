"""The agents that a trial can run: a preset for each client that we know, and any shell command."""

from pathlib import Path

from lesson_pipeline.trial.clients import claude_code, codex, gptme
from lesson_pipeline.trial.clients.headless import Headless, Preset
from lesson_pipeline.trial.clients.shell_command import ShellCommand

PRESETS: dict[str, Preset] = {"claude-code": claude_code, "codex": codex, "gptme": gptme}


def client_for(agent: str | None, command: str | None) -> Headless:
    """A trial file gives one of the two."""
    return PRESETS[agent] if agent else ShellCommand(str(command), tuple(PRESETS.values()))


def personal_places() -> list[Path]:
    """Every client's settings, logins, memory and transcripts on this machine. They need not exist."""
    return sorted({place for preset in PRESETS.values() for place in preset.personal_places()})
