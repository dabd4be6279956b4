"""Bringing the raw tables up to date with the source, in one transaction."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import polars as pl
from msgspec.structs import astuple

from lesson_pipeline.config import Checks, Settings
from lesson_pipeline.errors import BlockedError, PipelineError, UsageError
from lesson_pipeline.ingest.discovery import LogFile, find_logs, find_transcripts, places
from lesson_pipeline.ingest.logs import LOGS
from lesson_pipeline.ingest.reading import FileRead, Progress, Task
from lesson_pipeline.ingest.values import Bounds
from lesson_pipeline.ingest.workers import Reader
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.store import retention
from lesson_pipeline.store.database import Database
from lesson_pipeline.store.identity import require_same_workspace
from lesson_pipeline.store.known_records import fill_in_repeats, known_records
from lesson_pipeline.store.migrations import get_meta, set_meta
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_FILES, RAW_TABLES, ROW_TABLES

_EXAMPLES = 3
_TABLES = {table.name: table for table in RAW_TABLES}


@dataclass(frozen=True)
class IngestOptions:
    """The command line's say in ingestion."""

    rebuild: bool = False
    forget_missing: bool = False
    moved: bool = False


@dataclass
class Ingested:
    """What one ingestion did."""

    files_read: int = 0
    lines_read: int = 0
    lines_quarantined: int = 0
    sessions_removed: int = 0
    """Session ids that a rewrite took out of a log, other than by pruning."""
    files_forgotten: int = 0


@dataclass
class _Pass:
    """One look at the files of some kinds of log. Rows from `first_row` on are this pass's."""

    first_row: int
    tasks: dict[int, Task] = field(default_factory=dict)
    reads: list[FileRead] = field(default_factory=list)
    gone: set[int] = field(default_factory=set)
    unchanged: int = 0


class Ingestion:
    """Making one lists the source and begins to read it, which writes nothing. `finish` stores what was read."""

    def __init__(self, store: Database, source: Path, settings: Settings, now: float, options: IngestOptions) -> None:
        self._store, self._source, self._settings, self._options = store, source, settings, options
        declared = {name: settings.metric(name) for name in settings.metrics if name != REWARD}
        self._bounds = Bounds(now, settings.metric(REWARD).scale, settings.inputs.grade_scale, declared)
        self._scales = repr((self._bounds.reward_scale, self._bounds.grade_scale, declared))
        self._begin(find_logs(source, settings.inputs), places(settings.inputs))

    def finish(self, on_progress: Callable[[int, int], None] | None = None) -> Ingested:
        """Take in what is new. If anything is raised, the store stays as it was."""
        store, source, settings, done = self._store, self._source, self._settings, Ingested()
        with closing(self), store.transaction():
            logs = self._add_rows(on_progress)
            if not self._options.moved:
                require_same_workspace(store, source, logs.first_row, logs.unchanged, logs.reads)
            _settle(store, logs, settings, done)
            if settings.inputs.transcripts:
                named = store.rows("SELECT DISTINCT trajectory_path FROM raw_records WHERE trajectory_path IS NOT NULL")
                self._begin(find_transcripts(source, (path for (path,) in named)), ["transcripts"])
                _settle(store, self._add_rows(on_progress), settings, done)
            if self._options.forget_missing:
                done.files_forgotten = retention.forget_missing(store)
            _require_rows(store, source, settings)
            set_meta(store, "source", ascii(str(source)))
            set_meta(store, "scales", self._scales)
        return done

    def close(self) -> None:
        """Stop reading."""
        self._reader.close()

    def _begin(self, files: list[LogFile], logs: Collection[str]) -> None:
        reread = self._options.rebuild or get_meta(self._store, "scales") != self._scales
        self._pass = _plan(self._store, files, logs, reread)
        self._reader = Reader(list(self._pass.tasks.values()), self._bounds)

    def _add_rows(self, on_progress: Callable[[int, int], None] | None) -> _Pass:
        """What the new rows replace is still there afterwards, for the guards to compare with."""
        found = self._pass
        next_row, n_bytes = found.first_row, 0
        for batch in self._reader:
            for name, frame in fill_in_repeats(self._store, batch.frames).items():
                self._store.append(_TABLES[name], frame.with_columns(pl.col("row_id") + next_row))
            found.reads += batch.files
            next_row, n_bytes = next_row + batch.n_rows, n_bytes + batch.n_bytes
            if on_progress:
                on_progress(n_bytes, self._reader.n_bytes)
        found.gone |= found.tasks.keys() - {read.file_id for read in found.reads}
        return found


