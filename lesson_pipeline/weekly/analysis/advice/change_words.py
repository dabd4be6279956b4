"""What became of a change and what to do about it, in a sentence or two."""

from typing import Any

import polars as pl

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.page.effect_words import effect_words, in_unit, noun, range_words, stated_range
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.tables.advice import LESSON_CHANGES

Row = dict[str, Any]

_SUBJECTS = {"rewrite": "rewrite", "keywords": "change of keywords"}
_REASONS = {
    "better": "Your {} worked.",
    "more_benefit": "Your {} worked: the lesson now does more for the average session.",
    "worse": "Your {} made it worse.",
    "less_benefit": "Your {} made it worse: the lesson now does less for the average session.",
    "better_aimed": "It fires less often and more accurately since your {}. No gain in the scores is shown yet.",
    "other_rate": "It has matched at a different rate since your {}.",
    "no_large_change": "Your {} made no large difference.",
    "too_early": "It is too early to judge your {}.",
    "new_model": "Your {} cannot be judged, because the model changed too.",
    "new_judge": "Your {} cannot be judged, because the judge that grades sessions changed too.",
    "nothing_before": "Your {} cannot be judged, because there is no sound estimate from before it.",
    "had_faded": "Your {} cannot be judged, because the earlier text's effect had already faded.",
    "cut_short": "Your {} cannot be judged, because the lesson changed again or went out of use too soon.",
    "too_noisy": "Your {} cannot be judged, because there were too few sessions before it to show a difference.",
    "not_in_use": "Your {} was an improvement, but the lesson is no longer in use.",
    "restored": "Your {} went back to what the lesson had before.",
    "renamed": "It was renamed, and keeps its evidence.",
    "archived": "It was taken out of use.",
    "promoted": "It was promoted.",
    "undone": "It was taken out of use, and later put back.",
    "helpful_archived": "It was archived although it helps.",
    "may_have_moved": "Its file is gone although it helps. If its advice moved to a file that every session loads, "
    "declare that under `lessons.graduated`. If not, restore the file.",
}


def describe(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The columns `summary` and `next_step` for rows of `lesson_changes`."""
    facts = rows.select(*(name for name in LESSON_CHANGES.columns if name in rows.columns), "hurts_after")
    words = [(_summary(row, settings.metric(row["metric"])), _next_step(row)) for row in facts.iter_rows(named=True)]
    return pl.DataFrame(words, schema={"summary": pl.String, "next_step": pl.String}, orient="row")


def _summary(row: Row, metric: Metric) -> str:
    sentences = [_REASONS[row["reason"]].format(_SUBJECTS.get(row["kind"]))]
    if row["weeks_to_answer"]:
        sentences.append(f"Expect to wait about {counted(row['weeks_to_answer'], 'more week')}.")
    if row["kind"] == "rewrite":
        sentences += _of_rewrite(row, metric)
    elif row["kind"] == "keywords":
        sentences += _of_keywords(row)
    elif row["kind"] != "rename" and row["reason"] != "undone":
        sentences += _of_removal(row, metric) + _price(row, metric)
    return " ".join(sentences)


def _of_rewrite(row: Row, metric: Metric) -> list[str]:
    if row["difference"] is None or row["outcome"] in ("too_early", "cannot_tell"):
        return []
    before, after = (in_unit(metric, row[name], signed=True) for name in ("value_before", "value_after"))
    figures = f"Its estimated effect on {noun(metric)} went from {before} to {after}."
    return (
        [figures, "The new text still does harm."] if row["outcome"] == "worked" and row["hurts_after"] else [figures]
    )


def _of_keywords(row: Row) -> list[str]:
    sentences = []
    before, after = row["match_rate_before"], row["match_rate_after"]
    if before is not None and after is not None:
        sentences.append(f"It matched in {percent(before)} of sessions before and in {percent(after)} after.")
    before, after = row["trigger_acc_before"], row["trigger_acc_after"]
    if before is not None and after is not None:
        sentences.append(f"Its relevance where it fires went from {before:.2f} to {after:.2f}, on a scale of 0 to 1.")
    return sentences


def _of_removal(row: Row, metric: Metric) -> list[str]:
    if row["value_before"] is None:
        return ["There is no sound estimate of its effect."]
    if row["standing"] == "faded":
        return ["Its effect had faded."]
    if row["standing"] != "strong":
        ends = (row["seq_low"], row["seq_high"]) if row["kind"] == "promotion" else (-row["seq_high"], -row["seq_low"])
        return [f"Its effect on {noun(metric)} was {range_words(metric, *stated_range(row['standing'], *ends))}."]
    sentences = [f"Where it is delivered, it {effect_words(metric, row['value_before'])}."]
    if row["gain_per_session"]:
        gain = in_unit(metric, row["gain_per_session"] * metric.direction, signed=True)
        how = "Without it" if row["kind"] == "archival" else "Now that it is withheld less"
        sentences.append(f"{how}, expect {gain} on {noun(metric)} in the average session.")
    return sentences


def _price(row: Row, metric: Metric) -> list[str]:
    if not row["tokens_saved"] or row["risk_per_session"] is None:
        return []
    saved, risk = counted(max(round(row["tokens_saved"]), 1), "token"), in_unit(metric, row["risk_per_session"])
    return [f"That saves about {saved} in the average session, at a risk of {risk} on {noun(metric)}."]


def _next_step(row: Row) -> str | None:
    where = f" from commit {row['commit'][:12]}" if row["commit"] else ""
    match row["action"]:
        case "restore_text":
            return f"Restore the earlier text{where}. Its evidence comes back with it."
        case "restore_keywords":
            return f"Restore the earlier keywords{where}: {first_few((row['before'] or '').splitlines(), 10)}."
        case "unarchive" if row["kind"] == "rewrite":
            return "Put it back in use. You restored its text, but it is still archived and reaches no session."
        case "unarchive":
            return "Put it back in use, by setting `status: active` in its file."
    return None
