"""The real clients, shut off from the machine's settings, keys and network. Run these with `make test-agents`."""

import json
import os
import subprocess
import sysconfig
import threading
import time
from pathlib import Path

import pytest

from agent_tests.scripted_model import NAME, ScriptedModel

SCRIPTS = Path(sysconfig.get_path("scripts"))

CODEX_SETTINGS = """
model = "{model}"
model_provider = "scripted"
analytics.enabled = false
features.plugins = false
projects."{project}".trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def pytest_sessionstart():
    interfaces = subprocess.run(["ip", "-json", "link", "show", "up"], capture_output=True, check=True).stdout
    is_alone = [link["ifname"] for link in json.loads(interfaces) if link] == ["lo"]
    if not is_alone or "CLIENTS" not in os.environ:
        pytest.exit("These tests need a network namespace that has only loopback. Run `make test-agents`.", 2)


class Project:
    """A git repository, a scratch home and a scripted model."""

    def __init__(self, folder, model):
        self.path, self.home, self.model = folder / "project", folder / "home", model
        for path in (self.path, self.home, folder / "tmp"):
            path.mkdir()
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(folder / "tmp"),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": "sk-ant-invented-for-these-tests",
            "ANTHROPIC_BASE_URL": model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "GPTME_TIKTOKEN_TIMEOUT": "0",  # Or gptme tries to download a tokenizer.
        }
        self.write(
            self.home / ".codex/config.toml", CODEX_SETTINGS.format(model=NAME, project=self.path, url=model.url)
        )
        self.run("git", "init", "-q")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_lesson(self, name, folder="lessons", **match):
        return self.write(
            f"{folder}/{name}.md", f"---\nmatch: {json.dumps(match)}\n---\nHere is advice about {name}.\n"
        )

    def run(self, *command, below=".", status=0, **variables):
        result = subprocess.run(
            command,
            cwd=self.path / below,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def ours(self, program, *words):
        return self.run(SCRIPTS / program, *words)

    def claude(self, prompt, *flags, **options):
        program = Path(os.environ["CLIENTS"], "claude/node_modules/.bin/claude")
        usual = f"--model {NAME} --permission-mode default --output-format stream-json --verbose".split()
        return self._converse(program, "-p", prompt, *flags, *usual, "--allowedTools=Bash,Read,Grep,Agent", **options)

    def codex(self, *words, **options):
        """The flag stands in for the user, who would trust the hooks once in the interactive client."""
        program = Path(os.environ["CLIENTS"], "claude/node_modules/.bin/codex")
        usual = ["exec", "--json", "--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        return self._converse(program, *usual, *words, **options)

    def gptme(self, *words, **options):
        program = Path(os.environ["CLIENTS"], "gptme/bin/gptme")
        usual = f"--non-interactive --model anthropic/{NAME} --tool-format markdown --workspace .".split()
        return self._converse(program, *usual, *words, **options)

    def _converse(self, *command, script=(), rate=0, **options):
        """The lessons in each request. `output` holds what the client printed."""
        self.model.script.extend(script)
        self.model.shown.clear()
        self.output = self.run(*command, LESSON_DROPOUT_EPSILON=str(rate), **options)
        assert not self.model.script, self.output
        return list(self.model.shown)

    def rows(self, log):
        lines = (line for path in self.path.glob(f"state/lesson-{log}/*") for line in path.read_text().splitlines())
        return sorted(map(json.loads, lines), key=lambda row: row.get("ts", 0))

    def flips(self):
        """The lesson, arm and rate of each coin, in order."""
        arms = ((arm, entry) for row in self.rows("dropout") for arm in ("matched", "withheld") for entry in row[arm])
        return [(entry["path"], arm, entry["effective_epsilon"]) for arm, entry in arms]

    def deliveries(self):
        return [entry["path"] for row in self.rows("trajectories") for entry in row["lessons"]]

    def wait_for_reward(self):
        for _ in range(600):
            if rewards := [row["reward"] for row in self.rows("outcomes") if "reward" in row]:
                return rewards[0]
            time.sleep(0.1)
        raise AssertionError(f"the grader stored no reward: {self.rows('outcomes')}")


@pytest.fixture
def project(tmp_path):
    with ScriptedModel() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield Project(tmp_path, model)
        model.shutdown()
