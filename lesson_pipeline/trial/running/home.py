"""A run's own home folder: links to the user's, so that their tools work, with room for what the run writes."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

_STARTS_EMPTY = (".cache", ".npm", ".local/state", "Library/Caches")
_TAKES_NEW_ENTRIES = (".config", ".local/share")
_FOLDER_BY_VARIABLE = {
    "HOME": "",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


def make_home(home: Path, left_out: Iterable[Path], shown: Iterable[Path]) -> None:
    """`shown` places are linked even where they lie in one that is left out."""
    real = Path.home()
    gone = {*(real / name for name in _STARTS_EMPTY), *left_out}
    opened = {parent for place in gone for parent in place.parents} | {real / name for name in _TAKES_NEW_ENTRIES}
    whole = {place for place in shown if real in place.parents and os.path.exists(place)}
    _mirror(real, home, gone - whole, opened - whole)
    for place in sorted(whole):
        if not os.path.lexists(link := home / place.relative_to(real)):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(place)


def home_variables(home: Path) -> dict[str, str]:
    return {name: str(home / folder) for name, folder in _FOLDER_BY_VARIABLE.items()}


def _mirror(original: Path, mirror: Path, gone: Collection[Path], opened: Collection[Path]) -> None:
    mirror.mkdir(0o700)
    for entry in original.iterdir() if os.access(original, os.R_OK) else ():
        if entry in gone:
            continue
        if entry in opened and entry.is_dir():
            _mirror(entry, mirror / entry.name, gone, opened)
        else:
            (mirror / entry.name).symlink_to(entry)
