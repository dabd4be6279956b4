"""Internal. What each metric is, and which way is better. The hook imports this too, so it needs no library."""

from typing import Literal, NamedTuple

REWARD = "reward"
"""The metric that every source has: a score, for which higher is better."""


class Metric(NamedTuple):
    """A score lies on a scale, and the tables hold it on 0 to 1. An amount has no upper end, and keeps its unit.

    Neither is ever turned round: a positive delta always means more of the metric.
    """

    name: str
    kind: Literal["score", "amount"] = "score"
    better: Literal["higher", "lower"] = "higher"
    scale: tuple[float, float] = (0.0, 1.0)
    unit: str = ""

    @property
    def direction(self) -> int:
        """What to multiply a delta by so that a positive one is good."""
        return 1 if self.better == "higher" else -1


USUAL_AMOUNTS = {
    name: Metric(name, "amount", "lower", unit=unit)
    for name, unit in {
        "cost_usd": "$",
        "tokens": "tokens",
        "latency_ms": "ms",
        "model_calls": "calls",
        "tool_error_rate": "errors a call",
        "interventions": "interventions",
        "active_seconds": "s",
    }.items()
}
"""Under `grades`, these need no declaration."""
