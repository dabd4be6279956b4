"""Writing a simulation as a gptme workspace, in the formats of the real hook and recorder."""

import json
import math
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.simulation.model import CATEGORIES, EVENT_SECONDS, MODELS, Simulation
from lesson_pipeline.simulation.scenario import Planted

HARNESS = "claude-code"
JUDGES = ("simulated-judge-1", "simulated-judge-2")
_ROOT = "/srv/simulated-agent"
_BROAD_SHARE = 0.9
_UNUSED_KEYS = dict.fromkeys(
    """session_name project context_tier ab_group tier_version selector_mode cascade_intent failure_reason error
    token_count input_tokens output_tokens cache_creation_tokens cache_read_tokens sys_prompt_tokens context_peak_tokens
    context_window sys_prompt_bytes first_turn_bytes context_peak_bytes session_total_bytes journal_path llm_judge_score
    llm_judge_reason smell_score harm_category dropout_selected dropout_reason dropout_depth span_aggregates
    summarizer_fired ttft_ms_avg ttft_ms_p50 gen_ms_total tool_ms_total""".split()  # noqa: SIM905
)
"""The recorder writes these too. They make simulated records as costly to read as real ones."""

Row = dict[str, Any]


def write_workspace(
    simulation: Simulation,
    folder: Path,
    weeks: range | None = None,
    *,
    lists_kept_from: int = 0,
    pair_log: bool = False,
) -> None:
    """Write the lessons, and append the logs of `weeks`.

    Dropout rows list the kept arm from week `lists_kept_from` on. A pair log adds trigger accuracies, under ids that
    only sometimes are the record's.
    """
    inputs = Inputs()
    _write_lessons(simulation.scenario.lessons, folder)
    weeks = weeks or range(simulation.scenario.n_weeks)
    for week in weeks:
        lines: dict[str, list[Row]] = defaultdict(list)
        for session in _sessions_of(simulation, week):
            lines[f"{inputs.records_dir}/session-records.jsonl"].append(session.record())
            if pair_log:
                lines[inputs.pair_log].append(session.pair_row())
            for dropout, injection in session.events(lists_kept=week >= lists_kept_from):
                lines[f"{inputs.dropout_dir}/{session.hook_id}.jsonl"].append(dropout)
                if injection["lessons"]:
                    lines[f"{inputs.injections_dir}/{_iso(injection['ts'])[:10]}.jsonl"].append(injection)
        for parent in {name.rpartition("/")[0] for name in lines}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for name, rows in lines.items():
            with (folder / name).open("ab") as file:
                file.writelines(msgspec.json.format(msgspec.json.encode(row), indent=0) + b"\n" for row in rows)


def write_outcomes(simulation: Simulation, folder: Path) -> None:
    """Write the lessons, and the same history as one file in the one-file format."""
    _write_lessons(simulation.scenario.lessons, folder)
    path = folder / Inputs().outcomes_dir / "sessions.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    sessions = (session for week in range(simulation.scenario.n_weeks) for session in _sessions_of(simulation, week))
    path.write_text("".join(f"{json.dumps(session.outcome())}\n" for session in sessions), encoding="utf-8")


