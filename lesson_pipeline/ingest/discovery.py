"""Which log files a source holds."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from lesson_pipeline.catalog.files import printable
from lesson_pipeline.errors import PipelineError, UsageError
from lesson_pipeline.ingest.transcripts import CONVERSATION

if TYPE_CHECKING:  # The workers that read logs would spend a third of their start on it.
    from lesson_pipeline.config import Inputs

_LOG_NAME = re.compile(r"([^.].*)\.jsonl(?:\.gz)?", re.DOTALL)
_RECORDS_STEM = re.compile(r"session-records(?:-archive-.*)?")


class LogFile(Struct, frozen=True, gc=False):
    """A file as it was when the source was listed."""

    log: str
    file: str
    path: str
    size: int
    stamp: str
    owner: str | None = None
    """The session that the whole file is about, if there is one."""


def require_source(source: Path) -> None:
    """Refuse a source that is neither a folder nor a regular file."""
    if not (source.is_dir() or source.is_file()):
        found = "is not a regular file or a folder" if source.exists() else "does not exist"
        raise UsageError(
            f"The source {source} {found}. Give an agent's workspace folder, or one JSON Lines file with a row for "
            "each session. To try the pipeline without data, run `lesson-pipeline demo`."
        )


def folder_of(source: Path) -> Path:
    """The folder at which relative paths start."""
    return source if source.is_dir() else source.parent


def locate(source: Path, setting: str) -> Path:
    """Where a path in the settings points."""
    return folder_of(source) / os.path.expanduser(os.fsdecode(setting.encode()))  # UTF-8 in any locale.


def shown(path: Path, source: Path) -> str:
    """A path as results name it: relative to the source folder if inside it."""
    root = folder_of(source)
    return printable((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def stamp_of(status: os.stat_result) -> str:
    """Differs once a file has changed. The inode's change time catches a rewrite that restores size and mtime."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def places(inputs: "Inputs") -> dict[str, str]:
    """Where each kind of log is looked for in a workspace."""
    return {
        "outcomes": f"{inputs.outcomes_dir}/*.jsonl",
        "pair_log": inputs.pair_log,
        "records": f"{inputs.records_dir}/session-records.jsonl",
        "dropout": f"{inputs.dropout_dir}/*.jsonl",
        "injections": f"{inputs.injections_dir}/*.jsonl",
    }


def find_logs(source: Path, inputs: "Inputs") -> list[LogFile]:
    """Every log file but the transcripts, which only the records can point to."""
    if not source.is_dir():
        return list(_existing("outcomes", source, source))
    return [
        *_listed("records", locate(source, inputs.records_dir), source, _RECORDS_STEM),
        *_existing("pair_log", locate(source, inputs.pair_log), source),
        *_existing("pair_log", locate(source, f"{inputs.pair_log}.gz"), source),
        *_listed("outcomes", locate(source, inputs.outcomes_dir), source),
        *_listed("injections", locate(source, inputs.injections_dir), source),
        *_listed("dropout", locate(source, inputs.dropout_dir), source),
    ]


def find_transcripts(source: Path, trajectory_paths: Iterable[str]) -> list[LogFile]:
    """The gptme transcripts among the records' `trajectory_path` values."""
    found: dict[str, LogFile] = {}
    for folder in sorted({re.sub(CONVERSATION, "", path) for path in trajectory_paths if "\0" not in path}):
        for name in ("conversation.jsonl", "conversation.jsonl.gz"):
            for file in _existing("transcripts", locate(source, folder) / name, source):
                found.setdefault(file.file, structs.replace(file, owner=folder))
    return list(found.values())


def unreadable(path: object, error: OSError) -> PipelineError:
    """The error for a log that is there but cannot be read. Going on without it would bias the results."""
    return PipelineError(f"Cannot read {path}: {error.strerror}. Make it readable, or move it out of the source.")


def _existing(log: str, path: Path, source: Path) -> Iterator[LogFile]:
    if status := _regular_file(str(path)):
        yield LogFile(log, shown(path, source), str(path), status.st_size, stamp_of(status))


def _listed(log: str, folder: Path, source: Path, stems: re.Pattern[str] | None = None) -> Iterator[LogFile]:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise unreadable(folder, error) from error
    prefix, parent = f"{shown(folder, source)}/".removeprefix("./"), str(folder) + os.sep
    try:
        for name in sorted(os.listdir(descriptor)):
            named = _LOG_NAME.fullmatch(printable(name))
            if named and (stems is None or stems.fullmatch(named[1])) and ".bak" not in name and ".tmp" not in name:
                path, owner = parent + name, named[1] if log == "dropout" else None
                if status := _regular_file(path, name, descriptor):
                    yield LogFile(log, prefix + named[0], path, status.st_size, stamp_of(status), owner)
    finally:
        os.close(descriptor)


def _regular_file(path: str, name: str | None = None, folder: int | None = None) -> os.stat_result | None:
    """Its `name` in an open `folder` is quicker to look up than its `path`, which counts with a file a session."""
    try:
        status = os.stat(name or path, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return None
        raise unreadable(path, error) from error
    return status if stat.S_ISREG(status.st_mode) else None
