"""Everything about one lesson, as sections that the page and `explain` both show."""

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.paths import find_hidden
from lesson_pipeline.core.wording import counted, first_few, percent, probability
from lesson_pipeline.page.effect_words import (
    in_unit,
    metric_label,
    size_of,
    tokens_text,
    tokens_words,
    with_and_without,
)
from lesson_pipeline.page.effects import Effect, Row, Section
from lesson_pipeline.weekly.report import changes, decisions, lookups
from lesson_pipeline.weekly.report.decisions import progress_of
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import effect_of_arms, lesson_effect, not_none
from lesson_pipeline.weekly.report.rows import Association, Causal

_MOST_EARLIER_TEXTS = 3
_LARGEST_E_VALUE = 1000


def facts(lesson: Lesson, results: Results) -> list[Row]:
    """Where it is, what it costs and how near it is to an answer."""
    policy = lesson["policy"]
    rate = results["plan"]["rates"].get(lesson["lesson"]) if lookups.is_in_use(lesson) else None
    size = f"About {tokens_words(lesson['tokens'])}" if lesson["tokens"] is not None else None
    matches = f"{percent(lesson['match_rate'])} of sessions; delivered in {lesson['n_sessions']:,}."
    texts = {
        "File": lesson["file"] or "Not found.",
        "Problem": lesson["problem"],
        "Size": size and f"{size}; {tokens_text(lesson['tokens_per_session'])} in the average session.",
        "Matches": matches,
        "Towards an answer": f"{progress_of(lesson, results).text}.",
        "Listed under": policy and f"`{policy}` in {results['settings']['inputs']['policy_manifest']}",
        "Holdout plan": f"While it is in use, it is to be withheld from {percent(rate)} of its matches."
        if rate
        else None,
        "Dismissed": lesson["dismissed"],
    }
    return [Row(label, text) for label, text in texts.items() if text]


def earlier_texts(lesson: Lesson) -> list[tuple[str, str]]:
    """The latest of the texts that it had before, where git has them, each under a heading."""
    rows = [row for row in reversed(lesson["versions"]) if row["body"] and row["version"] != lesson["judged_version"]]
    texts = {not_none(row["body"]): row["since"] for row in rows}
    return [
        (f"Its earlier text, from {lookups.day(since)}" if since else "Its earlier text", body)
        for body, since in list(texts.items())[:_MOST_EARLIER_TEXTS]
    ]


def sections(lesson: Lesson, results: Results, *, with_paths: bool = False) -> list[Section]:
    """Those that have something to show. Transcripts' paths only make sense on their owner's machine."""
    accuracy = lesson["trigger_acc"]
    aim = "" if accuracy is None else f"Where it fires, it is rated {accuracy:.2f} for relevance, on a scale of 0 to 1."
    to_read = "To read, not to judge by: single sessions vary widely."
    if not with_paths and any(row["transcript"] for row in lesson["recent_sessions"]):
        to_read += " `lesson-pipeline explain` gives their transcripts."
    found = [
        Section("What it does", _metrics(lesson, results)),
        Section("Its versions", _versions(lesson, results), "Each text is judged on its own sessions."),
        Section("Your changes", _changes(lesson, results)),
        Section("Segments", _segments(lesson, results), "Most differences between segments are noise."),
        Section("Keywords", _keywords(lesson), aim),
        Section("Recent sessions", _sessions(lesson, results, with_paths=with_paths), to_read),
    ]
    return [section for section in found if section.rows]


def _metrics(lesson: Lesson, results: Results) -> list[Row]:
    rows, first = [], lookups.shown_metric(lesson, results)
    for name in sorted(lesson["estimates"], key=lambda name: name != first):
        causal, effect = lookups.causal_of(lesson, name), lesson_effect(lesson, results, name)
        label = metric_label(lookups.metric_of(results, name))
        if causal is None or effect is None:
            rows.append(Row(label, f"No estimate: {_why_none(causal)}."))
            continue
        is_little = name == lesson["metric"] and decisions.is_worth_little(lesson, results) and not effect.is_strong
        strength = f"Shown to be worth little, from {effect.sample}." if is_little else effect.strength
        rows.append(Row(label, " ".join([strength, *_in_full(effect, causal)]), effect))
    for twin in lesson["twins"]:
        if twin["metric"] == first and (effect := effect_of_arms(twin, first, results)):
            rows.append(
                Row(f"Together with {first_few(twin['twins'])}", f"Having any of them. {effect.strength}", effect)
            )
    return rows


