"""Internal. Ranking matches by Thompson sampling from the pipeline's estimates."""

import json
import math
import random
from pathlib import Path

from lesson_pipeline.harness.matching.matcher import Match
from lesson_pipeline.harness.notices import warn


def rank_by_thompson(matches: list[Match], results: Path) -> list[Match]:
    """Order by one draw from each lesson's posterior. With no estimates to go by, the order stays."""
    try:
        posteriors = _read_posteriors(results)
    except (OSError, ValueError, RecursionError) as error:
        warn(f"ranking by relevance, because {results} cannot be used: {error}")
        return matches
    if not posteriors:
        return matches
    # A lesson with no estimate draws from the prior, whose variance is the mean second moment of the posteriors.
    prior = (0.0, math.hypot(*(math.hypot(*posterior) for posterior in posteriors.values())) / len(posteriors) ** 0.5)
    return sorted(matches, key=lambda match: random.gauss(*posteriors.get(match.lesson, prior)), reverse=True)


def _read_posteriors(path: Path) -> dict[str, tuple[float, float]]:
    document = json.loads(path.read_bytes(), parse_int=float)
    results = document.get("results") if isinstance(document, dict) else None
    if not isinstance(results, list):
        raise ValueError("it has no `results` list; give the loo-results.json that `lesson-pipeline run` writes")
    posteriors = {}
    for result in results:
        match result:
            case {"lesson": str(lesson), "shrunk_delta": float(mean), "shrunk_sd": float(sd)} if math.isfinite(
                mean + sd
            ):
                posteriors[lesson] = (mean, sd)
    return posteriors
