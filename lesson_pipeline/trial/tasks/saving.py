"""Found tasks as TOML, and adding them to the trial file."""

import re
import textwrap
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from tomlkit.items import AoT

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.core.atomic import refuse_read_only, replace_file
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.trial.tasks.candidates import Candidate
from lesson_pipeline.trial.tasks.commits import commit_named
from lesson_pipeline.trial.tasks.prompts import id_for
from lesson_pipeline.trial.trial_file import TRIAL_FILE, TrialFile, read_trial_file, starting_file, usual_agent

REVIEW = "REVIEW"
_RECORD = "# Added from: "
_ABOUT_RECORD = "# `lesson-pipeline tasks` adds no commit below again, so a task that you delete stays deleted."
_BEFORE_A_TABLE = re.compile(r"(?m)^(?=[ \t]*\[\[ *(?:tasks|rules) *\]\])")
_WIDTH = 120


@dataclass(frozen=True)
class Destination:
    """The trial file as it is now, or the starting one if the workspace has none."""

    path: Path
    file: TrialFile
    saved: SavedText
    text: str
    is_new: bool

    @classmethod
    def of(cls, workspace: Path) -> "Destination":
        path, file = workspace / TRIAL_FILE, read_trial_file(workspace)
        saved = SavedText.read(path) if path.exists() else SavedText()
        text = saved.text if file else _ended(saved.text) + starting_file(usual_agent())
        return cls(path, file or TrialFile.model_validate(tomllib.loads(text)), saved, text, is_new=not file)

    def known_commits(self) -> set[str]:
        """Those of its tasks, also of tasks that were commented out or deleted."""
        names = [task.solution for task in self.file.tasks if task.solution]
        names += re.findall(r"""(?m)^[ \t]*#[# \t]*solution *= *["'](\w+)""", self.text)
        names += " ".join(re.findall(rf"(?m)^{_RECORD}([0-9a-f ]+)", self.text)).split()
        commits = set()
        for name in names:
            with suppress(UsageError):  # A commit that this clone lacks cannot be found again either.
                commits.add(commit_named(self.path.parent, name, "`solution`"))
        return commits

    def require_writable(self) -> None:
        refuse_read_only(self.path)
        if "tasks" in (document := tomlkit.parse(self.text)) and not isinstance(document["tasks"], AoT):
            raise UsageError(
                f"Cannot add to `tasks = [...]` in {self.path}. Write each task as a table under a line [[tasks]]."
            )

    def printable(self, found: Sequence[Candidate], prepare: str | None, encoding: str) -> str:
        """What to append to the file. Where there is none, that is a whole one."""
        start = _with_prepare(self.text, prepare) if self.is_new else ""
        return _encodable(start + self._tables(found), encoding)

    def add(self, found: Sequence[Candidate], prepare: str | None) -> None:
        """New tables go at the end, so that no comment is parted from what it is about."""
        self.require_writable()
        text = _ended(_with_prepare(self.text, prepare)) + self._tables(found)
        try:
            data = self.saved.edited(_encodable(text, self.saved.encoding.split()[0])).as_bytes()
            SavedText.of(data)
        except DocumentError as error:
            raise UsageError(f"Cannot add the tasks to {self.path}: it would be {error}.") from error
        replace_file(self.path, data)

    def _tables(self, found: Sequence[Candidate]) -> str:
        commits = " ".join(one.commit.id[:12] for one in found)
        record = textwrap.wrap(commits, _WIDTH, initial_indent=_RECORD, subsequent_indent=_RECORD)
        tables = _as_tables(found, [task.id for task in self.file.tasks])
        return "\n".join(["", _ABOUT_RECORD, *record, "", *tables])


def _as_tables(found: Sequence[Candidate], ids: Collection[str]) -> Iterator[str]:
    taken = set(ids)
    for _, task, doubts, _ in found:
        table = tomlkit.table()
        for doubt in doubts:
            table.add(tomlkit.comment(f"{REVIEW}: {escape_controls(doubt)}"))
        taken.add(name := id_for(task.prompt, taken))
        table["id"] = name
        table["prompt"] = tomlkit.string(task.prompt, multiline="\n" in task.prompt)
        table.update(base=task.base, solution=task.solution, hidden=list(task.hidden), check=task.check)
        yield f"[[tasks]]\n{table.as_string()}"


def _with_prepare(text: str, prepare: str | None) -> str:
    """tomlkit regroups tasks and rules that take turns, so it is given only the part that holds `[trial]`."""
    if prepare in (None, tomllib.loads(text)["trial"].get("prepare")):
        return text
    part = next(filter(_holds_options, _BEFORE_A_TABLE.split(text)), text)
    document = tomlkit.parse(part)
    document["trial"]["prepare"] = prepare
    return text.replace(part, document.as_string(), 1)


def _holds_options(part: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        return "trial" in tomllib.loads(part)
    return False


def _ended(text: str) -> str:
    return text + "\n" * bool(text and not text.endswith("\n"))


def _encodable(toml: str, encoding: str) -> str:
    """With TOML's escape for each character that the encoding lacks."""
    lacking = [character for character in set(toml) if not character.encode(encoding, "ignore")]
    return toml.translate({ord(character): f"\\U{ord(character):08x}" for character in lacking})
