"""Opening DuckDB so that it never reaches for the network."""

from pathlib import Path

import duckdb


def connect(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """A connection with no extension downloads and no progress bar of its own."""
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    connection = duckdb.connect(path, read_only=read_only, config=dict.fromkeys(off, False))
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET memory_limit = '1GB'")  # It caches what it reads, although polars keeps a copy.
    return connection
