"""Internal. The rates that the pipeline has planned for each lesson."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.text import decode
from lesson_pipeline.harness.notices import alert, warn
from lesson_pipeline.harness.places import DEFAULT_PLAN

_TEAMS_PLAN = "state/holdout-plan.json"


class PlannedRates(NamedTuple):
    rates: dict[str, float]
    versions: dict[str, str]
    """The text that each rate was planned for."""
    undecided_rate: float | None

    def rate(self, lesson: str, version: str | None) -> float | None:
        """`None` for the flat rate. What was learned of an earlier text says nothing of this one."""
        if lesson in self.rates and version and self.versions.get(lesson, version) != version:
            return self.undecided_rate
        return self.rates.get(lesson)


NO_PLAN = PlannedRates({}, {}, None)


def read_plan(path: Path) -> PlannedRates:
    """A plan that is missing or broken is no plan."""
    try:
        return _parse(json.loads(decode(path.read_bytes()), parse_int=float))
    except FileNotFoundError:
        # The usual plans are missing until the first run, but another may be mistyped.
        if not (path.match(DEFAULT_PLAN) or path.match(_TEAMS_PLAN)):
            _warn_once_of_missing(path)
    except (OSError, ValueError, RecursionError) as error:
        alert(f"using the flat rate, because {path} cannot be used: {error}")
    return NO_PLAN


@cache
def _warn_once_of_missing(path: Path) -> None:
    warn(f"using the flat rate until `lesson-pipeline run` has written {path}")


def _parse(document: object) -> PlannedRates:
    if not isinstance(document, dict) or not isinstance(rates := document.get("rates"), dict):
        raise ValueError("it has no `rates` object; give the holdout-plan.json that `lesson-pipeline run` writes")
    versions, undecided = document.get("versions"), document.get("undecided_rate")
    for rate in (*rates.values(), 0.0 if undecided is None else undecided):
        if not isinstance(rate, float) or not 0 <= rate <= 1:
            raise ValueError(f"a rate must be a number from 0 to 1, not {rate!r:.60}")
    return PlannedRates(rates, versions if isinstance(versions, dict) else {}, undecided)
