"""The conditions that all of a trial's runs share. Runs made under other conditions are never pooled with today's."""

import hashlib
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.trial_file import Options, TrialFile

_KEYS = ("agent", "args", "command", "timeout_seconds", "prepare", "sandbox", "readable", "writable", "wrapper")
_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


class Conditions(Struct, frozen=True):
    options: dict[str, Any]
    client: dict[str, Any]
    """What the client takes from the user's settings for this project."""
    code: dict[str, str] | None
    """An entry for each file. Null if every task has a base of its own."""
    scripts: dict[str, str] = {}
    """A digest of each script that a command names by its whole path, such as a check kept out of the project."""

    @classmethod
    def of(
        cls, options: Options, client: Mapping[str, Any], code: dict[str, str] | None, scripts: dict[str, str]
    ) -> "Conditions":
        return cls(options.model_dump(mode="json", include=set(_KEYS)), dict(client), code, scripts)

    def after(self, earlier: "Conditions") -> "Conditions":
        """While no task uses the code or a script, its last state is kept for those that may come back."""
        code = earlier.code if self.code is None else self.code
        return msgspec.structs.replace(self, code=code, scripts=earlier.scripts | self.scripts)

    def changed_files(self, earlier: "Conditions") -> list[str]:
        if self.code is None or earlier.code is None:
            return []
        return sorted({name for name, _ in self.code.items() ^ earlier.code.items()})

    def changes_since(self, earlier: "Conditions") -> Iterator[str]:
        """A command may hold a key, so only the time limit is quoted."""
        for key in _KEYS:
            if (was := earlier.options.get(key)) != (now := self.options[key]):
                yield f"`{key}` has changed" + (f" from {was:g} to {now:g}" if key == "timeout_seconds" else "")
        if self.client != earlier.client:
            yield "the client's own settings for this project have changed"
        if files := self.changed_files(earlier):
            yield f"the code has changed ({first_few(files, 5)})"
        if scripts := [name for name, digest in self.scripts.items() if earlier.scripts.get(name, digest) != digest]:
            yield f"a script has changed ({first_few(scripts)})"


def scripts_named_in(file: TrialFile) -> dict[str, str]:
    """For `Conditions.scripts`. Other files are left out, since a command may also name a log or a key."""
    words, digests = set[str](), {}
    of_tasks = (command for task in file.tasks for command in (task.setup, task.check, task.grader))
    for command in set(filter(None, (file.trial.command, file.trial.prepare, *of_tasks))):
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # A quote in a here-document need not be closed.
            words.update(lexer)
    for word in sorted(words):
        path = Path(os.path.expanduser(os.path.expandvars(word)))
        if path.is_absolute() and os.path.isfile(path):
            with suppress(OSError), path.open("rb") as script:
                if (start := script.read(2)) == b"#!" or path.suffix in _SCRIPTS:
                    digests[word] = hashlib.sha256(start + script.read()).hexdigest()
    return digests