def _in_full(effect: Effect, causal: Causal) -> list[str]:
    """For an amount: what its cap hides."""
    delta, share = causal["uncapped_delta"], causal["uncapped_relative_delta"]
    if not effect.is_capped or delta is None or effect.standing == "untrusted":
        return []
    means = with_and_without(effect.metric, delta / share + delta, delta) if share else None
    in_full = f"{means[0]} with, {means[1]} without" if means else f"its effect is {size_of(effect.metric, delta)}"
    sentences = [f"With extreme values counted in full: {in_full}."]
    if causal["is_over_cap_unevenly"]:
        with_it, without = percent(causal["over_cap_kept"]), percent(causal["over_cap_withheld"])
        sentences.append(f"{with_it} of sessions are over the cap with it, and {without} without.")
    return sentences


def _why_none(causal: Causal | None) -> str:
    if causal and causal["skip_reason"] in ("too_few_kept", "too_few_withheld"):
        counts = f"{causal['n_kept']:,} with it, {causal['n_withheld']:,} with it withheld"
        return f"too few graded sessions ({counts})"
    return lookups.why_none(causal["skip_reason"] if causal else None)


def _versions(lesson: Lesson, results: Results) -> list[Row]:
    name = lookups.shown_metric(lesson, results)
    since = {row["version"]: str(lookups.day(row["since"])) for row in reversed(lesson["versions"]) if row["since"]}
    earlier = [row for row in lesson["earlier_versions"] if row["metric"] == name]
    if not earlier:
        return []

    def row_of(label: str, version: str | None, effect: Effect | None) -> Row:
        start = f"In use from {since[version]}. " if version in since else ""
        return Row(label, start + (effect.strength if effect else "No estimate."), effect)

    earlier.sort(key=lambda row: since.get(row["version"], ""), reverse=True)
    return [
        row_of("Current text", lesson["judged_version"], lesson_effect(lesson, results)),
        *(row_of("Earlier text", row["version"], effect_of_arms(row, name, results)) for row in earlier),
    ]


def _changes(lesson: Lesson, results: Results) -> list[Row]:
    return [
        Row(changes.what_and_when(row, results).capitalize(), row["summary"])
        for row in results["lesson_changes"]
        if row["lesson"] == lesson["lesson"]
    ]


def _segments(lesson: Lesson, results: Results) -> list[Row]:
    name, found = lookups.shown_metric(lesson, results), []
    rows = [row for row in lesson["segments"] if row["metric"] == name]
    dimensions = [row["dimension"] for row in rows]
    for row in rows:
        if dimensions.count(row["dimension"]) > 1 and (effect := effect_of_arms(row, name, results)):
            text = f"{row['dimension'].replace('_', ' ').capitalize()}; {effect.sample}."
            if not row["differs"]:  # Then only the lesson as a whole is tested, so a segment keeps its own range.
                effect = effect._replace(low=not_none(row["seq_low"]), high=not_none(row["seq_high"]))
            found.append(Row(row["segment"], f"{text} These clearly differ." if row["differs"] else text, effect))
    return found


def _keywords(lesson: Lesson) -> list[Row]:
    texts = {}
    for row in lesson["keyword_fires"]:
        rated = "" if row["trigger_acc"] is None else f", which are rated {row['trigger_acc']:.2f} for relevance"
        alone = f"it alone caused {percent(row['sole_share'])} of the lesson's deliveries{rated}"
        texts[row["keyword"]] = f"Fired {counted(row['fires'], 'time')}; {alone}."
    silent = "The logs do not show it firing." if texts or not lesson["match_rate"] else "The logs name no keywords."
    texts |= {keyword: silent for keyword in lesson["keywords"] if keyword not in texts}
    return [Row(f"“{keyword}”", text) for keyword, text in texts.items()]


