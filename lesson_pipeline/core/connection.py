"""Internal. Opening DuckDB so that it never reaches for the network."""

from pathlib import Path
from typing import Any

import duckdb

PUBLISHED_FORMAT = "v1.0.0"
"""BI tools bundle older releases of DuckDB, which cannot open a file in the newest format."""


def connect(path: Path, *, read_only: bool = False, storage_version: str | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with no extension downloads and no progress bar of its own."""
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    config: dict[str, Any] = dict.fromkeys(off, False)
    if storage_version:
        config["storage_compatibility_version"] = storage_version
    connection = duckdb.connect(path, read_only=read_only, config=config)
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET memory_limit = '1GB'")  # It caches what it reads, although polars keeps a copy.
    return connection
