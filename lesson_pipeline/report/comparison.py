"""`compare`: before and after a date."""

from lesson_pipeline.report import reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.terminal import Screen
from lesson_pipeline.wording import interval, some

_CONCLUSIONS = {
    "rose": "it rose, beyond noise",
    "fell": "it fell, beyond noise",
    "within_noise": "within noise: no change is shown",
    "not_enough_data": "not enough data to say",
    "different_bases": "cannot be compared: only one side had a holdout",
}


def print_comparison(results: Document) -> None:
    """Print the `comparison` in `results`."""
    screen, compared = Screen(), results["comparison"]
    simulated = " (SIMULATED DATA)" if results["run"]["simulated"] else ""
    screen.heading(f"{compared['lesson'] or 'All lessons'}, before and from {compared['at']}{simulated}")
    for row in compared["quantities"]:
        name = row["quantity"] + (f" on {row['metric']}" if row["metric"] else "")
        screen.heading(f"{name}: {_CONCLUSIONS[row['conclusion']]}")
        lines = [(side, _side(row[side], is_delta=row["metric"] is not None)) for side in ("before", "after")]
        if row["difference"] is not None:
            lines.append(("change", interval(row["difference"], row["ci_low"], row["ci_high"])))
        screen.columns(lines)
    screen.line("Intervals are 95%. The split is not randomized: whatever else changed is in the difference too.")
    if others := [
        f"{reading.CHANGES[each['change']]} in the week of {each['week']}" for each in compared["other_changes"]
    ]:
        screen.line(f"The logs also show: {some(others, 5)}.")


def _side(side: Document, *, is_delta: bool) -> str:
    text = reading.effect_text(side, "value")
    basis = (
        ", an association (no holdout)" if side.get("basis") == "observational" and side["value"] is not None else ""
    )
    return f"{text if is_delta else text.replace('+', '')}{basis}, n = {side['n']:,}"
