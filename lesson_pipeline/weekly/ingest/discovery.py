"""Which log files a source holds."""

import errno
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from lesson_pipeline.catalog import settings_file
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.paths import printable, shown
from lesson_pipeline.weekly.ingest.gptme_transcripts import CONVERSATION

if TYPE_CHECKING:  # The workers that read logs would spend a third of their start on it.
    from lesson_pipeline.settings.declarations import Inputs

_ROTATED = r"(?P<rotation>[._-]\d[\d._:TZ-]*?)?(?:\.gz)?"
"""What may follow a log's name: `.1`, `.2.gz`, `-20260305`."""
_LOG_NAME = re.compile(rf"(?P<stem>[^.].*)\.jsonl{_ROTATED}", re.DOTALL)
_RECORDS_NAME = re.compile(rf"session-records(?:-archive-.*)?\.jsonl{_ROTATED}")
_TABLE_NAME = re.compile(rf"\.(?:csv|tsv|parquet){_ROTATED}$", re.IGNORECASE)
_COPY = re.compile(r"\.(?:bak|tmp)(?![a-z])")


class LogFile(Struct, frozen=True, gc=False):
    """A file as it was when the source was listed."""

    log: str
    file: str
    path: str
    size: int
    stamp: str
    owner: str | None = None
    """The session that the whole file is about, if there is one."""


class Listing(Struct):
    """The files to read, and the names of those among them that are passed over."""

    files: list[LogFile] = []
    passed_over: list[str] = []


def is_table(file: str) -> bool:
    """Whether it is a CSV, TSV or Parquet file, by its name."""
    return _TABLE_NAME.search(file) is not None


def rotation_order(file: str) -> tuple[str, float, str]:
    """Sorts a log after its rotated siblings, and those from the oldest: `.2` before `.1`, but dates upwards."""
    ending = re.search(rf"{_ROTATED}$", file)
    if not (ending and ending["rotation"]):
        return file.removesuffix(".gz"), 0, file
    count = ending["rotation"][1:]
    return file[: ending.start()], -int(count) - 1 if count.isdecimal() and len(count) < 6 else -math.inf, file


def require_source(source: Path) -> None:
    """Refuse a source that is neither a folder nor a regular file."""
    if not (source.is_dir() or source.is_file()):
        found = "is not a regular file or a folder" if source.exists() else "does not exist"
        if any(place.is_symlink() and not place.exists() for place in (source, *source.parents)):
            found = "leads into a broken link, or a loop of symbolic links"
        raise UsageError(
            f"The source {source} {found}. Give an agent's workspace folder, or one JSON Lines, CSV or "
            "Parquet file with a row for each session. To try the pipeline without data, run `lesson-pipeline demo`."
        )


def locate(source: Path, setting: str) -> Path:
    """Where a path in the settings points."""
    return settings_file.locate(settings_file.folder_of(source), setting)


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


def find_logs(source: Path, inputs: "Inputs") -> Listing:
    """Every log file but the transcripts, which only the records can point to."""
    found = Listing()
    if source.is_dir():
        _add_folder(found, "records", locate(source, inputs.records_dir), source, _RECORDS_NAME)
        _add_file(found, "pair_log", locate(source, inputs.pair_log), source)
        _add_folder(found, "outcomes", locate(source, inputs.outcomes_dir), source, _LOG_NAME)
        _add_folder(found, "injections", locate(source, inputs.injections_dir), source, _LOG_NAME)
        _add_folder(found, "dropout", locate(source, inputs.dropout_dir), source, _LOG_NAME)
    else:
        _add_file(found, "outcomes", source, source)
    return found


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


def _add_file(found: Listing, log: str, path: Path, source: Path) -> None:
    """One log and its rotated siblings. Other files that are named after it, as `s.old.jsonl` is, are passed over."""
    siblings = re.compile(re.escape(path.name) + _ROTATED)
    stem, dot, ending = map(re.escape, path.name.partition("."))
    namesakes = re.compile(rf"(?:.*[\W_])?{stem}(?:[\W\d_].*)?{dot}{ending}.*", re.DOTALL)
    names = [path.name, f"{path.name}.gz"]
    with suppress(OSError):  # A file may be readable in a folder that cannot be listed.
        names = sorted(name for name in os.listdir(path.parent) if namesakes.fullmatch(name))
    for name in names:
        if siblings.fullmatch(name):
            found.files += _existing(log, path.with_name(name), source)
        elif not name.endswith(".lock") and path.with_name(name).is_file():
            found.passed_over.append(shown(path.with_name(name), source))


def _add_folder(found: Listing, log: str, folder: Path, source: Path, log_name: re.Pattern[str]) -> None:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise unreadable(folder, error) from error
    prefix, parent = f"{shown(folder, source)}/".removeprefix("./"), str(folder) + os.sep
    for name in names:
        named = log_name.fullmatch(printable(name))
        if named and not _COPY.search(name) and (status := _regular_file(parent + name)):
            owner = named["stem"] if log == "dropout" else None
            found.files.append(LogFile(log, prefix + named[0], parent + name, status.st_size, stamp_of(status), owner))
        elif not name.endswith((".lock", ".gitignore", ".gitkeep", ".DS_Store")):
            found.passed_over.append(prefix + printable(name))


def _regular_file(path: str) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return None
        raise unreadable(path, error) from error
    return status if stat.S_ISREG(status.st_mode) else None
