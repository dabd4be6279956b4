"""Internal. Reading a client's own settings and logins, and giving a run's home what it needs of them."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

import tomlkit

from lesson_pipeline.catalog.documents import read_toml
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.text import decode
from lesson_pipeline.harness.log_files import Row

# A client makes these beside its login while it renews the token.
_OF_A_RENEWAL = ("*.lock", "*.lock.*", ".auth-*", ".credentials.json*")


def folder_named(variable: str, usual: str) -> Path:
    """The folder that a variable names, or else `usual` in the user's home."""
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()


def read_settings(path: Path) -> Row:
    """A TOML or JSON file, which may be missing or empty. `~/.claude.json` can be many megabytes long."""
    try:
        if not path.exists():
            return {}
        settings = read_toml(path) if path.suffix == ".toml" else json.loads(decode(path.read_bytes()).strip() or "{}")
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the agent's settings in {path}: {error}.") from error
    if not isinstance(settings, dict):
        raise UsageError(f"Cannot read the agent's settings in {path}: they must be a JSON object.")
    return settings


def write_settings(path: Path, settings: Row) -> None:
    path.unlink(missing_ok=True)  # It may be a link to a file of the user's.
    path.touch(0o600)
    path.write_text(tomlkit.dumps(settings) if path.suffix == ".toml" else json.dumps(settings), "utf-8")


def only(settings: Row, wildcards: Collection[str]) -> Row:
    return {key: value for key, value in settings.items() if _matches(key, wildcards)}


def own_folder(home: Path, name: str) -> Path:
    """A folder in a run's home that is no link to the user's, so that writing there changes nothing of theirs."""
    folder = _below_own_folders(home, name)
    if folder.is_symlink():
        folder.unlink()
    folder.mkdir(exist_ok=True)
    return folder


def link_to(original: Path, home: Path, name: str | Path) -> list[Path]:
    """The real path of `original`, which `name` in a run's home now leads to; nothing if it does not exist."""
    if not original.exists():
        return []
    if not os.path.lexists(home / name):
        _below_own_folders(home, name).symlink_to(original.resolve())
    return [original.resolve()]


def _below_own_folders(home: Path, name: str | Path) -> Path:
    """Each link on the way to `name` becomes a folder of links."""
    for folder in (home / parent for parent in reversed(Path(name).parents)):
        entries = list(folder.resolve().glob("*")) if folder.is_symlink() else []
        if folder.is_symlink():
            folder.unlink()
        folder.mkdir(exist_ok=True)
        for entry in entries:
            (folder / entry.name).symlink_to(entry)
    return home / name


def is_renewable(login: Path) -> bool:
    """Whether the file holds a refresh token. One is good for a single use, so a copy would log the user out."""
    return bool(re.search(r'"refresh_?token": "[^"]', json.dumps(read_settings(login)), re.IGNORECASE))


def all_beside(login: Path) -> list[Path]:
    """What to hide in a login's folder. The clients renew a token by a lock and a rename, so they need the folder."""
    others = (path for path in login.parent.iterdir() if path != login and not path.is_symlink())
    return sorted(path for path in others if not _matches(path.name, _OF_A_RENEWAL))


def installed_in(folder: Path, program: str) -> list[Path]:
    """The part of a client's folder that holds its program, as `~/.claude/local` may."""
    path, folder = Path(shutil.which(program) or "/").resolve(), folder.resolve()
    return [folder / path.relative_to(folder).parts[0]] if path.is_relative_to(folder) else []


def helpers_in(folder: Path, commands: Iterable[object], home: Path) -> list[Path]:
    """The files in a client's folder that these commands name, such as a script that prints a key."""
    words = (word for command in commands for word in re.findall(r"""[^\s"',\[\]]+""", str(command)))
    paths = (Path(os.path.expanduser(os.path.expandvars(word))) for word in words)
    found = []
    for path in paths:
        if path.is_relative_to(folder) and path.is_file():
            found.append(path)
            if path.is_relative_to(Path.home()):  # In a run, `~` is the run's home.
                link_to(path, home, path.relative_to(Path.home()))
    return found


def _matches(name: str, wildcards: Collection[str]) -> bool:
    return any(fnmatchcase(name, wildcard) for wildcard in wildcards)
