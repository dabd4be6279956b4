"""The direct comparison: every task under every set of rules. It shares no code with the trial that it checks."""

import re
import subprocess
import tomllib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from statistics import mean
from typing import Any

from model import Model

Passes = dict[frozenset[str], dict[str, bool]]
"""For each set of rules that is left out, whether each task passes."""


def ask_everything(model: Model, workspace: Path) -> Passes:
    opening, *sections = re.split(r"(?m)^(?=## )", (workspace / "AGENTS.md").read_text())
    rules = {f"agents/{section.split()[1].lower()}": section for section in sections}
    tasks = tomllib.loads((workspace / "lesson-trial.toml").read_text())["tasks"]
    passes = {}
    for cut in (frozenset(some) for size in range(len(rules) + 1) for some in combinations(rules, size)):
        text = opening + "".join(section for rule, section in rules.items() if rule not in cut)
        answers = model.answers(text, [task["prompt"] for task in tasks])
        passes[cut] = {
            task["id"]: subprocess.run(task["check"], shell=True, input=answer, text=True).returncode == 0
            for task, answer in zip(tasks, answers, strict=True)
        }
    return passes


def beside_the_truth(passes: Passes, results: dict[str, Any]) -> Iterator[str]:
    """What a slimming's results.json says, and what is true."""
    slim, everything = results["trial"]["slim"], max(passes, key=len)
    cut, reasons = frozenset(slim["cut"]), {held["lesson"]: held["reason"] for held in slim["held"]}
    for rule in sorted(everything):
        yield f"{rule} {'is in the cut' if rule in cut else f'stays: {reasons[rule]}'}."
        yield f"  Without it alone: {_cost(passes, frozenset([rule]))}"
    bound, proved = results["trial"]["loss_at_most"], "proved" if slim["is_proved"] else "not proved"
    claim = "There is no bound" if bound is None else f"The trial's bound on the cut's loss is {bound:+.3f}"
    yield f"{claim}, so the margin of {slim['margin']} is {proved}."
    yield f"  With the cut: {_cost(passes, cut)}"
    for name, without in (("all rules", frozenset()), ("the cut", cut), ("no rules", everything)):
        yield f"True score with {name}: {mean(passes[without].values()):.0%}"
    best = max(mean(tasks.values()) for tasks in passes.values())
    for without, tasks in passes.items():
        if mean(tasks.values()) == best:
            yield f"The best possible, {best:.0%}, comes of cutting {_listed(sorted(without))}."


def _cost(passes: Passes, cut: frozenset[str]) -> str:
    before, after = passes[frozenset()], passes[cut]
    lost = [task for task in before if before[task] and not after[task]]
    gained = [task for task in before if after[task] and not before[task]]
    loss = (len(lost) - len(gained)) / len(before)
    return f"the true loss is {loss:+.3f}. It loses {_listed(lost)} and gains {_listed(gained)}."


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "none"
