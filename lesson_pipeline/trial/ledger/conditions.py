"""The conditions that all of a trial's runs share. Runs made under other conditions are never pooled with today's."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.trial_file import Options

_KEYS = ("agent", "args", "command", "timeout_seconds", "prepare", "sandbox", "readable", "writable", "wrapper")


class Conditions(Struct, frozen=True):
    options: dict[str, Any]
    client: dict[str, Any]
    """What the client takes from the user's settings for this project."""
    code: dict[str, str] | None
    """An entry for each file. Null if every task has a base of its own."""

    @classmethod
    def of(cls, options: Options, client: Mapping[str, Any], code: dict[str, str] | None) -> "Conditions":
        return cls(options.model_dump(mode="json", include=set(_KEYS)), dict(client), code)

    def after(self, earlier: "Conditions") -> "Conditions":
        """While no task uses the code, its last state is kept for those that may come back."""
        return msgspec.structs.replace(self, code=earlier.code) if self.code is None else self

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
