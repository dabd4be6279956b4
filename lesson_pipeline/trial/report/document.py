"""A trial's `results.json`. It has the keys of the weekly job's, and what only that job finds is null or empty."""

import uuid
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from lesson_pipeline import __version__
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import printable
from lesson_pipeline.page.json_text import SCHEMA_VERSION, without_homes
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.findings import Check, Effect
from lesson_pipeline.trial.analysis.result import LessonResult
from lesson_pipeline.trial.ledger.entries import Ledger, ScoredRun
from lesson_pipeline.trial.report import decision, lesson_words
from lesson_pipeline.trial.report.about import About, Report
from lesson_pipeline.trial.report.columns import ESTIMATE

Document = dict[str, Any]

_VERDICTS = ("archive", "review", "keep", "wait")
_WEEKLY_LISTS = (
    "settings_to_add lesson_changes lesson_groups prune_candidates all_off_effect weekly_kpi plateau weekly_context "
    "segments plain_method funnel"
)
_WEEKLY_LESSON_LISTS = "keywords session_categories confounds confound_reasons keyword_fires segments twins versions"
_WEEKLY_LESSON_VALUES = (
    "status graduated_to policy confound_note problem checksum first_seen n_recent match_rate recent_match_rate "
    "still_matches tokens_per_session rewritten_at trigger_acc keyword_to_drop by_week"
)
_NEVER_IN_A_TRIAL = {"n_delivered_anyway": 0, "n_order_unknown": 0, "new_tasks_low": None, "new_tasks_high": None}


def document_of(report: Report, ledger: Ledger, settings: Settings) -> Document:
    """With no home folder in it."""
    result, about, now = report.result, report.about, datetime.now(UTC)
    week = max(map(week_of, ledger.runs), default=None)
    lessons = sorted(result.lessons, key=lambda each: (not each.is_to_do, _VERDICTS.index(each.verdict)))
    document: Document = {
        "schema_version": SCHEMA_VERSION,
        "run": {
            "run_id": str(uuid.uuid4()),
            "started_at": now.isoformat(timespec="seconds"),
            "version": __version__,
            "source": printable(str(about.source)),
            "out": printable(str(about.out)),
            "simulated": settings.inputs.simulated,
            "ingested": None,
            "coin_logs": [],
        },
        "week": week and str(week),
        "is_complete": bool(week and week + timedelta(weeks=1) <= now.date()),
        "headline": decision.headline(report),
        "trust": {"level": result.trust.level, "reason": result.trust.reason},
        "metrics": list(result.metrics),
        "main_metric": result.main_metric,
        "typical": result.typical,
        "trial": _trial(report),
        "metric_details": {
            name: metric._asdict()
            | {"scale": list(metric.scale), "is_inverted": name in result.inverted, "is_combined_unclearly": False}
            for name, metric in result.metrics.items()
        },
        "checks": [_check(check) for check in result.checks],
        "is_healthy": result.is_healthy,
        "notes": list(about.notes),
        "verdict_counts": dict(Counter(each.verdict for each in lessons)),
        "actions": [each.lesson.lesson for each in lessons if each.is_to_do],
        "changes": None,
        "all_off_advice": None,
        "tokens": {"per_session": None, "n_unsized": sum(each.tokens is None for each in report.subject.lessons)},
        "plan": {"rates": {}, "versions": {}, "undecided_rate": None},
        **{key: [] for key in _WEEKLY_LISTS.split()},
        "lessons": [_lesson(each, report, ledger.runs, settings) for each in lessons],
        "settings": settings.model_dump(mode="json"),
    }
    return dict(without_homes(document))


def ended_at(run: ScoredRun) -> datetime:
    """In UTC, with no zone. As in the ledger, it is the run's start: its end could depend on its coins."""
    return run.started.astimezone(UTC).replace(tzinfo=None) if run.started.tzinfo else run.started


def week_of(run: ScoredRun) -> date:
    day = ended_at(run).date()
    return day - timedelta(days=day.weekday())


def session_id(run: ScoredRun) -> str:
    return f"run-{run.draw.number:05}"


def transcript(run: ScoredRun, about: About) -> str | None:
    """What the agent printed. A trial that another program logged has no such file."""
    return printable(f"{about.out}/runs/{run.draw.number:05}/agent.out") if about.command else None


