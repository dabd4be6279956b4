"""An interactive client in a tmux server of its own, typed into as a person would."""

import json
import os
import subprocess
import time
from pathlib import Path

from agent_tests.scripted_model import NAME, say

PATIENCE_SECONDS = 60
FLAGS = {
    "claude": ["--model", NAME, "--permission-mode", "default", "--allowedTools=Bash"],
    "codex": ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"],
}


class Terminal:
    def __init__(self, project, rate, client):
        self.project, self._n_answers = project, 0
        first_start = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [project.environment["ANTHROPIC_API_KEY"][-20:]]},
            "projects": {str(project.path): {"hasTrustDialogAccepted": True}},
        }
        project.write(project.home / ".claude.json", json.dumps(first_start))
        command = [Path(os.environ["CLIENTS"], "claude/node_modules/.bin", client), *FLAGS[client]]
        size, variable = ["-x", "160", "-y", "50"], ["-e", f"LESSON_DROPOUT_EPSILON={rate}"]
        self._tmux("new-session", "-d", *size, *variable, "-c", project.path, *command)
        self.wait_for("for shortcuts")

    def _tmux(self, *words):
        # The socket's path is relative, because a whole one may be too long for a socket.
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *words]
        options = {"cwd": self.project.home, "env": self.project.environment, "capture_output": True, "text": True}
        return subprocess.run(command, **options).stdout

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.2)
        return found

    def wait_for(self, text):
        self.wait_until(lambda: text in self.screen())

    def press(self, *keys):
        for key in keys:
            self._tmux("send-keys", *key.split())
            time.sleep(0.5)  # The client takes keys that arrive together for pasted text.

    def enter(self, text, as_shell_command=False):
        self.press("C-u", *["!"] * as_shell_command)
        self._tmux("send-keys", "-l", text)
        self.wait_for(text)
        time.sleep(0.5)
        self.press("Enter")

    def start(self, prompt, *script, **how):
        """Send a prompt, and return the lessons in the request that it causes."""
        model = self.project.model
        n_before = len(model.shown)
        model.script.extend(script)
        self.enter(prompt, **how)
        return self.wait_until(lambda: model.shown[n_before:])[0]

    def ask(self, prompt, **how):
        """As `start`, and wait for the answer."""
        self._n_answers += 1
        answer = f"Answer number {self._n_answers}."
        shown = self.start(prompt, [say(answer)], **how)
        self.wait_until(lambda: answer in (screen := self.screen()) and "esc to interrupt" not in screen)
        return shown

    def restore_last_prompt(self):
        """In the menu that Claude Code's rewind opens."""
        self.wait_for("Rewind")
        self.press("Up", "Enter")
        self.wait_for("Restore conversation")
        self.press("Enter")
        self.wait_until(lambda: "Restore conversation" not in self.screen())

    def quit(self):
        self.enter("/exit")
        self.wait_until(lambda: not self._tmux("list-sessions"))

    def close(self):
        """Close the window, whatever runs in it."""
        self._tmux("kill-server")
