"""Internal. Registering the hook in Claude Code's settings or as a gptme plugin, and keeping its state out of git."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

import tomlkit

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.documents import as_texts, read_text, read_toml, section
from lesson_pipeline.harness.agents.claude_code import EVENTS
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.places import OUTPUT_FOLDER, OWN_FOLDER, Workspace

# The command holds this machine's paths, so it belongs in the files that are not shared.
DEFAULT_SETTINGS = ".claude/settings.local.json"
GPTME_LOCAL_CONFIG = "gptme.local.toml"
GPTME_PLUGIN = ".gptme/plugins/lesson_holdout"
# Longer than the hook's own limits together: Claude Code would discard output whose coins are already logged.
TIMEOUT_SECONDS = 30

_WORD = r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;&|<>])+"""
_OUR_COMMAND = re.compile(rf"(?P<program>{_WORD})(?:(?<=lesson-hook)|(?<=lesson-hook['\"]))\s+match\b")


class Command(NamedTuple):
    """The `lesson-hook match` that a client is to run."""

    program: str
    root: Path | None
    """`None` for settings that apply to every project."""
    root_was_given: bool
    plan: str | None

    def words(self) -> list[str]:
        pin = ["--workspace", str(self.root)] if self.root else []
        return [self.program, "match", *pin, *(["--plan", self.plan] if self.plan else [])]

    def mend(self, earlier: str) -> str:
        """An earlier command with its own options and variables, a pinned workspace, and a program that exists."""
        mended = _with_option(earlier, "--plan", self.plan) if self.plan else earlier
        if self.root and (self.root_was_given or not pinned_workspace(earlier)):
            mended = _with_option(mended, "--workspace", str(self.root))
        found = _OUR_COMMAND.search(mended)
        if found and (program := _as_path(found["program"])).is_absolute() and not os.path.exists(program):
            return mended[: found.start()] + shlex.quote(self.program) + mended[found.end("program") :]
        return mended


def pinned_workspace(command: str) -> Path | None:
    """The existing folder to which a `lesson-hook match` command is tied, wherever it runs."""
    option = _OUR_COMMAND.search(command) and re.search(rf"\s--workspace[=\s]\s*({_WORD})", command)
    return path if option and (path := _as_path(option[1])).is_absolute() and os.path.exists(path) else None


def registered_commands(path: Path) -> set[str]:
    """The commands of all hooks in a settings file, as far as it can be read."""
    with suppress(OSError, ValueError):
        hooks = _read_settings(path)["hooks"]
        return {entry["command"] for event in EVENTS for entry in _entries(hooks.get(event, []))}
    return set()


def hook_settings(command: str) -> Row:
    """Settings that run `command` on each event. A group without a `matcher` applies to every tool."""
    group = {"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]}
    return {"hooks": {event: [group] for event in EVENTS}}


def merge_settings(path: Path, command: Command) -> bool:
    """Mend earlier entries, add missing ones, and say whether anything changed. Raises `ValueError` or `OSError`."""
    settings = _read_settings(path)
    before, hooks = json.dumps(settings), settings["hooks"]
    earlier = [entry for event in EVENTS for entry in _our_entries(hooks.get(event, []))]
    for entry in earlier:
        entry["command"] = command.mend(entry["command"])
    shared = earlier[0]["command"] if earlier else shlex.join(command.words())
    for event, groups in hook_settings(shared)["hooks"].items():
        if not any(_our_entries(hooks.get(event, []))):
            hooks[event] = [*hooks.get(event, []), *groups]
    if is_changed := json.dumps(settings) != before:
        replace_file(path, (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode())
    return is_changed


def gptme_files(workspace: Workspace, command: Command) -> dict[Path, str]:
    """The text of each file that makes gptme load the plugin. gptme has its own Python, so it runs `command`."""
    config = workspace.locate(workspace.gptme_config)
    local, plugin = config.with_name(GPTME_LOCAL_CONFIG), workspace.root / GPTME_PLUGIN
    try:
        shared = section(read_toml(config) if config.exists() else {}, "plugins")
        document = tomlkit.parse(read_text(local) if local.exists() else "")
    except ValueError as error:
        raise ValueError(f"{config} or {local} cannot be read: {error}; mend it and try again") from error
    # A list in the local file replaces the shared one. `enabled`, if it lists anything, is an allowlist.
    current = shared | section(document.unwrap(), "plugins")
    for key, ours in {"paths": GPTME_PLUGIN, "enabled": plugin.name}.items():
        if ours not in (listed := as_texts(current.get(key))) and (listed or key == "paths"):
            document.setdefault("plugins", {})[key] = [*listed, ours]
    source = Template((Path(__file__).parent / "templates/gptme_plugin.py.txt").read_text(encoding="utf-8"))
    return {
        **({} if config.exists() else {config: ""}),  # gptme reads the local file only beside this one.
        local: document.as_string(),
        plugin / "__init__.py": "",
        plugin / "hooks/holdout.py": source.substitute(command=ascii(command.words()), timeout=TIMEOUT_SECONDS),
    }


def ignore_in_git(workspace: Workspace, local_files: list[str]) -> list[str]:
    """Add what belongs to this machine to `.gitignore`, and return it. What is in git already is there on purpose."""
    root, path = workspace.root, workspace.root / ".gitignore"
    logs = (workspace.dropout_dir, workspace.injections_dir, workspace.outcomes_dir)
    places = (Path(os.path.normpath(workspace.locate(name))) for name in (*logs, OUTPUT_FOLDER, *local_files))
    names = [place.relative_to(root).as_posix() for place in places if root in place.parents]
    before = path.read_bytes() if path.exists() else b""
    listed = {line.strip().strip("/") for line in before.decode(errors="replace").splitlines()}
    new = [name for name in (OWN_FOLDER, *(n for n in names if not _is_tracked(root, n))) if name not in listed]
    if new:
        lines = "".join(f"/{name}\n" for name in new)
        replace_file(path, before + (b"\n" if before else b"") + f"# lesson-hook\n{lines}".encode())
    return new


def _is_tracked(root: Path, name: str) -> bool:
    with suppress(OSError):
        return bool(subprocess.run(["git", "ls-files", "--", name], cwd=root, capture_output=True).stdout)
    return False


def _read_settings(path: Path) -> Row:
    """Settings whose `hooks` has a list, or nothing, for each of our events. Raises `ValueError` or `OSError`."""
    try:
        settings: Row = json.loads((path.read_bytes().strip() if path.exists() else b"") or b"{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}; mend it and try again") from error
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in EVENTS):
        raise ValueError(f"{path} must be an object whose `hooks` maps each event to a list; mend it and try again")
    return settings


def _entries(groups: list[object]) -> Iterator[Row]:
    for group in groups:
        entries = group.get("hooks") if isinstance(group, dict) else None
        for entry in entries if isinstance(entries, list) else []:
            if isinstance(entry, dict) and isinstance(entry.get("command"), str):
                yield entry


def _our_entries(groups: list[object]) -> Iterator[Row]:
    return (entry for entry in _entries(groups) if _OUR_COMMAND.search(entry["command"]))


def _with_option(command: str, option: str, value: str) -> str:
    text = f" {option} {shlex.quote(value)}"
    mended, n_replaced = re.subn(rf"\s{option}(?:[=\s]\s*(?!-){_WORD})?", lambda _: text, command, count=1)
    return mended if n_replaced else _OUR_COMMAND.sub(lambda found: found[0] + text, command, count=1)


def _as_path(word: str) -> Path:
    return Path(os.path.expanduser(shlex.split(word)[0]))
