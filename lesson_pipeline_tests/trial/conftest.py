import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count

import pytest

from lesson_pipeline.trial import command
from lesson_pipeline.trial.command import Request, conduct_trial
from lesson_pipeline.trial.ledger.entries import Footprint
from lesson_pipeline.trial.running import setbacks
from lesson_pipeline.trial.running.loop import Limits
from lesson_pipeline.trial.running.orders import Outcome, Pool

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

    def describe(self, *tasks, rules=(), **options):
        def table(header, keys):
            lines = (f"\n{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None)
            return header + "".join(lines) + "\n"

        usual = {"prompt": "Do it.", "check": "grep -q ."}
        text = table("[trial]", {"command": "cat", "sandbox": has_sandbox()} | options)
        text += "".join(table("[[tasks]]", {"id": f"t{n}", **usual, **task}) for n, task in enumerate(tasks or [{}]))
        self.write("lesson-trial.toml", text + "".join(table("[[rules]]", rule) for rule in rules))

    def trial(self, runs=None, *, budget=None, jobs=1, seed=1, **request):
        limits = None if runs is None else Limits(runs, budget, jobs)
        return conduct_trial(Request(self.path, self.out, limits, seed=seed, **request), self.said.append)

    def rows(self):
        path = self.out / "sessions/runs.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return sorted(map(json.loads, lines), key=lambda row: row["run"])

    def printed(self, run=1, name="agent.out"):
        return (self.out / f"runs/{run:05}" / name).read_text()

    def counter(self):
        """A folder that runs may write to, for `writable`."""
        (self.outside / "shared").mkdir(exist_ok=True)
        return str(self.outside / "shared")


def withheld(row):
    return [entry["path"] for entry in row["withheld"]]


@cache
def has_sandbox():
    if sys.platform == "darwin" or os.environ.get("REQUIRE_SANDBOX"):
        return True
    words = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(words, capture_output=True).returncode


needs_sandbox = pytest.mark.skipif(not has_sandbox(), reason="bubblewrap is not installed, or cannot start here")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(setbacks, "PAUSE_FOR_EACH_LOSS", 0)
    monkeypatch.setattr(setbacks, "FIRST_LIMIT_PAUSE", 0.05)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Project(tmp_path)


def passed(**more):
    return Outcome(reward=1, footprint=Footprint(changed=("solved",)), **more)


def failed(**more):
    return Outcome(reward=0, footprint=Footprint(), check="exited with status 1: Not solved", **more)


@pytest.fixture
def stand_in(monkeypatch):
    """Has `agent(n, rules)` give the outcome of the nth attempt, with no copy and no process.

    Returns the list to which each attempt's rules are added.
    """

    def use(agent):
        given, numbers = [], count(1)

        def attempt(order):
            if order.instead_of_agent is not None:
                return failed(check_status=1)
            given.append(rules := b"".join(file.data for file in order.lessons.values()).decode())
            return agent(next(numbers), rules)

        @contextmanager
        def pool(project, write_code, jobs):
            with ThreadPoolExecutor(jobs) as executor:
                yield Pool(executor, attempt, jobs)

        monkeypatch.setattr(command, "local_pool", pool)
        return given

    return use
