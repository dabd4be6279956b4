"""Everything about one lesson, as sections that the page and `explain` both show."""

from collections.abc import Sequence
from typing import NamedTuple

from lesson_pipeline.effect_words import in_unit
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.report import reading
from lesson_pipeline.report.actions import CHANGE_KINDS, candidacy, change_effect, largest_benefit
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.effects import (
    Effect,
    Row,
    effect_in,
    lesson_effect,
    metric_label,
    segment_text,
    size_of,
    strength,
    tokens_text,
)
from lesson_pipeline.report.overview import progress_of
from lesson_pipeline.report.reading import known
from lesson_pipeline.report.rows import Arms, Causal
from lesson_pipeline.wording import counted, percent, probability, some

_LARGEST_E_VALUE = 1000


class Section(NamedTuple):
    """A heading, a remark on what follows, and rows."""

    heading: str
    rows: Sequence[Row]
    remark: str = ""


def facts(lesson: Lesson, results: Results) -> list[Row]:
    """Where it is, what it costs and how near it is to an answer."""
    rate = results["plan"]["rates"].get(lesson["lesson"])
    size, per_session = tokens_text(lesson["tokens"]), tokens_text(lesson["tokens_per_session"])
    candidate = candidacy(lesson, results)
    texts: dict[str, object] = {
        "File": lesson["file"] or "Not found.",
        "Problem": lesson["problem"],
        "Size": lesson["tokens"] is not None and f"An estimated {size} tokens; {per_session} in the average session.",
        "Matches": f"{percent(lesson['match_rate'])} of sessions; delivered in {lesson['n_sessions']:,}.",
        "Towards an answer": f"{progress_of(lesson, results).text}.",
        "Listed under": lesson["policy"]
        and f"`{lesson['policy']}` in {results['settings']['inputs']['policy_manifest']}",
        "Holdout plan": rate and f"Withhold it from {percent(rate)} of its matches.",
        "Could go": candidate and f"{candidate['detail']} {largest_benefit(candidate, results)}",
        "Dismissed": lesson["dismissed"],
    }
    return [Row(label, str(text)) for label, text in texts.items() if text]


def sections(lesson: Lesson, results: Results) -> list[Section]:
    """Those that have something to show."""
    accuracy = lesson["trigger_acc"]
    aim = "" if accuracy is None else f"Its trigger accuracy is {accuracy:.2f}, where 1 means that it fits every time."
    found = [
        Section("Every metric", _metrics(lesson, results), "What its current text does."),
        Section("Its versions", _versions(lesson, results), "Each text is judged on its own sessions."),
        Section("Your changes", _changes(lesson, results)),
        Section("Segments", _segments(lesson, results), "Most differences between segments are noise."),
        Section("Keywords", _keywords(lesson), aim),
        Section(
            "Recent sessions", _sessions(lesson, results), "To read, not to judge by: single sessions vary widely."
        ),
    ]
    return [section for section in found if section.rows]


def _metrics(lesson: Lesson, results: Results) -> list[Row]:
    rows, first = [], reading.shown_metric(lesson, results)
    for name in sorted(lesson["estimates"], key=lambda name: name != first):
        causal, effect = reading.causal_of(lesson, name), lesson_effect(lesson, results, name)
        label = metric_label(reading.metric_of(results, name))
        if causal is None or effect is None:
            rows.append(Row(label, f"No estimate: {_why_none(causal)}."))
            continue
        text = f"It {effect.words}. " * effect.is_strong + strength(effect, causal)
        if causal["over_cap_kept"] is not None:
            text += (
                f" Values have a cap: {percent(causal['over_cap_kept'])} of its sessions were over it, "
                f"and {percent(causal['over_cap_withheld'])} of those with it withheld."
            )
        if causal["is_over_cap_unevenly"]:
            uncapped = size_of(effect.metric, known(causal["uncapped_delta"]))
            text += f" That gap is beyond noise. Without the cap, its effect is {uncapped}."
        rows.append(Row(label, text, effect))
    for twin in lesson["twins"]:
        metric = reading.metric_of(results, twin["metric"])
        if metric.name == first and (effect := effect_in(twin, metric)):
            rows.append(
                Row(f"Together with {some(twin['twins'])}", f"Having any of them. {strength(effect, twin)}", effect)
            )
    return rows


def _why_none(causal: Causal | None) -> str:
    if causal and causal["skip_reason"] in ("too_few_kept", "too_few_withheld"):
        return f"too few graded sessions ({causal['n_kept']:,} kept, {causal['n_withheld']:,} withheld)"
    return reading.why_none(causal["skip_reason"] if causal else None)


def _versions(lesson: Lesson, results: Results) -> list[Row]:
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    since = {row["version"]: str(reading.day(row["since"])) for row in reversed(lesson["versions"]) if row["since"]}
    earlier = [row for row in lesson["earlier_versions"] if row["metric"] == metric.name]
    if not earlier:
        return []

    def row_of(label: str, version: str | None, row: Arms | None, effect: Effect | None) -> Row:
        start = f", from {since[version]}" if version in since else ""
        return Row(
            label, f"Version {version}{start}. {strength(effect, row) if effect and row else 'No estimate.'}", effect
        )

    earlier.sort(key=lambda row: since.get(row["version"], ""), reverse=True)
    current = reading.causal_of(lesson, metric.name)
    return [
        row_of("Current text", lesson["judged_version"], current, lesson_effect(lesson, results)),
        *(row_of("Earlier text", row["version"], row, effect_in(row, metric)) for row in earlier),
    ]


def _changes(lesson: Lesson, results: Results) -> list[Row]:
    return [
        Row(f"{reading.day(row['at'])}, {CHANGE_KINDS[row['kind']]}", row["summary"], change_effect(row, results))
        for row in results["lesson_changes"]
        if row["lesson"] == lesson["lesson"]
    ]


