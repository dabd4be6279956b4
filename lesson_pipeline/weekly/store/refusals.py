"""What stops an ingestion. Each looks at the rows from `first_row` on, which were just read and not yet committed."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.core.errors import BlockedError, PipelineError, UsageError
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.settings.declarations import Checks, Settings
from lesson_pipeline.weekly.ingest.columns import ESSENTIAL, OTHER_NAMES, OUR_KEYS, guess_mapping, mapping_advice
from lesson_pipeline.weekly.ingest.discovery import LogFile, is_table, places
from lesson_pipeline.weekly.ingest.logs import LOGS
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.newer_rows import first_double
from lesson_pipeline.weekly.store.spans import forget_command
from lesson_pipeline.weekly.tables.stored import LOG_TABLES, RAW_FILES, RAW_OUTCOMES, RAW_RECORDS

_EXAMPLES = 3
_FOUND_ELSEWHERE = {
    "reward": """SELECT 1 FROM raw_outcomes WHERE reward IS NOT NULL
        UNION ALL SELECT 1 FROM raw_records WHERE reward IS NOT NULL""",
    "lessons": """SELECT 1 FROM raw_outcomes WHERE starts_with(lists, 'lessons') UNION ALL SELECT 1 FROM raw_dropout
        UNION ALL SELECT 1 FROM raw_injections UNION ALL SELECT 1 FROM raw_record_lessons""",
    "withheld": "SELECT 1 FROM raw_outcomes WHERE contains(lists, 'withheld') UNION ALL SELECT 1 FROM raw_dropout",
    "epsilon": """SELECT 1 FROM raw_outcomes WHERE epsilon IS NOT NULL UNION ALL SELECT 1 FROM raw_dropout
        UNION ALL SELECT 1 FROM raw_outcome_lessons WHERE epsilon IS NOT NULL""",
}


def require_keys(store: Database, file: LogFile, absent: list[str], unused: list[str]) -> None:
    """Refuse a file of outcome rows that leaves nothing to analyse, for lack of keys that may have other names."""
    missing = [key for key in absent if key in ESSENTIAL or not store.rows(f"{_FOUND_ELSEWHERE[key]} LIMIT 1")]
    is_unreadable = is_table(file.file) or not any(map(store.count, LOG_TABLES))
    is_misnamed = not guess_mapping(missing, unused).keys().isdisjoint(("reward", "lessons"))
    if is_misnamed or (is_unreadable and not set(missing).isdisjoint(ESSENTIAL)):
        raise PipelineError(f"{mapping_advice(file.file, missing, unused)}\nNothing was stored.")


@contextmanager
def quarantine_limit(store: Database, first_row: int, limits: Checks) -> Iterator[None]:
    """Around the step that drops what the new rows displace, after which the logs' sound lines can be counted.

    Lines are new beyond the stored ones with their text, so a rewrite neither dilutes nor repeats a fault.
    """

    def new_lines(table: str, text: str) -> Counter[str]:
        query = f"""SELECT log, sum(greatest(surplus, 0)) FROM (
                SELECT log, sum(CASE WHEN row_id >= ? THEN 1 ELSE -1 END) AS surplus
                FROM {table} JOIN raw_files USING (file_id) GROUP BY log, {text})
            GROUP BY log"""
        return Counter(dict(store.rows(query, first_row)))

    for log, bad in sorted(new_lines("raw_quarantine", "raw, session_id").items()):
        if bad > limits.max_quarantined_lines:
            total = bad + new_lines(LOGS[log].table.name, "digest")[log]
            if bad > limits.max_quarantine_rate * total:
                examples = _examples(store, first_row, log)
                yield
                n_sound = store.value(
                    f"SELECT count(*) FROM {LOGS[log].table.name} JOIN raw_files USING (file_id) "
                    "WHERE log = ? AND NOT is_missing",
                    log,
                )
                raise BlockedError(
                    f"{counted(bad, 'new line')} of the {LOGS[log].title} cannot be read, and {n_sound:,} lines can. "
                    f"That is {percent(bad / total)} of the lines that are new or changed since the last run, and the "
                    f"limit is {percent(limits.max_quarantine_rate)}. The first of them:\n{_listed(examples)}\n"
                    f"Nothing was stored, and earlier results stay. {_advice(examples[0], log)}",
                    check="quarantine_rate",
                )
    yield


def require_separate_traces(store: Database, settings: Settings) -> None:
    """Refuse to add a row to one that it may correct."""
    summed = [name for name, declared in settings.metrics.items() if declared.rows == "sum"]
    if summed and (double := first_double(store, summed)):
        file, metric, (first, second) = double
        raise PipelineError(
            f"{file}, lines {first} and {second}: these rows have the same session and time, and no id tells them "
            f'apart, but `rows = "sum"` would add up their `{metric}`. Nothing was stored. If one corrects the other, '
            "delete the outdated line. If they are separate traces, give each its own `trace_id`."
        )


def enforce_lesson_limits(store: Database, limits: Checks) -> None:
    """Time, memory and the report grow with the number of lessons. So many are a logger's fault."""
    paths = " UNION ".join(f"SELECT DISTINCT path FROM {lessons.name}" for lessons, *_ in LOG_TABLES.values())
    n_paths = store.value(f"SELECT count(*) FROM ({paths})")
    forget = f"If the rows are stored already, {forget_command(store, '--session', 'ID')} removes a session's."
    for table, (lessons, *_) in LOG_TABLES.items() if n_paths > limits.max_lessons_per_session else ():
        # Where a session has one row, a shared id must not add up the lessons of many.
        session = "row_id" if table in (RAW_OUTCOMES, RAW_RECORDS) else "session_id"
        for session_id, file, line, n_lessons in store.rows(
            f"""SELECT min(session_id), min(file), arg_min(line, file), count(DISTINCT path) AS n
            FROM {lessons.name} JOIN {table.name} USING (row_id) JOIN raw_files USING (file_id)
            WHERE {session}::VARCHAR <> 'unknown' GROUP BY {session} HAVING n > ? LIMIT 1""",
            limits.max_lessons_per_session,
        ):
            raise PipelineError(
                f"{file}, line {line}: the session {session_id} lists {n_lessons:,} lessons, and the limit is "
                f"{limits.max_lessons_per_session:,} (checks.max_lessons_per_session). Nothing was stored. "
                f"Correct the log, so that it lists only the lessons that matched. {forget}"
            )
    if n_paths > limits.max_lessons:
        ids = LessonIds(())
        named = {ids.resolve(path) for (path,) in store.rows(paths)}
        if len(named) > limits.max_lessons:
            raise PipelineError(
                f"The logs name {len(named):,} different lessons, such as {max(named)}, and the limit is "
                f"{limits.max_lessons:,} (checks.max_lessons). Nothing was stored. Have the logger give a lesson the "
                f"same path in every session. {forget}"
            )


