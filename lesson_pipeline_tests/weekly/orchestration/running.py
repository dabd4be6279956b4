"""Launching the job, or a part of it, as Dagster's UI does."""

from functools import lru_cache

import dagster as dg

from lesson_pipeline import api
from lesson_pipeline.weekly.orchestration.launch import QUIET

JOB = "lesson_pipeline"
WEEKS = ["2026-03-02", "2026-03-09", "2026-03-16"]
_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def job_of(source, out):
    return api.build_definitions(source, out).resolve_job_def(JOB)


_loaded_job = lru_cache(maxsize=1)(job_of)
"""As in the UI, where the definitions stay loaded from one run to the next."""


def execute(agent, *selection, weeks=None, **options):
    return _loaded_job(agent.path, agent.out).execute_in_process(
        QUIET,
        tags=dict(zip(_RANGE_TAGS, weeks, strict=True)) if weeks else {},
        asset_selection=[dg.AssetKey(name) for name in selection] or None,
        raise_on_error=False,
        **options,
    )


def materialized(result, name=None):
    found = [event.materialization for event in result.get_asset_materialization_events()]
    return [each for each in found if name in (None, each.asset_key.path[-1])]


def partitions(result):
    """What the UI plots for each week that was materialized."""
    issued = (each for each in materialized(result, "weekly_snapshot") if each.partition)
    return {each.partition: getattr(each.metadata.get("lesson_delta"), "value", None) for each in issued}


def ended(agent, outcome, *phrases):
    status = agent.status()
    return status["outcome"] == outcome and all(phrase in status["cause"] for phrase in phrases)
