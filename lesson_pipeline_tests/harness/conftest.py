import io
import json
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest

from lesson_pipeline.harness.cli import main
from lesson_pipeline.harness.events.hook_events import Event, respond
from lesson_pipeline.harness.events.payload import MatchOptions
from lesson_pipeline.harness.places import SALT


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

    def send(self, text, session_id="session-1", event="UserPromptSubmit", clock=time.time, **options):
        """The context that the hook injects for one event."""
        output = respond(Event(event, session_id, text), self.path, MatchOptions(**options), clock)
        return output and output["hookSpecificOutput"]["additionalContext"]


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude home"))
    for name in ("LESSON_DROPOUT_EPSILON", "LESSON_SESSION_CATEGORY", "CASCADE_CATEGORY", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "my agent")


@pytest.fixture
def set_epsilon(monkeypatch):
    return lambda value: monkeypatch.setenv("LESSON_DROPOUT_EPSILON", str(value))


@pytest.fixture
def hook(workspace, monkeypatch, capsys):
    """Answers an event as `lesson-hook match` does, without the cost of a process."""

    def send(name, *options, session_id="session-1", **fields):
        payload = json.dumps({"hook_event_name": name, "session_id": session_id, **fields})
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(payload.encode())))
        assert main(["match", "--workspace", str(workspace.path), *options]) == 0
        output = json.loads(capsys.readouterr().out or "{}")
        return output | {"context": output.get("hookSpecificOutput", {}).get("additionalContext", "")}

    return send


@pytest.fixture
def command(workspace, program, monkeypatch, capsys):
    """What a command prints when it is typed in the workspace."""
    monkeypatch.chdir(workspace.path)
    monkeypatch.setattr("sys.argv", [str(program)])

    def run(*words, status=0):
        assert main([str(word) for word in words]) == status
        return capsys.readouterr().out

    return run


@pytest.fixture
def program():
    return Path(sysconfig.get_path("scripts"), "lesson-hook")


@pytest.fixture
def run_hook(program, workspace):
    def run(*arguments, stdin=""):
        command = [program, *arguments]
        return subprocess.run(command, input=stdin, cwd=workspace.path, capture_output=True, text=True, timeout=30)

    return run
