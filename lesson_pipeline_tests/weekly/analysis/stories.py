"""Small histories in the one-file format."""

from itertools import count

import numpy as np
from scipy.stats import norm

from lesson_pipeline_tests.agent import OUTCOMES, iso, outcome

_IDS = count()


def spread(n, mean, sd):
    """Values with exactly this mean, and normal in shape."""
    return np.random.default_rng(n).permutation(mean + sd * norm.ppf((np.arange(n) + 0.5) / n)).tolist()


def add(agent, n, mean, *, sd=0.05, weeks=(0,), harm=None, **keys):
    """`n` sessions, dealt over `weeks`. With `withheld` or `kept` they were randomized."""
    if "kept" in keys:
        keys["lessons"] = keys.pop("kept")
        keys.setdefault("withheld", [])
    if "withheld" in keys:
        keys.setdefault("epsilon", 0.2)
    harms = spread(n, harm, 0.03)[::-1] if harm else [None] * n
    rows = [
        outcome(
            f"session-{next(_IDS)}",
            iso(weeks=weeks[index % len(weeks)], hours=(index + 1) / n),
            reward=reward,
            grades={"harm": grade},
            **keys,
        )
        for index, (reward, grade) in enumerate(zip(spread(n, mean, sd), harms, strict=True))
    ]
    agent.append(OUTCOMES, [{"lessons": [], "category": "code"} | row for row in rows])


def experiment(agent, *, kept, withheld, others, n=200, lesson="x", **keys):
    """A lesson whose kept, withheld and unmatched sessions have these mean rewards."""
    add(agent, n * 4 // 5, kept, kept=[lesson], **keys)
    add(agent, n // 5, withheld, withheld=[lesson], **keys)
    add(agent, 4 * n, others, **keys)
