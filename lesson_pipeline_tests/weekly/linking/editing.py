"""Editing an agent's lessons at a given time, with or without git."""

import os
import subprocess
from datetime import UTC, datetime

from lesson_pipeline_tests.agent import at


def clock(day):
    """09:00, so many days after the first Monday."""
    return datetime.fromtimestamp(at(days=day), UTC)


def save(agent, name, content, day):
    os.utime(agent.write(name, content), (at(days=day),) * 2)


def edit(agent, lesson, text, day, *, keywords=("git",), status="active", folder="lessons"):
    front_matter = f"status: {status}\nmatch:\n  keywords: [{', '.join(keywords)}]\n"
    save(agent, f"{folder}/{lesson}.md", f"---\n{front_matter}---\n{text}\n", day)


def git(folder, *arguments, day=0):
    when = f"{at(days=day):.0f} +0000"
    people = {f"GIT_{role}_{key}": "agent@example.org" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    environment = {"PATH": os.environ["PATH"], "GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when, **people}
    subprocess.run(["git", *map(str, arguments)], cwd=folder, env=environment, check=True, capture_output=True)


def commit(folder, day):
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Edit", day=day)
