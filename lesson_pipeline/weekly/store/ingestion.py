"""Bringing the raw tables up to date with the source, in one transaction."""

import heapq
import json
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

import polars as pl
from msgspec.structs import asdict

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.metrics import REWARD, USUAL_AMOUNTS, Metric
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.ingest.changed_files import FileRead, FileToRead, Progress
from lesson_pipeline.weekly.ingest.columns import OUR_KEYS, guess_mapping, plain_name, unused_advice
from lesson_pipeline.weekly.ingest.discovery import LogFile, find_logs, find_transcripts, is_table, places
from lesson_pipeline.weekly.ingest.logs import GRADED_LOGS
from lesson_pipeline.weekly.ingest.samples import compare_keys
from lesson_pipeline.weekly.ingest.values import ParseOptions
from lesson_pipeline.weekly.ingest.workers import read_batches
from lesson_pipeline.weekly.store import forgetting, refusals, retention, scales
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.identity import require_same_workspace
from lesson_pipeline.weekly.store.migrations import get_meta, set_meta
from lesson_pipeline.weekly.store.pending_notes import add_notes
from lesson_pipeline.weekly.store.spans import forget_command, spans
from lesson_pipeline.weekly.tables.stored import FORGOTTEN_ROWS, RAW_FILES, RAW_TABLES, ROW_TABLES

_TABLES = {table.name: table for table in RAW_TABLES}
_MOST_FILES_SAMPLED = 3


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
    files_forgotten: int = 0


@dataclass
class _Pass:
    """One look at the files of some kinds of log. Rows from `first_row` on are this pass's."""

    first_row: int
    to_read: dict[int, FileToRead] = field(default_factory=dict)
    reads: list[FileRead] = field(default_factory=list)
    gone: set[int] = field(default_factory=set)
    unchanged: int = 0

    def unchanged_rows(self) -> pl.DataFrame:
        """The `row_id` and `line` of the stored rows that were found again without being parsed."""
        lines = {row_id: line for read in self.reads for row_id, line in read.unchanged.items()}
        return pl.DataFrame(
            [pl.Series("row_id", list(lines), pl.Int64), pl.Series("line", list(lines.values()), pl.Int64)]
        )


