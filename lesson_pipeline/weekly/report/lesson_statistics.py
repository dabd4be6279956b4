"""The numbers behind one lesson's verdict, each with what it means. Only here are intervals for a single look."""

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted, percent, probability
from lesson_pipeline.page.effect_words import in_unit
from lesson_pipeline.weekly.report import reading
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import Row, size_of
from lesson_pipeline.weekly.report.reading import known
from lesson_pipeline.weekly.report.rows import Association, Causal

_LARGEST_E_VALUE = 1000


def statistics(lesson: Lesson, results: Results) -> list[Row]:
    """There are none for a lesson that has never matched. A trial has no associations."""
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    seen, causal = reading.association_of(lesson, metric.name), reading.causal_of(lesson, metric.name)
    rows = _from_the_coins(lesson, causal, metric, reading.unit(results)) if causal else []
    if seen is None or results["trial"]:
        return rows
    met = {
        "its sessions score clearly worse than similar ones": lesson["gate_observational"],
        "they have scored worse lately": lesson["gate_recent"],
        "the holdout decisively shows harm": lesson["gate_causal"],
    }
    gates = " ".join(f"{'Met' if is_met else 'Not met'}: {meaning}." for meaning, is_met in met.items())
    association = Row("Association", _association(lesson, seen, metric, results))
    return [*rows, association, Row("The verdict “archive” needs all three", gates)]


def _from_the_coins(lesson: Lesson, causal: Causal, metric: Metric, session: str) -> list[Row]:
    late = f", of which {causal['n_delivered_anyway']:,} got it later anyway" if causal["n_delivered_anyway"] else ""
    rows = [Row(f"Graded {session}s", f"{causal['n_kept']:,} kept and {causal['n_withheld']:,} withheld{late}.")]
    if causal["delta"] is None:
        return rows
    low, high = known(causal["ci_low"]), known(causal["ci_high"])
    size, *ends = (size_of(metric, value, high - low) for value in (causal["delta"], low, high))
    e_value = (
        f"over {_LARGEST_E_VALUE:,}" if known(causal["e_value"]) > _LARGEST_E_VALUE else f"{causal['e_value']:.3g}"
    )
    texts = {
        "Effect": (
            f"{size}. For a single look, the 95% interval is {' to '.join(ends)} "
            f"({probability('p', causal['p_value'])}; {probability('q', causal['q_value'])} across all lessons)."
        ),
        "Evidence": (
            f"{'Decisive' if causal['is_decisive'] else 'Not decisive'}, allowing for repeated looks and for the "
            f"number of lessons. The e-value is {e_value}; with no effect it would average 1 at most."
        ),
        "Smallest effect it could find": f"{in_unit(metric, known(causal['detectable_delta']))}, so far.",
    }
    if causal["shrunk_delta"] is not None and (shrunk := size_of(metric, causal["shrunk_delta"], high - low)) != size:
        texts["Allowing for luck"] = f"{shrunk}, drawn towards the other lessons."
    if causal["over_cap_kept"] is not None:
        texts["Over the cap"] = (
            f"{percent(causal['over_cap_kept'])} with it, {percent(causal['over_cap_withheld'])} without."
        )
    if lesson["judged_version"]:
        texts["Version of the text"] = lesson["judged_version"]
    return rows + [Row(label, text) for label, text in texts.items()]


def _association(lesson: Lesson, seen: Association, metric: Metric, results: Results) -> str:
    """After a rewrite, only the weeks of the new text may stand beside its effect."""
    if lesson["rewritten_at"]:
        if seen["version_delta"] is None:
            return "No estimate: too few whole weeks since the rewrite."
        text = f"Since the rewrite, its sessions score {size_of(metric, seen['version_delta'])} against similar ones."
    elif seen["delta"] is None:
        return f"No estimate: {reading.why_none(seen['skip_reason'])}."
    else:
        others = {"Within categories": seen["controlled_delta"], "Lately": seen["recent_delta"]}
        text = " ".join(
            [
                f"Its {counted(seen['n_with'], 'session')} score {size_of(metric, seen['delta'])} against the other "
                f"{seen['n_without']:,} ({probability('p', seen['p_value'])}).",
                *(f"{name}: {size_of(metric, delta)}." for name, delta in others.items() if delta is not None),
                _against_the_effect(lesson, metric, results),
            ]
        )
    if lesson["confounds"]:
        note = f" Its note: {lesson['confound_note']}" if lesson["confound_note"] else ""
        text += f" It is likely confounded: {'; '.join(lesson['confound_reasons'])}.{note}"
    return text


def _against_the_effect(lesson: Lesson, metric: Metric, results: Results) -> str:
    bias = known(reading.bias_of(lesson, metric.name))
    if bias["observational_delta"] is None or bias["causal_delta"] is None:
        return (
            "Without an estimate from the holdout, nothing separates its effect from the kind of session that it is in."
        )
    if not reading.is_readable(results, metric.name):
        return "It cannot be compared with the effect until the failed checks pass."
    wrong_way = " It points the wrong way." if reading.is_flipped(lesson, metric.name) else ""
    if not bias["gap_confirmed"]:
        return f"Its distance from the effect is within noise.{wrong_way}"
    way = "worse" if (bias["observational_delta"] - bias["causal_delta"]) * metric.direction < 0 else "better"
    return f"That differs from the effect beyond noise: it fires in sessions that would do {way} anyway.{wrong_way}"
