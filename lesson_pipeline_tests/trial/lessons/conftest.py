import subprocess
from pathlib import Path

import pytest

from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.lessons.audit import audit
from lesson_pipeline.trial.lessons.setups import read_setups

RULES = "# Rules\n\n## Style\n\nUse tabs, whatever the file has now.\n\n## Tests\n\nRun the tests twice.\n"
FILLER = " It is so for reasons that take a while to tell." * 5
"""Two of these make a section long."""


class Repository:
    def __init__(self, path):
        self.path = self.workspace = path
        path.mkdir()
        self.git("init", "-q")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def git(self, *words):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *words], cwd=self.path, check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Add rules")

    def setups(self, agent=None, patterns=("*",), against=None, **options):
        return read_setups(self.workspace, Inputs(), agent, patterns, against, **options)

    def audit(self, *arguments, **options):
        return "\n".join(audit(self.setups(*arguments, **options), self.workspace))


def varied(setups):
    return [lesson.lesson for lesson in setups.subject.lessons if not lesson.stays_because]


def by_id(setups):
    return {lesson.lesson: lesson for lesson in setups.subject.lessons}


def text(setups, *withheld, name="CLAUDE.md", **options):
    return setups.files(withheld, **options)[Path(name)].data.decode()


def names(files):
    return sorted(name.as_posix() for name in files)


def skill(name, body):
    return f"---\nname: {name}\n---\n{body}\n"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project")
