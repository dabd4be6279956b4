"""What became of a change, in a sentence or two."""

from typing import Any

from lesson_pipeline.effect_words import effect_words, in_unit, noun, range_words
from lesson_pipeline.metrics import Metric
from lesson_pipeline.wording import counted, percent

_SUBJECTS = {
    "rewrite": "rewrite",
    "keywords": "change of keywords",
    "rename": "renaming",
    "archival": "archival",
    "promotion": "promotion",
}
_OUTCOMES = {
    "worked": "Your {} worked.",
    "made_it_worse": "Your {} made it worse.",
    "changed": "It has matched at a different rate since your {}.",
    "within_noise": "What your {} did is within noise.",
    "too_early": "It is too early to judge your {}.",
    "cannot_tell": "There is too little sound evidence by which to judge your {}.",
}


def summarise(row: dict[str, Any], metric: Metric) -> str:
    """A row of `lesson_changes`, whose lesson is judged on `metric`."""
    before, after = row["value_before"], row["value_after"]
    if row["kind"] == "archival" and row["difference"] is None and before is not None:
        return (
            f"Its file is gone, although it {effect_words(metric, before)}. If its advice moved to an always-loaded "
            "file, declare it under `lessons.graduated`; if not, restore it."
        )
    parts = [_OUTCOMES[row["outcome"]].format(_SUBJECTS[row["kind"]])]
    if row["weeks_to_answer"]:
        parts.append(f"Expect at least {counted(row['weeks_to_answer'], 'more week')}.")
    if row["kind"] == "rewrite" and before is not None and after is not None:
        ends = (in_unit(metric, value, signed=True) for value in (before, after))
        parts.append(f"Its estimated effect on {noun(metric)} went from {' to '.join(ends)}.")
    elif row["kind"] in ("archival", "promotion") and row["conclusion"] in ("rose", "fell"):
        parts.append(f"The holdout showed that it {effect_words(metric, before)}.")
    elif row["kind"] in ("archival", "promotion") and before is not None:
        half = (row["ci_high"] - row["ci_low"]) / 2
        parts.append(f"Its effect on {noun(metric)} was {range_words(metric, before - half, before + half)}.")
    if row["gain_per_session"] is not None and row["outcome"] != "cannot_tell":
        gain = in_unit(metric, row["gain_per_session"] * metric.direction, signed=True)
        parts.append(f"Without it, expect {gain} on {noun(metric)} in the average session.")
    if row["match_rate_before"] is not None and row["match_rate_after"] is not None:
        rates = f"{percent(row['match_rate_before'])} of sessions before and {percent(row['match_rate_after'])} after"
        parts.append(f"It matched in {rates}.")
    if row["trigger_acc_before"] is not None and row["trigger_acc_after"] is not None:
        parts.append(
            f"Its trigger accuracy went from {row['trigger_acc_before']:.2f} to {row['trigger_acc_after']:.2f}."
        )
    return " ".join(parts)
