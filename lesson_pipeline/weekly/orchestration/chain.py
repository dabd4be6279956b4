"""The chain from the logs to the report, as Dagster's UI shows it.

The UI's search looks at the names of assets and groups, and not at descriptions, columns or tags. So each group's
name holds the words that a new user would search for. The graph has room for about 16 characters.
"""

from typing import NamedTuple


class Group(NamedTuple):
    """An asset group, with what it does and its main assets."""

    name: str
    purpose: str
    main_assets: tuple[str, ...]


INGESTION = Group(
    "jsonl_to_duckdb", "Read the raw JSONL logs into DuckDB", ("raw_outcomes", "raw_records", "raw_dropout")
)
LINKING = Group(
    "linking", "Join the logs into sessions, and match each to a category", ("sessions", "category_match", "lessons")
)
OBSERVATIONAL = Group(
    "leave_one_out",
    "Compare sessions with and without each lesson (observational leave-one-out)",
    ("observational_loo",),
)
HOLDOUT = Group(
    "causal_estimate",
    "Estimate each lesson's causal effect from the holdout",
    ("holdout_causal", "holdout_by_version"),
)
BIAS = Group(
    "bias_sign_flips",
    "Find the selection-bias gap between those two, and the sign flips",
    ("selection_bias",),
)
KPI = Group(
    "lesson_delta_kpi",
    "Compute the weekly KPI `lesson_delta`, and detect a plateau",
    ("weekly_kpi", "plateau"),
)
DECISIONS = Group("decisions", "Say what to do about each lesson", ("lesson_verdicts", "holdout_plan"))
PUBLISHING = Group("publishing", "Keep each week's results, and publish", ("weekly_snapshot", "report"))
CHAIN = (INGESTION, LINKING, OBSERVATIONAL, HOLDOUT, BIAS, KPI, DECISIONS, PUBLISHING)


def describe_chain() -> str:
    """A numbered list in Markdown."""
    return "\n".join(
        f"{number}. {group.purpose}: {', '.join(f'`{name}`' for name in group.main_assets)}"
        for number, group in enumerate(CHAIN, 1)
    )
