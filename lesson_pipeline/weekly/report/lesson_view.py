"""Everything about one lesson, as sections that the page and `explain` both show."""

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.weekly.report import changes, reading, trial
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import (
    Effect,
    Row,
    Section,
    effect_of_arms,
    lesson_effect,
    metric_label,
    size_of,
    tokens_text,
    tokens_words,
)
from lesson_pipeline.weekly.report.outlook import progress_of
from lesson_pipeline.weekly.report.rows import Causal

_MOST_EARLIER_TEXTS = 3


def facts(lesson: Lesson, results: Results) -> list[Row]:
    """Where it is, what it costs and how near it is to an answer."""
    is_live, policy = results["trial"] is None, lesson["policy"]
    rate = results["plan"]["rates"].get(lesson["lesson"]) if is_live and reading.is_in_use(lesson) else None
    size = f"About {tokens_words(lesson['tokens'])}" if lesson["tokens"] is not None else None
    matches = f"{percent(lesson['match_rate'])} of sessions; delivered in {lesson['n_sessions']:,}."
    texts = {
        "File": lesson["file"] or "Not found.",
        "Problem": lesson["problem"],
        "Size": size
        and size + (f"; {tokens_text(lesson['tokens_per_session'])} in the average session." if is_live else "."),
        "Matches": matches if is_live else None,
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
    texts = {reading.known(row["body"]): row["since"] for row in rows}
    return [
        (f"Its earlier text, from {reading.day(since)}" if since else "Its earlier text", body)
        for body, since in list(texts.items())[:_MOST_EARLIER_TEXTS]
    ]


def sections(lesson: Lesson, results: Results, *, with_paths: bool = False) -> list[Section]:
    """Those that have something to show. Transcripts' paths name people's home folders, so the page has none."""
    accuracy, session = lesson["trigger_acc"], reading.unit(results)
    aim = "" if accuracy is None else f"Where it fires, it is rated {accuracy:.2f} for relevance, on a scale of 0 to 1."
    to_read = f"To read, not to judge by: single {session}s vary widely."
    if not with_paths and any(row["transcript"] for row in lesson["recent_sessions"]):
        to_read += " `lesson-pipeline explain` gives their transcripts."
    found = [
        Section("What it does", _metrics(lesson, results), "On these tasks." if results["trial"] else ""),
        Section("Task by task", trial.task_rows(lesson, results), trial.LEVEL_TASKS),
        Section("Its versions", _versions(lesson, results), f"Each text is judged on its own {session}s."),
        Section("Your changes", _changes(lesson, results)),
        Section("Segments", _segments(lesson, results), "Most differences between segments are noise."),
        Section("Keywords", [] if results["trial"] else _keywords(lesson), aim),
        Section(f"Recent {session}s", _sessions(lesson, results, with_paths=with_paths), to_read),
    ]
    return [section for section in found if section.rows]


def _metrics(lesson: Lesson, results: Results) -> list[Row]:
    rows, first = [], reading.shown_metric(lesson, results)
    for name in sorted(lesson["estimates"], key=lambda name: name != first):
        causal, effect = reading.causal_of(lesson, name), lesson_effect(lesson, results, name)
        label = metric_label(reading.metric_of(results, name))
        if causal is None or effect is None:
            rows.append(Row(label, f"No estimate: {_why_none(causal, results)}."))
            continue
        texts = [effect.strength]
        if wider := trial.like_these(lesson, effect):
            texts.append(f"On tasks like these: {wider}.")
        if causal["is_over_cap_unevenly"]:
            texts.append(
                f"Extreme values are capped: {percent(causal['over_cap_kept'])} are over the cap with it, and "
                f"{percent(causal['over_cap_withheld'])} without. Counted in full, its effect is "
                f"{size_of(effect.metric, reading.known(causal['uncapped_delta']))}."
            )
        rows.append(Row(label, " ".join(texts), effect))
    for twin in lesson["twins"]:
        if twin["metric"] == first and (effect := effect_of_arms(twin, first, results)):
            rows.append(
                Row(f"Together with {first_few(twin['twins'])}", f"Having any of them. {effect.strength}", effect)
            )
    return rows


def _why_none(causal: Causal | None, results: Results) -> str:
    if causal and causal["skip_reason"] in ("too_few_kept", "too_few_withheld"):
        counts = f"{causal['n_kept']:,} with it, {causal['n_withheld']:,} with it withheld"
        return f"too few graded {reading.unit(results)}s ({counts})"
    return reading.why_none(causal["skip_reason"] if causal else None)


def _versions(lesson: Lesson, results: Results) -> list[Row]:
    name = reading.shown_metric(lesson, results)
    since = {row["version"]: str(reading.day(row["since"])) for row in reversed(lesson["versions"]) if row["since"]}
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
    name, found = reading.shown_metric(lesson, results), []
    rows = [row for row in lesson["segments"] if row["metric"] == name]
    dimensions = [row["dimension"] for row in rows]
    for row in rows:
        if dimensions.count(row["dimension"]) > 1 and (effect := effect_of_arms(row, name, results)):
            text = f"{row['dimension'].replace('_', ' ').capitalize()}; {effect.sample}."
            if not row["differs"]:  # Then only the lesson as a whole is tested, so a segment keeps its own range.
                effect = effect._replace(low=reading.known(row["seq_low"]), high=reading.known(row["seq_high"]))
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
    low, high = reading.metric_of(results, REWARD).scale
    rows = []
    for row in lesson["recent_sessions"]:
        arm = "Kept" if row["arm"] == "kept" else "Withheld at first" if row["delivered"] else "Withheld"
        reward = "No reward" if row["reward"] is None else f"Reward {low + row['reward'] * (high - low):.3g}"
        path = f"; {row['transcript']}" if with_paths and row["transcript"] else ""
        rows.append(Row(f"{arm}, {reading.day(row['ended_at'])}", f"{reward}; id {row['session_id']}{path}"))
    return rows
