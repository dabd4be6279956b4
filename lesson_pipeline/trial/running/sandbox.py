"""What a run can see and write, and the command that makes it so: bubblewrap on Linux, `sandbox-exec` on macOS.

The network stays open for the model. So this guards against accidents, not against theft.
"""

import json
import os
import sys
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import lesson_pipeline
from lesson_pipeline.core.paths import realpath

FIXED_WORK, FIXED_HOME = Path("/run/work"), Path("/run/home")
"""Where bubblewrap shows each run its files and its home. A prepared virtual environment works only where it was made,
and may name its Python by a path in the home."""
_PRIVATE = ("/tmp", "/var/tmp", "/run", "/dev/shm")  # A read-only mount would not block the sockets in /run.
_NESTING_USER = "1000"

Access = Literal["private", "hidden", "readable", "writable"]


@dataclass(frozen=True)
class View:
    """A path has the access of the nearest of these places at or above it. Anything else is readable."""

    places: dict[Path, Access]

    def access(self, path: Path) -> Access:
        return next((self.places[place] for place in (path, *path.parents) if place in self.places), "readable")

    def shows(self, path: Path) -> bool:
        return self.access(realpath(path)) in ("readable", "writable")

    def search_path(self) -> str:
        """PATH, with its links followed where they lie in a private folder, as those of fnm and NixOS do."""
        folders = (Path(one) for one in os.get_exec_path())
        return ":".join(str(realpath(one) if self.access(one) == "private" else one) for one in folders)


def view_of(hidden: Iterable[Path], readable: Iterable[Path], writable: Iterable[Path]) -> View:
    """Temporary folders are private, but for the user's home and programs if they lie there."""
    private = _existing(map(Path, (*_PRIVATE, tempfile.gettempdir())))
    view = View(dict.fromkeys(private, "private"))
    view.places.update(dict.fromkeys(_existing(hidden), "hidden"))
    programs = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    # With only its programs, a virtual environment would silently use the packages of another Python.
    programs += [folder.parent for folder in programs if os.path.exists(folder.parent / "pyvenv.cfg")]
    for place in _existing((Path.home(), Path("/etc/resolv.conf"), *programs)):
        if view.access(place) == "private":
            view.places.setdefault(place, "readable")
    ours = map(Path, (sys.prefix, sys.base_prefix, *lesson_pipeline.__path__))
    for place in _existing(ours):
        if not view.shows(place):
            view.places.setdefault(place, "readable")
    view.places.update(dict.fromkeys(_existing(readable), "readable"))
    view.places.update(dict.fromkeys(_existing(writable), "writable"))
    return view


def bubblewrap(view: View, work: Path, home: Path) -> list[str]:
    """The words to put before a command. The two folders appear at `FIXED_WORK` and `FIXED_HOME`."""
    words = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"]
    if os.geteuid() == 0:  # Root cannot start a sandbox inside this one, as Codex does.
        words += ["--uid", _NESTING_USER, "--gid", _NESTING_USER]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    emptied = []
    for place, access in sorted(view.places.items()):
        if access in ("readable", "writable"):
            words += ["--ro-bind-try" if access == "readable" else "--dev-bind-try", str(place), str(place)]
        elif access == "private":
            words += ["--tmpfs", str(place)]
        elif view.shows(place.parent) and place.is_dir():
            words += ["--tmpfs", str(place)]
            emptied += ["--remount-ro", str(place)]
        elif view.shows(place.parent):
            words += ["--ro-bind", os.devnull, str(place)]
    return [*words, "--bind", str(work), str(FIXED_WORK), "--bind", str(home), str(FIXED_HOME), *emptied, "--"]


def sandbox_exec(view: View) -> list[str]:
    """The words to put before a command. It has no mounts, so a private folder is closed and not empty."""
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    by_access: dict[Access, Collection[str]] = {
        "private": ("deny file-read-data file-write*",),
        "hidden": ("deny file-read-data file-write*",),
        "readable": ("allow file-read-data", "deny file-write*"),
        "writable": ("allow file-read-data file-write*",),
    }
    for place, access in sorted(view.places.items()):  # The last rule that matches decides.
        rules += [f"({rule} (subpath {json.dumps(str(place), ensure_ascii=False)}))" for rule in by_access[access]]
    return ["sandbox-exec", "-p", "\n".join(rules)]


def _existing(paths: Iterable[Path]) -> list[Path]:
    """Mounting on a missing path, or on a link, stops bubblewrap."""
    return [place for place in map(realpath, paths) if os.path.exists(place) and place != Path("/")]
