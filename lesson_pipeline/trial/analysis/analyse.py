"""From a ledger and a design to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from typing import get_args

import numpy as np
from msgspec import structs

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.by_task import mean_over_tasks
from lesson_pipeline.stats.estimate import ratio
from lesson_pipeline.trial.analysis import harms, next_step
from lesson_pipeline.trial.analysis.findings import Bound, Check
from lesson_pipeline.trial.analysis.proofs import ALPHA, Pairs, pairs_of
from lesson_pipeline.trial.analysis.result import (
    Category,
    Comparison,
    ComparisonAnswer,
    LessonResult,
    NextStep,
    Result,
    SlimResult,
    TaskResult,
    Trust,
)
from lesson_pipeline.trial.analysis.selection import live_proofs, own_losses, own_runs, table_of
from lesson_pipeline.trial.analysis.slimming import Slimming
from lesson_pipeline.trial.analysis.verdicts import Judged, judge, with_verdict
from lesson_pipeline.trial.design import Compare, Design, Screen, Slim
from lesson_pipeline.trial.ledger.entries import Ledger
from lesson_pipeline.trial.subject import TriedTask


def analyse(ledger: Ledger, design: Design) -> Result:
    """All that the runs show. It may be called after any run: no error rate depends on when, or how often."""
    if isinstance(design, Slim):
        return _of_slimming(ledger, design)
    judged = judge(table_of(own_runs(ledger, design), design), own_losses(ledger, design), ledger.changes)
    if isinstance(design, Compare):
        return _of_comparison(ledger, design, judged)
    found = [phrase for lesson in judged.lessons for phrase in harms.of_lesson(lesson, design.settings)]
    return _result(ledger, judged, judged.health.checks, found, next_step.after_screen(judged))


def _of_comparison(ledger: Ledger, design: Compare, judged: Judged) -> Result:
    health, coin, proofs = judged.health.as_one_coin(), judged.lessons[0], live_proofs(ledger, design)
    pairs = pairs_of(ledger, design, proofs[-1]) if proofs else None
    found, effect = list(harms.of_edit(coin, design.settings)), coin.effects[REWARD]
    bound = _bound(pairs, design, health.is_healthy)
    answers: dict[ComparisonAnswer, object] = {
        "untrusted": not health.is_healthy,
        "mixed": found and effect.helps,
        "worse": found,
        "costs": coin.costs,
        "better": effect.helps and effect.standing == "strong",
        "within_margin": bound.is_within_margin,
        "too_early": effect.skip_reason not in (None, "no_variation"),
        "no_harm_shown": True,
    }
    answer = next(name for name, holds in answers.items() if holds)
    if answer in ("worse", "mixed") and coin.verdict != "review":
        coin = with_verdict(coin, "review", "worsens_a_score", design.settings)
    elif answer in ("within_margin", "too_early", "no_harm_shown") and coin.verdict == "keep":
        coin = with_verdict(coin, "wait", "unsure", design.settings)  # Better on some task is not better on balance.
    coin = structs.replace(coin, does_harm=bool(found))
    comparison = Comparison(
        answer=answer,
        edit=design.subject.edit,
        coin=coin,
        bound=bound,
        worse_on=effect.harms_on,
        better_on=effect.helps_on,
    )
    step = next_step.after_comparison(comparison, pairs, len(judged.table.runs))
    return _result(ledger, replace(judged, lessons=[coin]), health.checks, found, step, comparison=comparison)


def _bound(pairs: Pairs | None, design: Compare, is_trusted: bool) -> Bound:
    if pairs:
        return pairs.bound(is_trusted)
    return Bound(
        loss_at_most=None,
        margin=design.margin,
        is_within_margin=False,
        alpha=ALPHA,
        n_pairs=0,
        n_pairs_planned=0,
        score_before=None,
        score_after=None,
    )


def _of_slimming(ledger: Ledger, design: Slim) -> Result:
    slimming = Slimming(ledger, design)
    slim, settings = slimming.result(), design.settings
    lessons = [
        with_verdict(each, "archive", "cut", settings) if slim.is_proved and each.lesson.lesson in slim.cut else each
        for each in slimming.screen.lessons
    ]
    found = [phrase for lesson in lessons for phrase in harms.of_lesson(lesson, settings)]
    step = next_step.after_slimming(slimming)
    return _result(ledger, replace(slimming.screen, lessons=lessons), slimming.checks, found, step, slim=slim)


def _result(
    ledger: Ledger,
    judged: Judged,
    checks: tuple[Check, ...],
    found: Sequence[str],
    step: NextStep,
    comparison: Comparison | None = None,
    slim: SlimResult | None = None,
) -> Result:
    table, design = judged.table, judged.table.design
    runs, mending = own_runs(ledger, design), next_step.after_checks(checks)
    counts = {name: np.count_nonzero(~np.isnan(table.values(name))) for name in table.metrics}
    main_metric = REWARD if counts[REWARD] else max(counts, key=counts.__getitem__)
    y, size = table.values(main_metric), len(table.tasks)
    means = ratio(np.bincount(table.task, np.nan_to_num(y), size), np.bincount(table.task, ~np.isnan(y), size))
    typical = float(mean_over_tasks(means))
    if comparison:
        sides = comparison.coin.effects[main_metric]
        if sides.mean_with is not None and sides.mean_without is not None:
            typical = (sides.mean_with + sides.mean_without) / 2
    described, n_runs = {task.id: task for task in design.subject.tasks}, Counter(run.draw.task for run in runs)
    categories = Counter(lesson.category for lesson in judged.lessons)
    return Result(
        design="compare" if comparison else "slim" if slim else "screen",
        n_runs=len(runs),
        n_set_aside=ledger.n_set_aside + (0 if isinstance(design, Screen) else len(ledger.runs) - len(runs)),
        n_lost=dict(Counter(each.kind for each in own_losses(ledger, design))),
        n_put_back=sum(bool(run.put_back) for run in runs),
        changes=tuple(ledger.changes),
        tasks=tuple(
            TaskResult(task=described.get(name) or TriedTask(id=name), n_runs=n_runs[name], mean=_or_none(mean))
            for name, mean in zip(table.tasks, means.tolist(), strict=True)
        ),
        metrics={name: design.settings.metric(name) for name in table.metrics},
        inverted=judged.health.inverted,
        is_pass_fail=all(run.scores.get(REWARD, 0) in (0, 1) for run in runs),
        main_metric=main_metric,
        typical=_or_none(typical),
        lessons=tuple(judged.lessons),
        categories={name: categories[name] for name in get_args(Category) if categories[name]},
        comparison=comparison,
        slim=slim,
        checks=checks,
        is_healthy=mending is None,
        trust=_trust(
            checks,
            judged.lessons,
            has_bound=any(part and part.bound and part.bound.n_pairs for part in (comparison, slim)),
        ),
        harms=(*harms.of_checks(checks), *found),
        next_step=mending or step,
    )


def _or_none(value: float) -> float | None:
    return None if isnan(value) else value


def _trust(checks: Sequence[Check], lessons: Sequence[LessonResult], has_bound: bool) -> Trust:
    broken, doubts = (
        " ".join(f"{check.title}." for check in checks if check.severity == severity and not check.passed)
        for severity in ("broken", "doubt")
    )
    if broken:
        return Trust("no", f"{broken} No result holds until that is mended.")
    has_answer = has_bound or any(
        each.verdict != "wait" or each.category not in ("unknown", "not_varied") or each.effect.runs_to_answer == 0
        for each in lessons
    )
    if not has_answer:
        return Trust("not_yet", f"The runs so far give no answer. {doubts}".strip())
    if doubts:
        return Trust("in_part", doubts)
    return Trust("yes", "The trial behaves like a fair experiment, and no check puts the results in doubt.")
