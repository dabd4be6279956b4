"""The same simulated sessions from one JSON Lines, CSV and Parquet file: `python -m benchmarks.formats [SESSIONS]`.

Only ingestion is timed, since everything after it is the same work on the same rows.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl

from benchmarks.calibration.estimates import scenario
from benchmarks.calibration.figures import print_table
from lesson_pipeline.settings.declarations import Inputs, Settings
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.workspace import write_outcomes
from lesson_pipeline.weekly.ingest.outcome_rows import LISTS
from lesson_pipeline.weekly.store.ingestion import Ingestion, IngestOptions
from lesson_pipeline.weekly.store.migrations import open_store


def write_files(folder: Path, n_sessions: int) -> dict[str, Path]:
    """One file of each format."""
    write_outcomes(simulate(scenario(0, 0.1, n_sessions=n_sessions, n_weeks=52)), folder)
    files = {"JSON Lines": folder / Inputs().outcomes_dir / "sessions.jsonl"}
    files |= {"CSV": folder / "sessions.csv", "Parquet": folder / "sessions.parquet"}
    table = pl.read_ndjson(files["JSON Lines"], infer_schema_length=None)
    table.write_parquet(files["Parquet"])
    grades = pl.col("grades").struct.unnest().name.prefix("grades.")
    table.with_columns(pl.col(LISTS).cast(pl.List(pl.String)).list.join("|"), grades).drop("grades").write_csv(
        files["CSV"]
    )
    return files


def ingest(source: Path, n_sessions: int) -> tuple[float, float]:
    """The wall and CPU seconds of reading `source` into an empty store."""
    with tempfile.TemporaryDirectory() as out:
        Path(out, "internal").mkdir()
        with closing(open_store(Path(out, "internal", "store.duckdb"))) as store:
            wall, cpu = time.perf_counter(), time.process_time()
            done = Ingestion(store, source, Settings(), time.time(), IngestOptions()).finish()
            spent = time.perf_counter() - wall, time.process_time() - cpu
    if (done.lines_read, done.lines_quarantined) != (n_sessions, 0):
        raise SystemExit(f"{source} was not read whole: {done}")
    return spent


def report(n_sessions: int = 160_000, repeats: int = 3) -> None:
    """Print the median times."""
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(Path(folder), n_sessions)
        rounds = [{name: ingest(path, n_sessions) for name, path in files.items()} for _ in range(repeats)]
    rows = [
        [name, *(f"{statistics.median(times):.1f} s" for times in zip(*(each[name] for each in rounds), strict=True))]
        for name in files
    ]
    print_table([f"Ingesting {n_sessions:,} sessions from one file", "Time", "CPU time"], rows)


if __name__ == "__main__":
    report(*map(int, sys.argv[1:]))