def require_rows(store: Database, source: Path, settings: Settings, passed_over: Sequence[str]) -> None:
    """Refuse a source in which nothing can be read."""
    if any(store.count(table) for table in LOG_TABLES):
        return
    if not store.count(RAW_FILES):
        looked = "\n".join(f"  {place} ({LOGS[log].title})" for log, place in places(settings.inputs).items())
        others = f"Passed over, as their names are not those of logs: {first_few(passed_over)}.\n" * bool(passed_over)
        raise UsageError(
            f"Found no logs in {source}. Looked for:\n{looked}\n{others}"
            "Give the agent's workspace folder or one JSON Lines, CSV or Parquet file, or set other paths under "
            "[inputs] in the settings. To start logging, run `lesson-hook setup`."
        )
    examples = _examples(store)
    found = f"The first lines that cannot be read:\n{_listed(examples)}" if examples else "It holds no rows."
    shape = (
        "A table needs a row of column names, such as\n  session_id,timestamp,reward,lessons"
        if is_table(source.name)
        else "A table's name must end in .csv, .tsv or .parquet. In a log, each line is one JSON object, such as\n"
        '  {"session_id": "a1", "timestamp": "2026-03-05T16:30:00Z", "reward": 0.8, "lessons": ["tools/git"]}'
    )
    raise PipelineError(f"Found no usable row in {source}. {found}\n{shape}")


def _examples(store: Database, first_row: int = 0, log: str | None = None) -> list[tuple[str, int, str, str]]:
    return store.rows(
        f"""SELECT file, line, reason, raw FROM raw_quarantine JOIN raw_files USING (file_id)
        WHERE row_id >= $1 AND log = coalesce($2, log)
        ORDER BY raw IN (SELECT raw FROM raw_quarantine WHERE row_id < $1), file, line LIMIT {_EXAMPLES}""",
        first_row,
        log,
    )


def _listed(examples: list[tuple[str, int, str, str]]) -> str:
    return "\n".join(f"  {file}, line {line}: {reason}" for file, line, reason, _ in examples)


def _advice(example: tuple[str, int, str, str], log: str) -> str:
    """Going on without the lines is advice only where they are torn. Otherwise it would drop sessions selectively."""
    file, _, reason, raw = example
    if "if that is your scale, set " in reason:
        table, _, key = reason.rpartition(" set ")[2].rpartition(".")
        return f"Correct the values, or add `{key} = [LOWEST, HIGHEST]` under [{table}] in lesson-pipeline.toml."
    if "is not a number" in reason:
        return "Write a number, true or false there, or leave it empty if there is none."
    if "UTF-8" in reason:
        return "Save the file as UTF-8."
    if "missing required field" in reason and log == "outcomes":
        with suppress(ValueError):
            keys = json.loads(raw)
            unused = [key for key in keys if key not in OUR_KEYS]
            return mapping_advice(file, [key for key in OTHER_NAMES if key not in keys], unused)
    if reason == "not a JSON object" and not file.removesuffix(".gz").endswith((".jsonl", ".json")):
        return "If it is a table, save it as CSV, TSV or Parquet, under a name that ends in .csv, .tsv or .parquet."
    if "JSON" in reason or "cut off" in reason or "damaged" in reason:
        return "Correct the lines. If they are beyond repair, raise checks.max_quarantine_rate to go on without them."
    return "Correct the lines, or the program that writes them."