class Ingestion:
    """One update of the store from a source."""

    def __init__(self, store: Database, source: Path, settings: Settings, now: float, options: IngestOptions) -> None:
        self._store, self._source, self._settings, self._options = store, source, settings, options
        self._parsing = parse_options(settings, now)
        self._reading = repr(replace(self._parsing, now=0))
        self._reads_differently = get_meta(store, "reading") not in (None, self._reading)
        self._done = Ingested()
        self._notes: list[str] = []

    def finish(self, on_progress: Callable[[int, int], None] | None = None) -> Ingested:
        """Take in what is new, and leave notes on it. If anything is raised, the store stays as it was."""
        store, source, settings = self._store, self._source, self._settings
        listing = find_logs(source, settings.inputs)
        with store.transaction():
            logs = self._read(listing.files, places(settings.inputs), on_progress)
            self._check_keys(logs)
            if not self._options.moved:
                require_same_workspace(store, source, logs.first_row, logs.unchanged, logs.reads, logs.unchanged_rows())
            self._reconcile_rows(logs)
            if settings.inputs.transcripts:
                named = store.rows("SELECT DISTINCT trajectory_path FROM raw_records WHERE trajectory_path IS NOT NULL")
                transcripts = find_transcripts(source, (path for (path,) in named))
                self._reconcile_rows(self._read(transcripts, ["transcripts"], on_progress))
            if self._options.forget_missing:
                self._forget_missing()
            if self._reads_differently:
                self._notes += scales.about_earlier_scales(store, settings)
            if logs.reads:
                refusals.require_separate_traces(store, settings)
            self._name_passed_over(listing.passed_over)
            refusals.require_rows(store, source, settings, listing.passed_over)
            refusals.enforce_lesson_limits(store, settings.checks)
            add_notes(store, self._notes)
            set_meta(store, "source", ascii(str(source)))
            set_meta(store, "reading", self._reading)
        return self._done

    def _read(
        self, files: list[LogFile], logs: Collection[str], on_progress: Callable[[int, int], None] | None
    ) -> _Pass:
        """Add the rows of what changed. What they replace is still there afterwards, for the guards to compare with."""
        store = self._store
        reread = logs if self._options.rebuild else GRADED_LOGS if self._reads_differently else ()
        found = _plan(store, files, logs, reread)
        exceptions = scales.rows_on_earlier_scales(store, self._settings, self._parsing)
        exceptions |= dict.fromkeys(store.read(FORGOTTEN_ROWS)["digest"])
        to_read = list(found.to_read.values())
        next_row, n_bytes, all_bytes = found.first_row, 0, sum(job.file.size for job in to_read)
        with closing(read_batches(to_read, self._parsing, exceptions)) as batches, store.on_one_thread():
            for batch in batches:
                for name, frame in batch.frames.items():
                    store.append(_TABLES[name], frame.with_columns(pl.col("row_id") + next_row))
                found.reads += batch.files
                next_row, n_bytes = next_row + batch.n_rows, n_bytes + batch.n_bytes
                if on_progress:
                    on_progress(n_bytes, all_bytes)
        self._done.lines_read += next_row - found.first_row
        found.gone |= found.to_read.keys() - {read.file_id for read in found.reads}
        return found

    def _check_keys(self, found: _Pass) -> None:
        """Look at the names in files of outcome rows that were read from their start."""
        changed = (found.to_read[read.file_id] for read in found.reads if read.from_line == 1)
        outcomes = (job for job in changed if job.file.log == "outcomes")
        unread = {} if self._reads_differently else json.loads(get_meta(self._store, "unread_keys") or "{}")
        for job in heapq.nlargest(_MOST_FILES_SAMPLED, outcomes, key=attrgetter("file.size")):
            missing, unused, not_found = compare_keys(job.file, self._parsing)
            refusals.require_keys(self._store, job.file, missing, unused)
            unread = {name: file for name, file in unread.items() if file != job.file.file}
            unread |= dict.fromkeys(USUAL_AMOUNTS.keys() & set(map(plain_name, unused)), job.file.file)
            is_new = job.reread or not job.before.size
            is_notable = is_new and unused and (is_table(job.file.file) or "reward" in missing)
            if is_notable or guess_mapping(missing, unused):
                self._notes.append(unused_advice(job.file.file, missing, unused))
            if not_found and self._source.is_file():  # A workspace may also hold the hook's files, with our names.
                self._notes.append(
                    f"Named under [inputs.columns], but not found in {job.file.file}: {first_few(not_found)}. "
                    "Check the spelling. Where the file has a key by our own name, that one is read instead."
                )
        set_meta(self._store, "unread_keys", json.dumps(unread, sort_keys=True))

    def _name_passed_over(self, files: list[str]) -> None:
        named = set(json.loads(get_meta(self._store, "passed_over") or "[]"))
        if new := [file for file in files if file not in named]:
            self._notes.append(
                f"Passed over {counted(len(new), 'file')} among the logs, for not being named as logs are: "
                f"{first_few(new, 20)}."
            )
        set_meta(self._store, "passed_over", json.dumps(files))

    def _reconcile_rows(self, found: _Pass) -> None:
        """Record the pass's files, apply the quarantine limit, and decide on the rows that its own displace."""
        if not found.reads and not found.gone:
            return
        store, first_row = self._store, found.first_row
        _record_files(store, found)
        parsed = {read.file_id: read.from_line for read in found.reads if read.from_line is not None}
        self._done.files_read += len(parsed)
        self._done.lines_quarantined += store.value("SELECT count(*) FROM raw_quarantine WHERE row_id >= ?", first_row)
        skipped = spans(
            store,
            f"""SELECT file_id, row_id AS digest, ts FROM raw_quarantine
            WHERE row_id >= {first_row} AND raw NOT IN (SELECT raw FROM raw_quarantine WHERE row_id < {first_row})""",
        )
        if self._reads_differently:
            self._notes += scales.about_rereading(store, first_row)
        batch = store.value("SELECT coalesce(max(value::BIGINT), 0) + 1 FROM meta WHERE key = 'batch'")
        known = {file_id: line for file_id, line in parsed.items() if found.to_read[file_id].before != Progress()}
        again = (found.to_read[file_id] for file_id in known)
        reading = retention.Reading(
            first_row,
            batch,
            adds_rows_up=self._parsing.adds_rows_up,
            rereads_table=any(job.before.checksum and not job.reread and is_table(job.file.file) for job in again),
        )
        with refusals.quarantine_limit(store, first_row, self._settings.checks):
            outcomes = retention.reconcile_rows(store, known, found.gone, found.unchanged_rows(), reading)
        if outcomes.kept:
            set_meta(store, "batch", str(batch))
        self._notes += [
            f"Kept {span}, which the logs that are read now no longer hold. They still count. If they should not, run "
            f"{forget_command(store, '--file', span.place, '--batch', batch)}."
            for span in outcomes.kept
            if not self._options.forget_missing
        ]
        self._notes += [f"Replaced {span} with the newer versions in the logs." for span in outcomes.replaced]
        if outcomes.inherited:
            self._notes.append(
                f"Some of the newer rows lack {first_few(outcomes.inherited, 20)}, so the stored values stay."
            )
        self._notes += [f"Skipped {span} as unreadable; the table `quarantine` says why." for span in skipped]

    def _forget_missing(self) -> None:
        store = self._store
        rows = forgetting.choose(store, forgetting.Choice(missing=True))
        if rows.height:
            self._done.files_forgotten = rows["file_id"].n_unique()
            with store.viewing("chosen", rows):
                dropped = "; ".join(map(str, spans(store, "FROM chosen")))
            self._notes.append(
                f"Dropped what had gone from the logs, as asked: {dropped}. {forgetting.delete(store, rows)}"
            )


