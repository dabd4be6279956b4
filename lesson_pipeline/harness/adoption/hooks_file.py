"""Internal. Our entries in a JSON file of hooks, as Claude Code and Codex have. The rest stays as it is."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.catalog.documents import as_texts
from lesson_pipeline.catalog.instructions import SUBFOLDER_NOTICE
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.harness.adoption.command_line import Command, is_ours
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.log_files import Row

_EXCLUDES, _NOTICE_PATTERN = "claudeMdExcludes", f"**/{SUBFOLDER_NOTICE}"


def registered_commands(path: Path) -> list[str]:
    """The commands of all hooks in the file, as far as it can be read."""
    with suppress(OSError, ValueError):
        return list(dict.fromkeys(entry["command"] for _, entry in _entries(_read(path)[1])))
    return []


def hook_settings(command: Command, timeouts: Mapping[str, int], line: str | None = None) -> Row:
    """Settings that run the command on each event. A group without a `matcher` applies to every tool."""
    line = line or shlex.join(command.words())
    return {
        "hooks": {
            event: [{"hooks": [{"type": "command", "command": command.at_event(line, event), "timeout": timeout}]}]
            for event, timeout in timeouts.items()
        }
    }


def with_hook(path: Path, command: Command, timeouts: Mapping[str, int], moved: str | None = None) -> FileChange:
    """Mends earlier entries and adds missing ones. `moved` is a command from another file, whose options are kept."""
    saved, settings = _read(path, timeouts)
    _add_hook(settings, command, timeouts, moved)
    return _change(path, saved, settings)


def with_teams_hook(
    shared: Path, local: Path, command: Command, timeouts: Mapping[str, int], moved: str | None
) -> list[FileChange]:
    """In a subfolder, Claude Code reads only the local file. It runs a command that is in both files once.

    Both hide the notice, which therefore loads only where neither is read.
    """
    (shared_text, teams), (local_text, own) = _read(shared, timeouts), _read(local, timeouts)
    _add_hook(teams, command, timeouts, moved)
    if sorted(_our_entries(own), key=str) != sorted(_our_entries(teams), key=str):
        _remove_hook(own)
        for event, entry in _our_entries(teams):
            own.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [entry]})
    for settings in (teams, own):
        if _NOTICE_PATTERN not in (excluded := as_texts(settings.get(_EXCLUDES))):
            settings[_EXCLUDES] = [*excluded, _NOTICE_PATTERN]
    return [_change(shared, shared_text, teams), _change(local, local_text, own)]


def without_hook(path: Path) -> FileChange:
    """Also takes out each group, event and file that only our entries filled."""
    saved, settings = _read(path)
    had_hook = bool(_our_entries(settings))
    _remove_hook(settings)
    is_emptied = had_hook and not (settings or path.is_symlink())
    return FileChange(path, None) if is_emptied else _change(path, saved, settings)


def _add_hook(settings: Row, command: Command, timeouts: Mapping[str, int], moved: str | None) -> None:
    earlier = _our_entries(settings)
    model = earlier[0][1]["command"] if earlier else moved
    for event, entry in earlier:
        entry["command"] = command.at_event(command.mend(entry["command"]), event)
    for event, groups in hook_settings(command, timeouts, model and command.mend(model))["hooks"].items():
        if event not in dict(earlier):
            settings.setdefault("hooks", {}).setdefault(event, []).extend(groups)


def _remove_hook(settings: Row) -> None:
    for event, entry in _our_entries(settings):
        groups = settings["hooks"][event]
        group = next(group for group in groups if entry in _entries_of(group))
        group["hooks"].remove(entry)
        if not group["hooks"]:
            groups.remove(group)
        if not groups:
            del settings["hooks"][event]
        if not settings["hooks"]:
            del settings["hooks"]
    if _NOTICE_PATTERN in (excluded := as_texts(settings.get(_EXCLUDES))):
        settings[_EXCLUDES] = [pattern for pattern in excluded if pattern != _NOTICE_PATTERN]
        if not settings[_EXCLUDES]:
            del settings[_EXCLUDES]


def _our_entries(settings: Row) -> list[tuple[str, Row]]:
    return [(event, entry) for event, entry in _entries(settings) if is_ours(entry["command"])]


def _read(path: Path, events: Iterable[str] = ()) -> tuple[SavedText, Row]:
    """Raises `ValueError`."""
    saved = SavedText.read(path) if path.exists() else SavedText()
    try:
        settings = json.loads(saved.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}; mend it and try again") from error
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in events):
        raise ValueError(f"{path} must be an object whose `hooks` maps each event to a list; mend it and try again")
    return saved, settings


def _change(path: Path, saved: SavedText, settings: Row) -> FileChange:
    if settings == json.loads(saved.text.strip() or "{}"):
        return FileChange(path, saved.as_bytes() if path.exists() else None)
    indent = found[0] if (found := re.search(r"^[ \t]+", saved.text, re.MULTILINE)) else "  "
    ending = saved.text[len(saved.text.rstrip()) :] if saved.text.strip() else "\n"
    return FileChange(path, saved.edited(json.dumps(settings, indent=indent, ensure_ascii=False) + ending).as_bytes())


def _entries(settings: Row) -> Iterator[tuple[str, Row]]:
    for event, groups in settings.get("hooks", {}).items():
        if isinstance(groups, list):
            yield from ((event, entry) for group in groups for entry in _entries_of(group))


def _entries_of(group: object) -> list[Row]:
    entries = group.get("hooks") if isinstance(group, dict) else None
    listed = entries if isinstance(entries, list) else []
    return [entry for entry in listed if isinstance(entry, dict) and isinstance(entry.get("command"), str)]
