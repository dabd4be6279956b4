"""The `funnel` table: where every line, session and pair went."""

import polars as pl

from lesson_pipeline.weekly.linking import pairs, screening
from lesson_pipeline.weekly.linking.joins import Joined
from lesson_pipeline.weekly.linking.records import Records
from lesson_pipeline.weekly.store.raw_logs import RawLogs
from lesson_pipeline.weekly.tables.linked import FUNNEL

Steps = list[tuple[str, str | None, int, str]]


def count_lines(raw: RawLogs, records: Records, joined: Joined) -> Steps:
    """The first steps. Each step is counted on its own, so that the sums are a test of linking."""
    logs = (raw.outcomes, raw.records, raw.dropout, raw.injections, raw.transcripts, raw.quarantine)
    loaded = (joined.outcomes, records.merged, joined.dropout, joined.injections, joined.transcripts)
    return [
        ("lines_read", None, sum(map(len, logs)), "lines in the logs; a record over several lines counts once"),
        ("quarantined", "lines_read", len(raw.quarantine), "could not be read"),
        ("duplicates", "lines_read", joined.n_duplicates, "repeat another row, or another record of the session"),
        (
            "set_aside",
            "lines_read",
            joined.n_set_aside,
            "belong to no one session, such as those with the id `unknown`",
        ),
        ("loaded", "lines_read", sum(map(len, loaded)), "read and used"),
    ]


def count_funnel(lines: Steps, sessions: pl.DataFrame, assignments: pl.DataFrame) -> pl.DataFrame:
    """The whole table."""
    instrumented = sessions.filter("is_instrumented")
    bare = sessions.remove("is_instrumented")
    analysed = instrumented.filter(pl.col("left_out").is_null())
    graded = analysed.drop_nulls("reward")
    counted = assignments.filter(pl.col("left_out").is_null())
    is_graded = pl.col("session").is_in(graded["session"].implode())
    steps = [
        *lines,
        ("sessions", None, len(sessions), "after joining the logs to each other"),
        ("not_instrumented", "sessions", len(bare), "have no lesson log"),
        ("record_only", "not_instrumented", len(bare.remove("lacks_hook_log")), "have a record and nothing else"),
        (
            "no_hook_log",
            "not_instrumented",
            len(bare.filter("lacks_hook_log")),
            "have a grade but no hook log",
        ),
        ("instrumented", "sessions", len(instrumented), "have a lesson log"),
        *_count_left_out(instrumented, "instrumented", screening.LEFT_OUT),
        (
            "no_reward",
            "instrumented",
            analysed["reward"].null_count(),
            "ungraded, so left out of the estimates on the reward",
        ),
        ("graded", "instrumented", len(graded), "have a reward, and are analysed"),
        ("joined_by_id", "graded", len(graded.filter(match_method="id")), "the logs name their session record"),
        (
            "joined_by_time",
            "graded",
            len(graded.filter(match_method="time")),
            "a session record ended at about the same time",
        ),
        ("not_joined", "graded", len(graded.filter(match_method="none")), "no session record was found"),
        ("pairs", None, len(assignments), "(session, lesson) pairs that met the coin"),
        *_count_left_out(assignments, "pairs", pairs.LEFT_OUT),
        ("ungraded_pairs", "pairs", counted.select((~is_graded).sum()).item(), "their session has no reward"),
        ("randomized", "pairs", counted.select(is_graded.sum()).item(), "enter the causal estimates"),
    ]
    return FUNNEL.from_tuples(steps)


def _count_left_out(rows: pl.DataFrame, parent: str, reasons: dict[str, str]) -> Steps:
    return [(reason, parent, int((rows["left_out"] == reason).sum()), why) for reason, why in reasons.items()]
