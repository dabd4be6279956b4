"""Internal. Ranking matches by Thompson sampling from the pipeline's estimates."""

import json
import math
import random
from itertools import chain
from pathlib import Path
from typing import Any

from lesson_pipeline.core.metrics import REWARD, metric_in
from lesson_pipeline.core.text import decode
from lesson_pipeline.harness.log_files import text_in
from lesson_pipeline.harness.matching.matcher import Match
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.places import read_settings

Posteriors = dict[str, tuple[float, float]]
"""The mean and the standard deviation of each lesson's effect."""
_PRIOR = (0.0, 1.0)


def rank_by_thompson(matches: list[Match], results: Path, root: Path) -> list[Match]:
    """Best first, by one draw from each lesson's posterior. With no estimates to go by, the order stays."""
    try:
        gains = _comparable_gains(_read_posteriors(results), read_settings(root))
    except (OSError, ValueError, RecursionError) as error:
        warn(f"ranking by relevance, because {results} cannot be used: {error}")
        return matches
    if not gains:
        return matches
    return sorted(matches, key=lambda match: random.gauss(*gains.get(match.lesson, _PRIOR)), reverse=True)


def _comparable_gains(by_metric: dict[str, Posteriors], settings: dict[str, Any]) -> Posteriors:
    """Turned so that higher is better, and in units of each metric's prior spread, or tokens would outweigh scores."""
    gains: Posteriors = {}
    for metric, posteriors in by_metric.items():
        direction = metric_in(settings, metric).direction
        # The prior's variance is the mean second moment of the posteriors.
        spread = math.hypot(*chain(*posteriors.values())) / len(posteriors) ** 0.5 or 1.0
        gains |= {lesson: (direction * mean / spread, sd / spread) for lesson, (mean, sd) in posteriors.items()}
    return gains


def _read_posteriors(path: Path) -> dict[str, Posteriors]:
    document = json.loads(decode(path.read_bytes()), parse_int=float)
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, list):
        raise ValueError("it has no `results` list; give the loo-results.json that `lesson-pipeline run` writes")
    by_metric: dict[str, Posteriors] = {}
    for result in results:
        match result:
            case {"lesson": str(lesson), "shrunk_delta": float(mean), "shrunk_sd": float(sd)}:
                if math.isfinite(mean + sd):
                    by_metric.setdefault(text_in(result, "metric") or REWARD, {})[lesson] = (mean, sd)
    return by_metric
