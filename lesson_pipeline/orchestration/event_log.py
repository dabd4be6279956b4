"""Dagster's SQLite event log, with its connections kept open.

The stock class makes a new engine for each event, so that each one compiles its SQL again and checkpoints the file on
closing: seconds, over a run. The files are the same, and the UI reads them with the stock class.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage

_BUSY_SECONDS = 30


class ConnectedEventLog(SqliteEventLogStorage):
    """For one run in one process."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        """The stock method names its own class."""
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, sqlalchemy.Engine]:
        return {}

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        if shard not in self._engines:
            with super()._connect(shard):  # Makes the shard's tables.
                engine = sqlalchemy.create_engine(
                    self.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS}
                )
            # With a write-ahead log, a power cut can then lose the last events but cannot damage the file.
            sqlalchemy.event.listen(engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = NORMAL"))
            self._engines[shard] = engine
        with self._engines[shard].begin() as connection:
            yield connection

    def dispose(self) -> None:
        """Close the connections."""
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()