def _sessions(lesson: Lesson, results: Results, *, with_paths: bool) -> list[Row]:
    low, high = lookups.metric_of(results, REWARD).scale
    rows = []
    for row in lesson["recent_sessions"]:
        arm = "Kept" if row["arm"] == "kept" else "Withheld at first" if row["delivered"] else "Withheld"
        reward = "No reward" if row["reward"] is None else f"Reward {low + row['reward'] * (high - low):.3g}"
        path = f"; {find_hidden(row['transcript'])}" if with_paths and row["transcript"] else ""
        rows.append(Row(f"{arm}, {lookups.day(row['ended_at'])}", f"{reward}; id {row['session_id']}{path}"))
    return rows


def statistics(lesson: Lesson, results: Results) -> list[Row]:
    """The numbers behind its verdict, if it has ever matched. Only here are intervals for a single look."""
    metric = lookups.metric_of(results, lookups.shown_metric(lesson, results))
    seen, causal = lookups.association_of(lesson, metric.name), lookups.causal_of(lesson, metric.name)
    rows = _from_the_coins(lesson, causal, metric) if causal else []
    if seen is None:
        return rows
    met = {
        "its sessions score clearly worse than similar ones": lesson["gate_observational"],
        "they have scored worse lately": lesson["gate_recent"],
        "the holdout decisively shows a harm that matters": lesson["gate_causal"],
    }
    gates = " ".join(f"{'Met' if is_met else 'Not met'}: {meaning}." for meaning, is_met in met.items())
    association = Row("Association", _association(lesson, seen, metric, results))
    return [*rows, association, Row("The verdict “archive” needs all three", gates)]


def _from_the_coins(lesson: Lesson, causal: Causal, metric: Metric) -> list[Row]:
    late = f", of which {causal['n_delivered_anyway']:,} got it later anyway" if causal["n_delivered_anyway"] else ""
    rows = [Row("Graded sessions", f"{causal['n_kept']:,} kept and {causal['n_withheld']:,} withheld{late}.")]
    if causal["delta"] is None:
        return rows
    low, high = not_none(causal["ci_low"]), not_none(causal["ci_high"])
    size, *ends = (size_of(metric, value, high - low) for value in (causal["delta"], low, high))
    e_value = (
        f"over {_LARGEST_E_VALUE:,}" if not_none(causal["e_value"]) > _LARGEST_E_VALUE else f"{causal['e_value']:.3g}"
    )
    is_decisive = causal["is_decisive"] and causal["standing"] not in ("early_sign", "unsure")
    texts = {
        "Effect": (
            f"{size}. For a single look, the 95% interval is {' to '.join(ends)} "
            f"({probability('p', causal['p_value'])}; {probability('q', causal['q_value'])} across all lessons)."
        ),
        "Evidence": (
            f"{'Decisive' if is_decisive else 'Not decisive'}, allowing for repeated looks and for the "
            f"number of lessons. The e-value is {e_value}; with no effect it would average 1 at most."
        ),
        "Smallest effect it could find": f"{in_unit(metric, not_none(causal['detectable_delta']))}, so far.",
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
        return f"No estimate: {lookups.why_none(seen['skip_reason'])}."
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
    bias = not_none(lookups.bias_of(lesson, metric.name))
    if bias["observational_delta"] is None or bias["causal_delta"] is None:
        return (
            "Without an estimate from the holdout, nothing separates its effect from the kind of session that it is in."
        )
    if not lookups.is_readable(results, metric.name):
        return "It cannot be compared with the effect until the failed checks pass."
    wrong_way = " It points the wrong way." if lookups.is_flipped(lesson, metric.name) else ""
    if not bias["gap_confirmed"]:
        return f"Its distance from the effect is within noise.{wrong_way}"
    way = "worse" if (bias["observational_delta"] - bias["causal_delta"]) * metric.direction < 0 else "better"
    return f"That differs from the effect beyond noise: it fires in sessions that would do {way} anyway.{wrong_way}"