class _Session:
    """The rows that one session leaves."""

    def __init__(self, simulation: Simulation, index: int, flips: slice, random: np.random.Generator) -> None:
        self._simulation, self._index, self._random = simulation, index, random
        self.hook_id = str(uuid.UUID(bytes=random.bytes(16), version=4))
        self._ended = float(simulation.sessions.ended[index])
        self._n_events = int(simulation.sessions.n_events[index])
        self._started = self._ended - EVENT_SECONDS * self._n_events
        drawn = simulation.flips
        lessons = [simulation.scenario.lessons[each] for each in simulation.matches.lesson[drawn.pair[flips]].tolist()]
        self._flips = list(zip(drawn.event[flips].tolist(), lessons, drawn.kept[flips].tolist(), strict=True))
        self._is_broad = {
            lesson.lesson: lesson.broad_keyword is not None and random.random() < _BROAD_SHARE
            for _, lesson, kept in self._flips
            if kept
        }

    def record(self) -> Row:
        """Its session record."""
        simulation, index = self._simulation, self._index
        category = list(CATEGORIES)[simulation.sessions.category[index]]
        reward = _score(simulation.reward[index])
        grades = {"harm": _score(simulation.harm[index]), "cost_usd": _score(simulation.cost[index])}
        is_judged = reward is not None and not simulation.has_failed[index]
        return {
            "session_id": self.hook_id[-8:],
            "timestamp": _iso(self._ended),
            "start_time": _iso(self._started),
            "end_time": _iso(self._ended),
            "duration_seconds": EVENT_SECONDS * self._n_events,
            "harness": HARNESS,
            "model": None if simulation.has_failed[index] else list(MODELS)[simulation.sessions.model[index]],
            "run_type": "autonomous",
            "trigger": "timer",
            "category": category,
            "recommended_category": category,
            "outcome": "productive",
            "exit_code": 0,
            "trajectory_path": f"{_ROOT}/.claude/projects/-srv-simulated-agent/{self.hook_id}.jsonl",
            "trajectory_grade": reward,
            "grades": {name: value for name, value in grades.items() if value is not None},
            "llm_judge_model": JUDGES[int(simulation.sessions.is_late[index])] if is_judged else None,
            **_UNUSED_KEYS,
        }

    def outcome(self) -> Row:
        """Its row in the one-file format."""
        record = self.record()
        first_kept = {lesson.lesson: kept for _, lesson, kept in reversed(self._flips)}
        withheld = sorted(lesson for lesson, kept in first_kept.items() if not kept)
        return {
            **{key: record[key] for key in ("session_id", "timestamp", "category", "model", "grades")},
            "reward": record["trajectory_grade"],
            "epsilon": float(self._simulation.sessions.epsilon[self._index]),
            **self._all_off(),
            "lessons": sorted(first_kept.keys() - withheld),
            "withheld": withheld,
            "delivered_anyway": [lesson for lesson in withheld if lesson in self._is_broad],
            "matched_at_start": [lesson.lesson for event, lesson, _ in self._flips if event == 0],
        }

    def pair_row(self) -> Row:
        """Its row in the pair log."""
        has_record_id = self._random.random() < 0.5
        lessons = [
            {
                "path": f"lessons/{lesson}.md",
                "trigger_accuracy": round(self._random.beta(*(1, 16) if broad else (6, 3)), 2),
            }
            for lesson, broad in self._is_broad.items()
        ]
        return {
            "session_id": self.hook_id[-8:] if has_record_id else self.hook_id[:4],
            "timestamp": _iso(self._ended + (0 if has_record_id else 0.5)),
            "base_reward": _score(self._simulation.reward[self._index]),
            "lessons": lessons,
        }

    def events(self, *, lists_kept: bool) -> Iterator[tuple[Row, Row]]:
        """The dropout and injection row of its first event, and of each later one at which something matched."""
        epsilon = float(self._simulation.sessions.epsilon[self._index])
        rate = {"effective_epsilon": epsilon, "policy_class": "holdout"} if lists_kept else {}
        injected: set[str] = set()
        for event in sorted({0, *(event for event, _, _ in self._flips)}):
            kept, withheld = (
                [each for at, each, arm in self._flips if at == event and arm is side] for side in (True, False)
            )
            head = {"ts": round(self._started + EVENT_SECONDS * event, 3), "session_id": self.hook_id}
            dropout = head | {"epsilon": epsilon, "withheld": [self._flip(lesson) | rate for lesson in withheld]}
            dropout |= self._all_off()
            if lists_kept:
                dropout["matched"] = [self._flip(lesson) | rate for lesson in kept]
            new = [lesson for lesson in kept if lesson.lesson not in injected]
            injected.update(lesson.lesson for lesson in new)
            yield (
                dropout,
                head
                | {
                    "event": "PreToolUse" if event else "UserPromptSubmit",
                    "current_tool": "Bash" if event else "",
                    "lessons": [_entry(lesson) | {"score": 1.5, "matched_by": [self._cause(lesson)]} for lesson in new],
                },
            )

    def _all_off(self) -> Row:
        rate, is_all_off = self._simulation.scenario.all_off_rate, self._simulation.sessions.is_all_off[self._index]
        return {"all_off": bool(is_all_off), "all_off_rate": rate} if rate else {}

    def _flip(self, lesson: Planted) -> Row:
        """Only a lesson that is ever rewritten has its version logged."""
        if not lesson.rewrites:
            return _entry(lesson)
        text = lesson.text(sum(week <= self._simulation.sessions.week[self._index] for week, _ in lesson.rewrites))
        return _entry(lesson) | {"version": version_of(text), "tokens": estimate_tokens(text)}

    def _cause(self, lesson: Planted) -> str | None:
        return lesson.broad_keyword if self._is_broad[lesson.lesson] else _keyword(lesson)


def _sessions_of(simulation: Simulation, week: int) -> Iterator[_Session]:
    random = np.random.default_rng([simulation.scenario.seed, 3, week])
    first, last = np.searchsorted(simulation.sessions.week, [week, week + 1])
    starts = np.searchsorted(
        simulation.flips.pair, np.searchsorted(simulation.matches.session, np.arange(first, last + 1))
    )
    for index in range(first, last):
        yield _Session(simulation, index, slice(*starts[index - first : index - first + 2]), random)


def _write_lessons(lessons: tuple[Planted, ...], folder: Path) -> None:
    texts = {
        "README.md": "# Simulated workspace\n\nEvery session, grade and lesson here is simulated.\n",
        "gptme.toml": '[lessons]\ndirs = ["lessons"]\n',
        CONFIG_NAME: "[inputs]\nsimulated = true\n",
    }
    for lesson in lessons:
        if lesson.deleted_in_week is None:
            keywords = json.dumps([keyword for keyword in (_keyword(lesson), lesson.broad_keyword) if keyword])
            target = f"target_grade: {lesson.target_grade}\n" if lesson.target_grade else ""
            front = f"match:\n  keywords: {keywords}\nstatus: active\n{target}"
            texts[f"lessons/{lesson.lesson}.md"] = f"---\n{front}---\n{lesson.text(len(lesson.rewrites))}\n"
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _entry(lesson: Planted) -> Row:
    return {"path": f"{_ROOT}/lessons/{lesson.lesson}.md", "title": _title(lesson)}


def _keyword(lesson: Planted) -> str:
    return lesson.keyword or name_of(lesson.lesson).replace("-", " ")


def _title(lesson: Planted) -> str:
    return name_of(lesson.lesson).replace("-", " ").capitalize()


def _score(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