def _segments(lesson: Lesson, results: Results) -> list[Row]:
    name = reading.shown_metric(lesson, results)
    rows = [row for row in lesson["segments"] if row["metric"] == name]
    dimensions = [row["dimension"] for row in rows]
    return [
        Row(
            row["segment"],
            segment_text(row["dimension"], row["n_kept"] + row["n_withheld"])
            + " These clearly differ." * bool(row["differs"]),
            effect_in(row, reading.metric_of(results, name)),
        )
        for row in rows
        if dimensions.count(row["dimension"]) > 1
    ]


def _keywords(lesson: Lesson) -> list[Row]:
    texts = {}
    for row in lesson["keyword_fires"]:
        accuracy = "" if row["trigger_acc"] is None else f", at a trigger accuracy of {row['trigger_acc']:.2f}"
        alone = f"it alone caused {percent(row['sole_share'])} of the lesson's deliveries{accuracy}"
        texts[row["keyword"]] = f"Fired {counted(row['fires'], 'time')}; {alone}."
    texts |= {keyword: "The logs show no fire." for keyword in lesson["keywords"] if keyword not in texts}
    return [Row(f"“{keyword}”", text) for keyword, text in texts.items()]


def _sessions(lesson: Lesson, results: Results) -> list[Row]:
    low, high = reading.metric_of(results, REWARD).scale
    rows = []
    for row in lesson["recent_sessions"]:
        arm = "Kept" if row["arm"] == "kept" else "Withheld" + " at first" * row["delivered"]
        reward = "No reward" if row["reward"] is None else f"Reward {low + row['reward'] * (high - low):.3g}"
        place = row["transcript"] or f"session {row['session_id']}, with no transcript logged"
        rows.append(Row(f"{arm}, {reading.day(row['ended_at'])}", f"{reward}; {place}"))
    return rows


def statistics(lesson: Lesson, results: Results) -> list[Row]:
    """The numbers behind the verdict, each with what it means."""
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    seen, causal = reading.association_of(lesson, metric.name), reading.causal_of(lesson, metric.name)
    if not seen:
        return []
    texts = {}
    if causal:
        texts["Graded sessions"] = (
            f"{causal['n_kept']:,} kept and {causal['n_withheld']:,} withheld, of which "
            f"{causal['n_delivered_anyway']:,} got it later anyway."
        )
    if causal and causal["delta"] is not None:
        e_value = (
            f"over {_LARGEST_E_VALUE:,}" if known(causal["e_value"]) > _LARGEST_E_VALUE else f"{causal['e_value']:.3g}"
        )
        texts |= {
            "Effect": (
                f"{size_of(metric, causal['delta'])}. For a single look, the 95% interval is "
                f"{size_of(metric, known(causal['ci_low']))} to {size_of(metric, known(causal['ci_high']))} "
                f"({probability('p', causal['p_value'])}; {probability('q', causal['q_value'])} across all lessons)."
            ),
            "Evidence": (
                f"{'Decisive' if causal['is_decisive'] else 'Not decisive'}, allowing for weekly looks and for the "
                f"number of lessons. The e-value is {e_value}; with no effect it would average 1 at most."
            ),
            "Smallest effect it could find": f"{in_unit(metric, known(causal['detectable_delta']))}, so far.",
        }
        if causal["shrunk_delta"] is not None:
            texts["Allowing for luck"] = f"{size_of(metric, causal['shrunk_delta'])}, drawn towards the other lessons."
    texts["Association"] = f"No estimate: {reading.why_none(seen['skip_reason'])}."
    if seen["delta"] is not None:
        texts["Association"] = (
            f"Its {counted(seen['n_with'], 'session')} score {size_of(metric, seen['delta'])} against the other "
            f"{seen['n_without']:,} ({probability('p', seen['p_value'])})."
        ) + "".join(
            f" {name}: {size_of(metric, delta)}."
            for name, delta in (("Within categories", seen["controlled_delta"]), ("Lately", seen["recent_delta"]))
            if delta is not None
        )
        texts["Association and effect"] = _why_they_differ(lesson, results)
    met = {
        "its sessions score clearly worse than similar ones": lesson["gate_observational"],
        "they have scored worse lately": lesson["gate_recent"],
        "the holdout decisively shows harm": lesson["gate_causal"],
    }
    gates = (f"{'Met' if is_met else 'Not met'}: {meaning}." for meaning, is_met in met.items())
    return [
        *(Row(label, text) for label, text in texts.items()),
        Row("To be archived, it needs all three", " ".join(gates)),
    ]


def _why_they_differ(lesson: Lesson, results: Results) -> str:
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    bias = known(reading.bias_of(lesson, metric.name))
    if bias["selection_bias_gap"] is None:
        text = (
            "Without an estimate from the holdout, nothing separates its effect from the kind of session that it is in."
        )
    elif not reading.is_readable(results, metric.name):
        text = "They cannot be compared until the failed checks pass."
    elif bias["gap_confirmed"]:
        is_worse = (known(bias["observational_delta"]) - known(bias["causal_delta"])) * metric.direction < 0
        text = (
            f"They differ beyond noise: it fires in sessions that would do {'worse' if is_worse else 'better'} anyway."
        )
    else:
        text = "They agree, within noise."
    if reading.is_flipped(lesson, metric.name):
        text += " The association points the wrong way."
    if lesson["confounds"]:
        note = f" Its note: {lesson['confound_note']}" if lesson["confound_note"] else ""
        text += f" The association is likely confounded: {'; '.join(lesson['confound_reasons'])}.{note}"
    return text
