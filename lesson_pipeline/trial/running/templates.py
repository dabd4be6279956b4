"""The code that runs start from, made and prepared once for each base on each machine.

A template holds no lesson, so neither a copy's files nor its repository can hold a trace of what was withheld.
"""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.trial.running.copies import Copy
from lesson_pipeline.trial.running.enclosure import enclosed, has_fixed_path
from lesson_pipeline.trial.running.orders import Project
from lesson_pipeline.trial.running.scratch import Scratch

MOST_BYTES = 4 << 30
"""For all templates together. Beyond it the one that was used longest ago goes, and is made again when needed."""
_PYC_HEADER_BYTES = 16

WriteCode = Callable[[str, Path], None]
"""Writes the code of that name into an empty folder."""


@dataclass(frozen=True)
class Template:
    folder: Path
    tracked: list[Path]
    excluded: bytes
    """What `prepare` added, as lines for git to ignore."""
    sizes: dict[int, int]
    """Of its files, by inode."""

    def copy_to(self, top: Path) -> None:
        # Many times quicker than `shutil`, and parallel runs do not wait for each other.
        if (copied := subprocess.run(["cp", "-Rp", self.folder, top], capture_output=True)).returncode:
            cause = copied.stderr.decode(errors="replace").partition("\n")[0]
            raise PipelineError(f"Cannot copy the workspace: {cause}. Make room, or set TMPDIR to another folder.")


class Templates:
    """Threads may share it."""

    def __init__(self, project: Project, scratch: Scratch, write_code: WriteCode, is_stopping: Callable[[], bool]):
        self._project, self._scratch, self._write_code, self._is_stopping = project, scratch, write_code, is_stopping
        self._made: dict[str, Template] = {}
        """The one that was used last comes last."""
        self._users: Counter[str] = Counter()
        self._first_with: dict[bytes, Path] = {}
        self._lock = threading.Lock()
        self._making: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @contextmanager
    def using(self, code: str, outputs: dict[str, bytes]) -> Iterator[Template]:
        """Raises `CommandError` if `prepare` fails. What it printed is added to `outputs`."""
        with self._lock:
            self._users[code] += 1
            making = self._making[code]
        try:
            with making:
                template = self._made.get(code) or self._make(code, outputs)
                with self._lock:
                    is_new = self._made.pop(code, None) is None
                    self._made[code] = template
                    if is_new:
                        self._make_room()
            yield template
        finally:
            with self._lock:
                self._users[code] -= 1

    def _make(self, code: str, outputs: dict[str, bytes]) -> Template:
        project, tracked, excluded = self._project, list[Path](), b""
        below = project.folder.relative_to(project.folder.parts[0])

        def fill(top: Path) -> None:
            (top / below).mkdir(parents=True)
            self._write_code(code, top / below)
            tracked.extend(path.relative_to(top / below) for path, _ in _files_in(top))

        with enclosed(project, self._scratch, fill, None, self._is_stopping) as run:
            copy = Copy(run, project.options.timeout_seconds, outputs)
            copy.start_repository()
            copy.add(tracked, is_first=True)
            if project.options.prepare and has_fixed_path(project.options):
                copy.commit()
                excluded = prepare(copy, project)
                copy.start_repository(excluded)
                strays = filter(project.places.holds_instructions, copy.listed("--others", "--exclude-standard"))
                copy.put({}, [*strays, *project.lesson_files])
                copy.add(tracked, is_first=True)
            folder = run.outside.rename(Path(tempfile.mkdtemp(dir=self._scratch.path), "template"))
        own = {folder / below / name for name in tracked}
        for path, status in _files_in(folder) if project.options.prepare else ():
            if path not in own and stat.S_ISREG(status.st_mode) and not path.is_relative_to(folder / ".git"):
                self._share(path, path.relative_to(folder), status)
        return Template(folder, tracked, excluded, {status.st_ino: status.st_size for _, status in _files_in(folder)})

    def _share(self, path: Path, name: Path, status: os.stat_result) -> None:
        """Most bases have the same dependencies, so a prepared file that another template has is stored once.

        A compiled Python file differs only in its source's time, and the two are shared together.
        """
        with suppress(OSError), path.open("rb") as file:
            file.seek(_PYC_HEADER_BYTES if name.suffix == ".pyc" else 0)
            key = hashlib.file_digest(file, "sha1").digest() + b"%o %b" % (status.st_mode, os.fsencode(name))
            if (first := self._first_with.get(key)) and first.exists():
                os.link(first, spare := path.with_name(f"{path.name}.shared"))
                spare.replace(path)
            self._first_with[key] = path

    def _make_room(self) -> None:
        for code in [code for code in self._made if not self._users[code]]:
            sizes = {inode: size for template in self._made.values() for inode, size in template.sizes.items()}
            if sum(sizes.values()) <= min(MOST_BYTES, shutil.disk_usage(self._scratch.path).free):
                return
            folder = self._made.pop(code).folder
            subprocess.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', folder.parent], capture_output=True)


def prepare(copy: Copy, project: Project) -> bytes:
    """Run `prepare`. Returns lines that make git ignore what it added: dependencies are no part of the project."""
    copy.require_success("prepare", str(project.options.prepare))
    added = copy.listed("--others", "--exclude-standard", "--directory", "--full-name")
    return b"".join(b"/%b\n" % re.sub(rb"([\\*?\[ ])", rb"\\\1", os.fsencode(name)) for name in added)


def _files_in(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """With links, which are not followed."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(Path(entry))
        else:
            yield Path(entry), entry.stat(follow_symlinks=False)
