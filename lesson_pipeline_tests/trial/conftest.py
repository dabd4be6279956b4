import json
import subprocess

import pytest

from lesson_pipeline.trial import running
from lesson_pipeline.trial.command import conduct_trial
from lesson_pipeline.trial.running.loop import Limits

RULES = "# Rules\n\n## Style\n\nUse tabs, whatever the file has now.\n\n## Tests\n\nRun the tests twice.\n"


class Project:
    """A git repository whose CLAUDE.md has the sections claude/style and claude/tests."""

    def __init__(self, folder):
        self.path, self.out, self.outside, self.said = folder / "project", folder / "out", folder, []
        self.write("CLAUDE.md", RULES)
        self.git("init", "-q")
        self.describe()

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *words):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.run(["git", *identity, *words], cwd=self.path, check=True, capture_output=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Add the rule about tabs")

    def describe(self, *tasks, **options):
        def table(header, keys):
            return header + "".join(f"\n{key} = {json.dumps(value)}" for key, value in keys.items() if value) + "\n"

        usual = {"prompt": "Do it.", "check": "grep -q ."}
        text = table("[trial]", {"command": "cat"} | options)
        text += "".join(table("[[tasks]]", {"id": f"t{n}", **usual, **task}) for n, task in enumerate(tasks or [{}]))
        self.write("lesson-trial.toml", text)

    def trial(self, runs=None, against=None, seed=1, **limits):
        limits = None if runs is None else Limits(runs, **limits)
        return conduct_trial(self.path, self.out, against, limits, seed, self.said.append)

    def rows(self):
        path = self.out / "sessions/runs.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return sorted(map(json.loads, lines), key=lambda row: row["run"])


def withheld(row):
    return [entry["path"] for entry in row["withheld"]]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "PAUSE_SECONDS", (0, 0, 0))
    return Project(tmp_path)
