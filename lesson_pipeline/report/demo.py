"""The end of the demo: its estimates beside what was planted."""

from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.reading import REWARD, effect_text, estimates_of, of_reward
from lesson_pipeline.report.terminal import Screen
from lesson_pipeline.simulation.truth import Truth
from lesson_pipeline.wording import signed

_NOTABLE = 0.02


def print_truth(results: Document, truth: Truth) -> None:
    """List the lessons with a planted effect, and count the intervals that hold the truth."""
    planted = dict(truth.effects.filter(week=results["week"]).select("lesson", "effect").iter_rows())
    rows, covered = [], []
    for lesson in sorted(results["lessons"], key=lambda lesson: -(planted.get(lesson["lesson"]) or 0)):
        observational, causal, _ = estimates_of(lesson, REWARD)
        if causal.get("delta") is not None:
            effect = planted[lesson["lesson"]]
            covered.append(causal["ci_low"] <= effect <= causal["ci_high"])
            if abs(effect) >= _NOTABLE:
                rows.append((lesson["lesson"], signed(effect), effect_text(causal), signed(observational["delta"])))
    weekly = dict(truth.kpi.iter_rows())
    weeks = [week for week in of_reward(results, "weekly_kpi") if week["lesson_delta"] is not None]
    weeks_covered = sum(week["ci_low"] <= weekly[week["week"]] <= week["ci_high"] for week in weeks)

    screen = Screen()
    screen.line()
    screen.heading("Estimates beside the planted truth, on the reward")
    screen.columns(rows, header=("lesson", "planted", "holdout estimate", "observational"))
    screen.paragraph(
        f"The 95% interval holds the truth for {sum(covered)} of {len(covered)} lessons, and for {weeks_covered} of "
        f"{len(weeks)} weekly KPIs. The planted KPI went from {signed(weekly[min(weekly)])} "
        f"to {signed(weekly[max(weekly)])}."
    )
