"""Matching an export's keys and columns with ours, and saying what to map where they differ."""

import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from lesson_pipeline.core.metrics import USUAL_AMOUNTS
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.weekly.ingest.values import from_json
from lesson_pipeline.weekly.tables.keys import DESIGN, SESSION_KEYS

OTHER_NAMES = {
    "session_id": "id session run_id run trace_id conversation_id thread_id episode_id request_id uuid",
    "timestamp": "ended_at end_time ended finished_at finished completed_at created_at created ts time datetime date "
    "started_at start_time",
    "reward": "score rating grade success passed resolved quality stars",
    "lessons": "injected injected_lessons lessons_injected kept delivered shown rules",
    "withheld": "held_out holdout withheld_lessons lessons_withheld dropped",
    "epsilon": "holdout_rate dropout_rate withhold_rate",
}
"""The keys that an analysis needs, and what exports often call them, the likeliest first."""
ESSENTIAL = ("session_id", "timestamp")
OUR_KEYS = (
    *OTHER_NAMES,
    *("base_reward", "outcome", "category", *SESSION_KEYS, "transcript_path", "grades"),
    *("delivered_anyway", "matched_at_start"),
)
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(uu|gu|trace|span)?id)$|[a-z]I[dD]$")


@lru_cache(maxsize=1000)
def plain_name(name: str) -> str:
    """`Session ID` and `session-id` are both `session_id`."""
    return "_".join(name.lower().replace("-", " ").split())


def find_nested(value: Any, path: str) -> Any:
    """What a dotted path leads to, or None. It may lead through lists and JSON text, and a key may itself hold dots."""
    if isinstance(value, str):
        value = from_json(value)
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    inner, path = {plain_name(str(key)): entry for key, entry in entries}, plain_name(path)
    if path in inner:
        return inner[path]
    found = (find_nested(entry, path[len(key) + 1 :]) for key, entry in inner.items() if path.startswith(f"{key}."))
    return next((each for each in found if each is not None), None)


def metrics_at_top_level(declared: Iterable[str], columns: dict[str, str]) -> list[str]:
    """The metrics that are read from a key or column of their own."""
    return list(dict.fromkeys([*declared, *(ours for ours in columns if ours not in OUR_KEYS)]))


def keys_in_other_use(declared: Iterable[str], columns: dict[str, str]) -> set[str]:
    """Our keys that are not read: those mapped to `""`, and a `task` that the settings take for something else."""
    taken = {*declared, *(plain_name(theirs) for ours, theirs in columns.items() if ours not in DESIGN)}
    unread = {ours for ours, theirs in columns.items() if not theirs}
    return unread | {key for key in DESIGN if plain_name(columns.get(key, key)) in taken or key in declared}


def telling_traces_apart(names: Iterable[str], declared: Iterable[str], columns: dict[str, str]) -> list[str]:
    """Of the keys or columns from which nothing is read, those that are named as ids; or all, if none is."""
    return _telling_traces_apart(tuple(names), (*declared, *columns.values()))


@lru_cache(maxsize=1000)
def _telling_traces_apart(names: tuple[str, ...], named: tuple[str, ...]) -> list[str]:
    read = {plain_name(key).partition(".")[0] for key in (*OUR_KEYS, *named)}
    unread = [name for name in names if plain_name(name).partition(".")[0] not in read]
    return [name for name in unread if _ID_NAME.search(name.strip())] or unread


def match_columns(names: Collection[str], declared: Iterable[str], columns: dict[str, str]) -> dict[str, str]:
    """For each of our keys, and each `grades.NAME`, which of a table's `names` holds it."""
    theirs = {plain_name(name): name for name in names}
    found = {plain: name for plain, name in theirs.items() if plain.startswith("grades.")}
    keys = {ours: ours for ours in OUR_KEYS if ours not in keys_in_other_use(declared, columns)}
    for key, ours in (keys | {f"grades.{name}": name for name in metrics_at_top_level(declared, columns)}).items():
        if name := theirs.get(plain_name(columns.get(ours, ours))) or theirs.get(plain_name(ours)):
            found[key] = name
    if "reward" in columns and "base_reward" not in columns and plain_name(columns["reward"]) in theirs:
        found.pop("base_reward", None)  # It would go before the reward that the settings name.
    return found


def guess_mapping(missing: Iterable[str], unused: Iterable[str]) -> dict[str, str]:
    """For each missing key, the unused one that probably holds it."""
    theirs = {plain_name(name).replace("_", ""): name for name in unused}
    guesses = {}
    for ours in missing:
        others = (other.replace("_", "") for other in (ours, *OTHER_NAMES[ours].split()))
        if guess := next((theirs[other] for other in others if other in theirs), None):
            guesses[ours] = guess
    return guesses


def mapping_advice(file: str, missing: Collection[str], unused: list[str]) -> str:
    """What is missing, what went unused, and the settings to paste."""
    mapping = {key: "NAME OF YOUR COLUMN" for key in ESSENTIAL if key in missing} | guess_mapping(missing, unused)
    return (
        f"Missing from {file}: {', '.join(missing)}. Not used: {first_few(unused, 20) or 'nothing'}.\n"
        "If these are the same things, add this to lesson-pipeline.toml (without the heading, if it has that already):"
        f"\n\n[inputs.columns]\n{_toml(mapping)}\n\n"
        "If an unused one is a further metric, declare it under [metrics.NAME] instead."
    )


def unused_advice(file: str, missing: Collection[str], unused: list[str]) -> str:
    """The same in one line, for a file that can be analysed as it is."""
    metric = next((name for name in map(plain_name, unused) if name in USUAL_AMOUNTS), "NAME")
    found = (
        f"Not used in {file}: {first_few(unused, 20)}. To analyse one as a metric, declare it under [metrics.{metric}]."
    )
    if not missing:
        return found
    lines = _toml(guess_mapping(missing, unused) or {next(iter(missing)): "NAME"}).replace("\n", "` and `")
    return f"{found} Missing: {', '.join(missing)}. To map another name, add `{lines}` under [inputs.columns]."


def _toml(mapping: dict[str, str]) -> str:
    return "\n".join(f"{ours} = {json.dumps(theirs, ensure_ascii=False)}" for ours, theirs in mapping.items())
