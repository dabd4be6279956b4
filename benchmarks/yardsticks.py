"""What the pipeline is timed against. Standard library only: `python yardsticks.py parse|script WORKSPACE`."""

import json
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path


def rows(folder: Path) -> Iterator[dict]:
    """Every line of every log below `folder`."""
    for path in folder.rglob("*.jsonl"):
        with path.open(encoding="utf-8") as file:
            for line in file:
                yield json.loads(line)


def parse(workspace: Path) -> None:
    """Call `json.loads` on every line and keep nothing."""
    print(sum(1 for _ in rows(workspace / "state")), "lines")


def script(workspace: Path) -> None:
    """The plain method for one week and one metric: Welch per lesson, observational, controlled and holdout."""
    sessions = {
        Path(record["trajectory_path"]).stem: (record["trajectory_grade"], record["category"])
        for record in rows(workspace / "state/sessions")
        if record["trajectory_grade"] is not None
    }
    injected, withheld = defaultdict(set), defaultdict(set)
    for log, key, found in (("lesson-trajectories", "lessons", injected), ("lesson-dropout", "withheld", withheld)):
        for row in rows(workspace / "state" / log):
            for lesson in row[key]:
                found[lesson["path"]].add(row["session_id"])

    by_category = defaultdict(list)
    for reward, category in sessions.values():
        by_category[category].append(reward)
    means = {category: statistics.fmean(rewards) for category, rewards in by_category.items()}
    rewards = {session: reward for session, (reward, _) in sessions.items()}
    residuals = {session: reward - means[category] for session, (reward, category) in sessions.items()}

    significant = [0, 0, 0]
    for lesson, having in injected.items():
        for index, scores in enumerate((rewards, residuals)):
            with_it = [score for session, score in scores.items() if session in having]
            without = [score for session, score in scores.items() if session not in having]
            significant[index] += welch_p(with_it, without) < 0.05
        arms = ([rewards[each] for each in arm if each in rewards] for arm in (having, withheld[lesson] - having))
        significant[2] += welch_p(*arms) < 0.05
    print("significant (observational, controlled, holdout):", significant)


def welch_p(first: list[float], second: list[float]) -> float:
    """With a normal tail, since the standard library has no t distribution."""
    if min(len(first), len(second)) < 5:
        return 1.0
    means = [sum(group) / len(group) for group in (first, second)]
    variance = sum(
        sum((value - mean) ** 2 for value in group) / (len(group) - 1) / len(group)
        for group, mean in zip((first, second), means, strict=True)
    )
    return math.erfc(abs(means[0] - means[1]) / math.sqrt(2 * variance)) if variance else 1.0


if __name__ == "__main__":
    {"parse": parse, "script": script}[sys.argv[1]](Path(sys.argv[2]))
