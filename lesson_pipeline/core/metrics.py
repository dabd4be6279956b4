"""Internal. What each metric is, and which way is better. The hook imports this too, so it needs no library."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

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
    is_fault: bool = False
    """It is named after something bad that most sessions are free of, like `harm`. Words then say "less harm" for a
    better grade, whichever way it is logged, and a score whose mean is at the bad end is taken to be upside down."""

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
_FAULTS = ("harm",)


def metric_in(settings: Mapping[str, Any], name: str) -> Metric:
    """A metric under `settings`, the settings file as TOML reads it. Raises `ValueError` for a bad declaration.

    What its declaration leaves out is as for a usual amount, or else a higher-is-better score on `inputs.grade_scale`.
    """
    try:
        declarations = {key.strip().lower(): dict(keys) for key, keys in settings.get("metrics", {}).items()}
        scale_setting = "reward_scale" if name == REWARD else "grade_scale"
        usual_scale = settings.get("inputs", {}).get(scale_setting, (0.0, 1.0))
    except (AttributeError, TypeError, ValueError):
        raise ValueError("`inputs`, `metrics` and each `metrics.NAME` must be tables") from None
    declared = {key: value for key, value in declarations.get(name.strip().lower(), {}).items() if value is not None}
    usual = USUAL_AMOUNTS.get(name.strip().lower())
    is_summed = declared.get("rows") == "sum"
    kind = declared.get("kind", "amount" if (usual or is_summed) and "scale" not in declared else "score")
    better = declared.get("better", "lower" if kind == "amount" else "higher")
    if kind not in ("score", "amount") or better not in ("higher", "lower"):
        raise ValueError(f'metrics.{name}: `kind` is "score" or "amount", and `better` is "higher" or "lower"')
    if name == REWARD and (kind, better) != ("score", "higher"):
        raise ValueError("metrics.reward: the reward is a score for which higher is better; give this another name")
    if kind == "amount":
        if "scale" in declared:
            raise ValueError(f'metrics.{name}: an amount has no scale; remove it, or set kind = "score"')
        unit = declared.get("unit", usual.unit if usual else "")
        return Metric(name, kind, better, unit=unit, is_fault=name in _FAULTS)
    if is_summed:
        raise ValueError(f'metrics.{name}: only an amount can have rows = "sum"; a score has a highest value')
    scale = _scale(declared.get("scale", usual_scale), name)
    if name == REWARD and _scale(usual_scale, name) not in (scale, (0.0, 1.0)):
        raise ValueError("metrics.reward.scale and inputs.reward_scale differ; keep one of them")
    return Metric(name, kind, better, scale, declared.get("unit", ""), is_fault=name in _FAULTS)


def _scale(ends: object, name: str) -> tuple[float, float]:
    if isinstance(ends, list | tuple):
        with suppress(TypeError, ValueError):
            low, high = map(float, ends)
            if 0 < high - low < float("inf"):
                return low, high
    raise ValueError(f"the scale of {name} must be its lowest value and then its highest, such as [1, 5]")
