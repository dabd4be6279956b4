"""The direct comparison: every task under every set of rules. It shares no code with the trial that it checks."""

import re
import subprocess
import tomllib
from itertools import compress, product
from pathlib import Path
from statistics import mean

from model import Model


def print_direct_comparison(model: Model, workspace: Path) -> None:
    opening, *rules = re.split(r"(?m)^(?=## )", (workspace / "AGENTS.md").read_text())
    tasks = tomllib.loads((workspace / "lesson-trial.toml").read_text())["tasks"]
    sets = list(product((True, False), repeat=len(rules)))
    passes = {}
    for kept in sets:
        answers = model.answers(opening + "".join(compress(rules, kept)), [task["prompt"] for task in tasks])
        for task, answer in zip(tasks, answers, strict=True):
            check = subprocess.run(task["check"], shell=True, input=answer, text=True)
            passes[task["id"], kept] = check.returncode == 0

    def effect(task: str, rule: int, others: list[tuple[bool, ...]]) -> float:
        return mean(passes[task, kept] - passes[task, (*kept[:rule], False, *kept[rule + 1 :])] for kept in others)

    for place, rule in enumerate(rules):
        with_it = [kept for kept in sets if kept[place]]
        by_task = {task["id"]: effect(task["id"], place, with_it) for task in tasks}
        among_all = mean(effect(task["id"], place, sets[:1]) for task in tasks)
        print(f"\n{rule.splitlines()[0]}: {mean(by_task.values()):+.3f} on average, {among_all:+.2f} among all rules")
        print(", ".join(f"{task} {change:+.2f}" for task, change in by_task.items() if change))
    print(f"\nPassed with all rules: {mean(passes[task['id'], sets[0]] for task in tasks):.0%}")
    print(f"Passed with none: {mean(passes[task['id'], sets[-1]] for task in tasks):.0%}")
