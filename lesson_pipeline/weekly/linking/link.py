"""From raw rows to the linked tables."""

import polars as pl

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import counted
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.linking.flips import collect_flips, find_coin_sources
from lesson_pipeline.weekly.linking.funnel import count_funnel, count_lines
from lesson_pipeline.weekly.linking.joins import join_logs
from lesson_pipeline.weekly.linking.mentions import collect_mentions
from lesson_pipeline.weekly.linking.pairs import assign_arms, find_exposures, find_start_matches, mark_damage
from lesson_pipeline.weekly.linking.records import merge_records
from lesson_pipeline.weekly.linking.screening import screen_sessions
from lesson_pipeline.weekly.linking.sessions import collect_grades, describe_sessions
from lesson_pipeline.weekly.linking.versions import with_tokens, with_versions
from lesson_pipeline.weekly.store.raw_logs import RawLogs
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.linked import (
    ASSIGNMENTS,
    CATEGORY_MATCH,
    EXPOSURES,
    FUNNEL,
    GRADES,
    SESSION_PROBLEMS,
    SESSIONS,
    START_MATCHES,
)


def link(raw: RawLogs, lessons: pl.DataFrame, versions: pl.DataFrame, settings: Settings) -> dict[Table, pl.DataFrame]:
    """The tables of sessions and of pairs, in time order, and the `funnel`."""
    records = merge_records(raw.records, settings.linking, with_transcripts=not raw.transcripts.is_empty())
    joined = join_logs(raw, records, settings.linking)
    everyone, problems = screen_sessions(describe_sessions(raw, records, joined, settings), settings)
    sessions = everyone.filter("is_instrumented", pl.col("left_out").is_null())
    _require_design(sessions, settings)
    grades = collect_grades(raw, records, joined, sessions, settings)
    lines, quarantine = count_lines(raw, records, joined), raw.quarantine
    mentions = collect_mentions(raw, records, joined, lessons)
    del raw, records  # This is where a run's memory peaks, so each stage lets go of the one before.

    coins = find_coin_sources(sessions, joined, mentions).pipe(mark_damage, joined, quarantine)
    flips = collect_flips(coins, joined, mentions, lessons, settings.linking)
    exposures = find_exposures(joined, mentions, flips)
    start_matches = find_start_matches(flips, mentions, coins)
    del joined, mentions
    assignments = assign_arms(flips, exposures, coins, settings.linking)
    del flips
    assignments = with_versions(assignments, sessions, versions, settings.lessons)
    exposures = with_tokens(exposures, sessions, versions)

    keys = sessions.select("week", pl.col("session_key").cast(pl.Enum(sessions["session_key"])))
    positions = _positions(sessions["session"], everyone["session"])

    def keyed(table: Table, rows: pl.DataFrame, then_by: str = "lesson") -> pl.DataFrame:
        placed = rows.select(pl.selectors.by_name(table.columns, require_all=False), at=positions[rows["session"]])
        placed = placed.drop_nulls("at").sort("at", then_by)
        return table.conform(placed.hstack(keys[placed["at"]]))

    return {
        SESSIONS: SESSIONS.conform(sessions),
        CATEGORY_MATCH: CATEGORY_MATCH.conform(sessions),
        GRADES: keyed(GRADES, grades, "metric"),
        EXPOSURES: keyed(EXPOSURES, exposures),
        ASSIGNMENTS: keyed(ASSIGNMENTS, assignments),
        START_MATCHES: keyed(START_MATCHES, start_matches),
        SESSION_PROBLEMS: problems,
        FUNNEL: count_funnel(lines, everyone, assignments),
    }


def _require_design(sessions: pl.DataFrame, settings: Settings) -> None:
    """A live log weights every session alike and a trial every task, which can give opposite signs."""
    tasks = sessions["task"].drop_nulls()
    if settings.inputs.design is None and tasks.is_duplicated().any():
        raise UsageError(
            f"`task` repeats in the logs ({counted(len(tasks), 'session')}, {counted(tasks.n_unique(), 'task')}), "
            "which can mean two things. Add one of these lines under [inputs] in lesson-pipeline.toml:\n"
            '  design = "live"   # ordinary sessions; `task` is only a label, such as the kind of work\n'
            '  design = "trial"  # repeated runs of a fixed set of tasks, to be compared within each task'
        )


def _positions(chosen: pl.Series, numbers: pl.Series) -> pl.Series:
    """At each of the `numbers`, its position among the `chosen`, or null. Looking it up is quicker than a join."""
    nowhere = pl.repeat(None, int(numbers.to_numpy().max(initial=0)) + 1, dtype=pl.UInt32, eager=True)
    return nowhere.scatter(chosen, pl.int_range(len(chosen), dtype=pl.UInt32, eager=True))
