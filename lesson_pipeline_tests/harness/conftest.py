import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from lesson_pipeline.harness.claude_code import Event, respond
from lesson_pipeline.harness.workspace import SALT


class Workspace:
    """A workspace with a fixed salt, so that every coin in a test is repeatable."""

    def __init__(self, path):
        self.path = path
        self.write(SALT, '{"version": 1, "salt": "test"}\n')

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def add_lesson(self, lesson, body=None, **front_matter):
        return self.write(
            f"lessons/{lesson}.md", f"---\n{json.dumps(front_matter)}\n---\n{body or f'Body of {lesson}.'}"
        )

    def rows(self, log):
        files = sorted(self.path.glob(f"state/lesson-{log}/*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def arms(self):
        """The kept and the withheld lessons of each dropout row."""
        return [
            tuple([entry["path"] for entry in row[arm]] for arm in ("matched", "withheld"))
            for row in self.rows("dropout")
        ]

    def send(self, text, session_id="session-1", event="UserPromptSubmit", **options):
        """The context that the hook injects for one event."""
        output = respond(Event(event, session_id, text), self.path, **options)
        return output and output["hookSpecificOutput"]["additionalContext"]


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in ("LESSON_DROPOUT_EPSILON", "LESSON_SESSION_CATEGORY", "CASCADE_CATEGORY", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "my agent")


@pytest.fixture
def set_epsilon(monkeypatch):
    return lambda value: monkeypatch.setenv("LESSON_DROPOUT_EPSILON", str(value))


@pytest.fixture
def program():
    return Path(sysconfig.get_path("scripts"), "lesson-hook")


@pytest.fixture
def run_hook(program, workspace):
    def run(*arguments, stdin=""):
        command = [program, *arguments]
        return subprocess.run(command, input=stdin, cwd=workspace.path, capture_output=True, text=True, timeout=30)

    return run