def _plan(store: Database, files: list[LogFile], logs: Collection[str], reread: bool) -> _Pass:
    last_rows = (store.value(f"SELECT coalesce(max(row_id), 0) FROM {table.name}") for table in ROW_TABLES)
    found = _Pass(first_row=max(last_rows) + 1)
    next_file = store.value("SELECT coalesce(max(file_id), 0) + 1 FROM raw_files")
    known = store.read(RAW_FILES, clause="WHERE NOT is_missing").filter(pl.col("log").is_in(list(logs)))
    listed = pl.DataFrame(
        {key: list(map(attrgetter(key), files)) for key in ("log", "file", "stamp")},
        schema=dict.fromkeys(("log", "file", "stamp"), pl.String),
    )
    found.gone = set(known.join(listed, on=("log", "file"), how="anti")["file_id"])
    both = listed.rename({"stamp": "now"}).with_row_index().join(known, on=("log", "file"), how="left")
    changed = both if reread else both.filter(pl.col("stamp").ne_missing(pl.col("now")))
    found.unchanged = both.height - changed.height
    records = known_records(store) if "records" in changed["log"] and not reread else None
    changed = changed.sort("index").select("index", "file_id", *Progress.__struct_fields__)
    for index, file_id, *progress in changed.iter_rows():
        if file_id is None:
            file_id, next_file, before = next_file, next_file + 1, Progress()
        else:
            before = Progress(*progress)
        file = files[index]
        found.tasks[file_id] = Task(file_id, file, before, reread, records if file.log == "records" else None)
    return found


def _settle(store: Database, found: _Pass, settings: Settings, done: Ingested) -> None:
    """Record the pass's files, apply the quarantine limit, and drop what its rows replace."""
    if not found.reads and not found.gone:
        return
    files = ((found.tasks[read.file_id].file, read) for read in found.reads)
    rows = [(read.file_id, file.log, file.file, False, *astuple(read.progress)) for file, read in files]
    retention.record_files(store, RAW_FILES.from_tuples(rows), found.gone)
    _enforce_quarantine_limit(store, found.first_row, settings.checks)
    parsed = [read for read in found.reads if read.from_line is not None]
    done.files_read += len(parsed)
    done.lines_read += sum(_count_from(store, table.name, found.first_row) for table in ROW_TABLES)
    done.lines_quarantined += _count_from(store, "raw_quarantine", found.first_row)
    known = [read for read in parsed if found.tasks[read.file_id].before != Progress()]
    done.sessions_removed += retention.drop_replaced(store, known, found.first_row, settings.linking)
    retention.drop_moved(store)


def _count_from(store: Database, table: str, first_row: int) -> int:
    return int(store.value(f"SELECT count(*) FROM {table} WHERE row_id >= ?", first_row))


def _enforce_quarantine_limit(store: Database, first_row: int, limits: Checks) -> None:
    """Lines are new beyond the stored ones with their text, so a rewrite neither dilutes nor repeats a fault."""

    def new_lines(table: str) -> Counter[str]:
        query = f"""SELECT log, sum(greatest(surplus, 0)) FROM (
                SELECT log, sum(CASE WHEN row_id >= ? THEN 1 ELSE -1 END) AS surplus
                FROM {table} JOIN raw_files USING (file_id) GROUP BY log, digest)
            GROUP BY log"""
        return Counter(dict(store.rows(query, first_row)))

    for log, bad in sorted(new_lines("raw_quarantine").items()):
        if bad > limits.max_quarantined_lines:
            total = bad + new_lines(LOGS[log].table.name)[log]
            if bad > limits.max_quarantine_rate * total:
                raise BlockedError(
                    f"The check quarantine_rate stopped the run: {bad:,} of the {total:,} new lines of the "
                    f"{LOGS[log].title} ({bad / total:.1%}) cannot be read, and the limit is "
                    f"{limits.max_quarantine_rate:.1%}. The first of them:\n{_examples(store, first_row, log)}\n"
                    "Nothing was stored, and earlier results stay. Mend the lines, or raise checks.max_quarantine_rate."
                )


def _examples(store: Database, first_row: int = 0, log: str | None = None) -> str:
    rows = store.rows(
        f"""SELECT file, line, reason FROM raw_quarantine JOIN raw_files USING (file_id)
        WHERE row_id >= $1 AND log = coalesce($2, log)
        ORDER BY digest IN (SELECT digest FROM raw_quarantine WHERE row_id < $1), file, line LIMIT {_EXAMPLES}""",
        first_row,
        log,
    )
    return "\n".join(f"  {file}, line {line}: {reason}" for file, line, reason in rows)


def _require_rows(store: Database, source: Path, settings: Settings) -> None:
    if any(store.count(table) for table in LOG_TABLES):
        return
    if not store.count(RAW_FILES):
        looked = "\n".join(f"  {place} ({LOGS[log].title})" for log, place in places(settings.inputs).items())
        raise UsageError(
            f"Found no logs in {source}. Looked for:\n{looked}\n"
            "Give the agent's workspace folder or one JSON Lines file, or set other paths under [inputs] in the "
            "settings. To start logging, run `lesson-hook setup`."
        )
    found = f"The first lines that cannot be read:\n{bad}" if (bad := _examples(store)) else "It holds no lines."
    raise PipelineError(
        f"Found no usable row in {source}. {found}\nEach line should be one JSON object, such as\n"
        '  {"session_id": "a1", "timestamp": "2026-03-05T16:30:00Z", "reward": 0.8, "lessons": ["tools/git"]}'
    )