def parse_options(settings: Settings, now: float) -> ParseOptions:
    """The settings that bear on how rows are read."""
    inputs = settings.inputs
    for ours in sorted(inputs.columns.keys() - {*OUR_KEYS, *USUAL_AMOUNTS, *settings.metrics}):
        raise UsageError(
            f"The setting inputs.columns.{ours} is invalid: our name goes on the left and theirs on the right. "
            f"Ours are {', '.join(OUR_KEYS)}, and any metric declared under [metrics.NAME]."
        )
    declared = {name: settings.metric(name) for name in sorted(settings.metrics) if name != REWARD}
    # A unit or a direction changes no row, so it must cause no rereading.
    declared = {name: Metric(name, metric.kind, scale=metric.scale) for name, metric in declared.items()}
    reward_scale = settings.metric(REWARD).scale
    adds_rows_up = any(metric.rows == "sum" for metric in settings.metrics.values())
    return ParseOptions(
        now,
        reward_scale,
        inputs.grade_scale,
        declared,
        inputs.columns,
        inputs.date_order,
        inputs.decimal_mark,
        adds_rows_up,
    )


def _plan(store: Database, files: list[LogFile], logs: Collection[str], reread: Collection[str]) -> _Pass:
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
    changed = both.filter(pl.col("stamp").ne_missing(pl.col("now")) | pl.col("log").is_in(list(reread)))
    found.unchanged = both.height - changed.height
    changed = changed.sort("index").select("index", "file_id", *Progress.__struct_fields__)
    for index, file_id, *progress in changed.iter_rows():
        if file_id is None:
            file_id, next_file, before = next_file, next_file + 1, Progress()
        else:
            before = Progress(*progress)
        file, stored = files[index], None
        if file.log == "records" and before.checksum and file.log not in reread:  # The recorder reorders its file.
            stored = store.frame(f"SELECT digest, row_id FROM raw_records WHERE file_id = {file_id}")
        found.to_read[file_id] = FileToRead(file_id, file, before, file.log in reread, stored)
    return found


def _record_files(store: Database, found: _Pass) -> None:
    files = ((read, found.to_read[read.file_id].file) for read in found.reads)
    rows = RAW_FILES.from_dicts(
        {"file_id": read.file_id, "log": file.log, "file": file.file, "is_missing": False, **asdict(read.progress)}
        for read, file in files
    )
    with store.viewing("looked_at", rows.select("file_id")):
        store.execute("DELETE FROM raw_files WHERE file_id IN (FROM looked_at)")
    store.append(RAW_FILES, rows)
