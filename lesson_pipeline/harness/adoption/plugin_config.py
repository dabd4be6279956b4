"""Internal. Our plugin in gptme's configuration. The rest of each file, comments included, stays as it is."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from string import Template
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from lesson_pipeline.catalog.documents import as_texts
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.harness.adoption.command_line import Command
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.agents.hook_format import TIMEOUT_SECONDS

PLUGIN = ".gptme/plugins/lesson_holdout"
_SOURCE = f"{PLUGIN}/hooks/holdout.py"
_NAMES = {"paths": PLUGIN, "enabled": PurePath(PLUGIN).name}


def plugin_files(command: list[str]) -> dict[str, str]:
    """The text of each file, by its name in the workspace. gptme has its own Python, so the plugin runs `command`."""
    template = Template((Path(__file__).parent / "templates/gptme_plugin.py.txt").read_text(encoding="utf-8"))
    source = template.substitute(command=ascii(command), timeout=TIMEOUT_SECONDS)
    return {f"{PLUGIN}/__init__.py": "", _SOURCE: source}


def plan_in_plugin(root: Path) -> str | None:
    """The `--plan` of the plugin that is there, which its replacement keeps."""
    with suppress(OSError, SyntaxError, ValueError, IndexError):
        words = ast.literal_eval(re.findall(r"(?ms)^COMMAND = (\[.*?\])$", (root / _SOURCE).read_text("utf-8"))[0])
        return str(words[words.index("--plan") + 1])
    return None


def lists_plugin(config: Path) -> bool:
    return PLUGIN in as_texts(_plugins(config).get("paths"))


def with_plugin(root: Path, shared: Path, local: Path, command: Command) -> Iterator[FileChange]:
    """A list in the local file replaces the shared one. `enabled`, if it lists anything, is an allowlist."""
    yield from (FileChange(root / name, text.encode()) for name, text in plugin_files(command.words()).items())
    is_for_team = command.is_for_team
    if not is_for_team and not shared.exists():
        yield FileChange(shared, b"")  # gptme reads the local file only beside this one.
    for path in (shared, local) if is_for_team else (local,):
        saved, document = _read(path)
        own = _plugins(path)
        current = own if is_for_team else _plugins(shared) | own
        for key, ours in _NAMES.items():
            listed = as_texts(current.get(key))
            if ours in listed or not (listed or key == "paths") or (is_for_team and path == local and key not in own):
                continue
            plugins = document.setdefault("plugins", {})
            if isinstance(own.get(key), list):
                plugins[key].append(ours)
            else:
                plugins[key] = [*listed, ours]
        if document.as_string() != saved.text:
            yield FileChange(path, saved.edited(document.as_string()).as_bytes())


def without_plugin(shared: Path, local: Path) -> Iterator[FileChange]:
    """Also takes out each list, table and file that is there only for the plugin."""
    inherited: dict[str, Any] = {}
    left = {}
    for path in (shared, local):
        saved, document = _read(path)
        for key, ours in _NAMES.items():
            listed = document.get("plugins", {}).get(key)
            if isinstance(listed, list) and ours in listed:
                listed.remove(ours)
                if listed == inherited.get(key, []) and "#" not in tomlkit.item(listed).as_string():
                    del document["plugins"][key]
                if not document["plugins"]:
                    del document["plugins"]
        inherited, left[path] = document.unwrap().get("plugins", {}), document.as_string()
        if left[path] != saved.text:
            text = left[path].removesuffix("\n") if left[path].endswith("\n\n") else left[path]
            yield FileChange(path, saved.edited(text).as_bytes() if text.strip() else None)
    if lists_plugin(local) and not left[shared] and not left[local].strip():
        yield FileChange(shared, None)


def _plugins(path: Path) -> dict[str, Any]:
    return dict(_read(path)[1].unwrap().get("plugins", {}))


def _read(path: Path) -> tuple[SavedText, tomlkit.TOMLDocument]:
    """Raises `ValueError`."""
    saved = SavedText.read(path) if path.exists() else SavedText()
    try:
        document = tomlkit.parse(saved.text)
    except TOMLKitError as error:
        raise ValueError(f"{path} is not valid TOML: {error}; mend it and try again") from error
    if not isinstance(document.get("plugins", {}), dict):
        raise ValueError(f"{path}: `plugins` must be a table; mend it and try again")
    return saved, document
