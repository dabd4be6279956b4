"""The names of our definitions, which a prefix sets apart from a host's and from another agent's."""

import re
from dataclasses import dataclass

import dagster as dg

from lesson_pipeline.core.errors import UsageError

JOB = "lesson_pipeline"
REPORT_STEP = "report"


@dataclass(frozen=True)
class Names:
    """Asset keys and other names under one prefix, which may be empty."""

    prefix: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(re.fullmatch("[A-Za-z0-9_]+", part) for part in self.prefix):
            raise UsageError(f"The key prefix {list(self.prefix)} may have only letters, digits and underscores.")

    def key(self, *path: str) -> dg.AssetKey:
        """An asset's key."""
        return dg.AssetKey([*self.prefix, *path])

    def prefixed(self, name: str) -> str:
        """The name of an op, a group, a job or a schedule."""
        return "__".join([*self.prefix, name])

    @property
    def project(self) -> str:
        """The key of the resource."""
        return self.prefixed(JOB)

    @property
    def tables(self) -> str:
        """The key of the I/O manager."""
        return self.prefixed(f"{JOB}_tables")

    @property
    def publishing(self) -> str:
        """The key of the resource that only the asset `report` needs."""
        return self.prefixed(f"{JOB}_publishing")