def _trial(report: Report) -> Document:
    result, slim = report.result, report.result.slim
    return {
        "n_runs": result.n_runs,
        "tasks": list(report.prompts),
        "is_comparison": result.comparison is not None,
        "loss_at_most": result.loss_at_most,
        "worse_on": list(result.worse_on),
        "slim": slim
        and {
            "cut": list(slim.cut),
            "held": [{"lesson": held.lesson, "reason": held.reason} for held in slim.held],
            "margin": slim.margin,
            "is_proved": slim.is_proved,
            "tokens_before": slim.tokens_before,
            "tokens_after": slim.tokens_after,
        },
        "next_command": decision.next_command(report),
    }


def _check(check: Check) -> Document:
    is_remark = check.severity == "remark"
    return {
        "name": check.name,
        "passed": check.passed,
        "severity": "warn",
        "detail": check.detail,
        "holds_back": [],
        "is_note": is_remark and not check.passed,
        "title": check.title,
        "gravity": "remark" if is_remark else "doubt",
    }


def _lesson(found: LessonResult, report: Report, runs: Sequence[ScoredRun], settings: Settings) -> Document:
    lesson, obedience, reason = found.lesson, found.obedience, lesson_words.reason(found, report)
    return {
        "lesson": lesson.lesson,
        "verdict": found.verdict,
        "category": found.category,
        "reason": f"{decision.headline(report)} {reason}" if report.result.comparison else reason,
        "next_step": decision.next_words(report) if report.result.comparison else lesson_words.next_step(found),
        **{key: getattr(found, key) for key in ("action", "does_harm", "metric", "finding", "dismissed", "is_to_do")},
        "gate_causal": found.finding == "hurts",
        **dict.fromkeys(("gate_observational", "gate_recent", "is_lead", "is_ghost"), False),
        **{key: getattr(lesson, key) for key in ("title", "file", "target_grade", "version", "tokens")},
        "body": (settings.report.lesson_text and lesson.body) or None,
        "judged_version": lesson.version,
        "n_sessions": sum(run.draw.coins.get(lesson.lesson, True) for run in runs),
        "n_flipped": found.n_flipped,
        "behaviours": [
            {"name": each.name, "with_lesson": each.with_lesson, "without_lesson": each.without_lesson}
            for each in found.behaviours
        ],
        "obedience": obedience
        and {key: getattr(obedience, key) for key in ("answer", "with_lesson", "without_lesson")},
        "estimates": {
            name: {
                "observational": None,
                "causal": _estimate(found.all_texts[name]),
                "selection_bias": None,
                "current_version": {"version": lesson.version, **_estimate(effect)},
            }
            for name, effect in found.effects.items()
            if found.n_flipped
        },
        "earlier_versions": [
            {"metric": name, "version": version, **_estimate(effect)}
            for version, effects in found.earlier_texts.items()
            for name, effect in effects.items()
        ],
        "by_task": [
            {
                "metric": name,
                "version": lesson.version,
                "task": cell.task,
                "n_kept": cell.n_kept,
                "n_withheld": cell.n_withheld,
                "mean_with": cell.mean_with,
                "mean_without": cell.mean_without,
                "delta": cell.delta,
                "e_value": cell.e_value,
                "is_decisive": cell.is_decisive,
                "standing": cell.standing,
            }
            for name, effect in found.effects.items()
            for cell in effect.by_task
        ],
        "recent_sessions": _recent_runs(lesson.lesson, runs, report.about, settings.report.recent_sessions),
        **dict.fromkeys(_WEEKLY_LESSON_VALUES.split()),
        **{key: [] for key in _WEEKLY_LESSON_LISTS.split()},
    }


def _estimate(effect: Effect) -> Document:
    return {column: getattr(effect, column, None) for column in (*ESTIMATE, "mean_without")} | _NEVER_IN_A_TRIAL


def _recent_runs(lesson: str, runs: Sequence[ScoredRun], about: About, most: int) -> list[Document]:
    return [
        {
            "arm": "kept" if is_kept else "withheld",
            "delivered": is_kept,
            "session_id": session_id(run),
            "ended_at": str(ended_at(run)),
            "reward": run.scores.get(REWARD),
            "transcript": transcript(run, about),
        }
        for is_kept in (True, False)
        for run in [run for run in reversed(runs) if run.draw.coins.get(lesson) == is_kept][:most]
    ]
