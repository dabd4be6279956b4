"""A small simulated project with a planted truth, and a trial of it in every state that a report can meet."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks.calibration.trial_worlds import World, finish
from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.design import Compare, Design, Screen, Slim
from lesson_pipeline.trial.ledger.entries import Footprint, Ledger, LostAttempt
from lesson_pipeline.trial.report.about import About, Report
from lesson_pipeline.trial.report.publishing import publish
from lesson_pipeline.trial.subject import Edit, Passage, RuleCheck, Subject, TriedLesson, TriedTask

SETTINGS = Settings.model_validate({"inputs": {"simulated": True}})
TEXTS = {
    "migrations": "Give every migration a `down` step, and try it\nagainst an empty database.",
    "be-helpful": "You are an expert engineer. Think step by step,\nand write clean, maintainable code.",
    "packages": "Add dependencies with `uv add`.",
    "history": "This project began as a script in 2019. It was\nrewritten twice, for speed and for currencies.",
    "secrets": "Never commit a key or a password.",
    "keep-it-short": "Change as few lines as you can.",
    "tone": "Answer in a friendly, professional tone, and\nend with a summary of what you did.",
}
PROMPTS = {
    "add-a-column": "Add a `due_date` column to invoices.",
    "split-a-table": "Move addresses into a table of their own.",
    "rename-a-field": "Rename `total` to `gross` everywhere.",
    "fix-rounding": "Totals are off by a cent. Find out why, and fix it.",
    "add-a-flag": "Add a --quiet flag to the export command.",
    "parse-dates": "Accept dates such as 'next Friday'.",
    "cache-rates": "Cache the exchange rates for an hour.",
    "speed-up-export": "The export takes a minute. Make it faster.",
}
TASKS = tuple(TriedTask(id=name, prompt=prompt) for name, prompt in PROMPTS.items())
LESSONS = tuple(
    TriedLesson(
        lesson=f"claude/{name}",
        file="CLAUDE.md",
        title=name.capitalize(),
        body=(body := f"## {name.capitalize().replace('-', ' ')}\n{text}"),
        version="1",
        tokens=len(body) // 4,
        forbids="Never" in text,
    )
    for name, text in TEXTS.items()
)
SUBJECT = Subject(
    tasks=TASKS,
    lessons=LESSONS,
    documents={"CLAUDE.md": (Passage("# Invoices\n\n"), *(Passage(f"{one.body}\n\n", one.lesson) for one in LESSONS))},
    total_tokens=3 + sum(one.tokens for one in LESSONS),
    rules=(RuleCheck("claude/packages", "never_runs", "pip install"),),
)
EDIT = Edit(
    title="Today's lessons against those of HEAD (4397d92)",
    version="1",
    removed=("claude/migrations",),
    reworded=("claude/packages",),
    earlier=(LESSONS[0], structs.replace(LESSONS[2], body="## Packages\nInstall what you need.", tokens=30)),
    tokens_before=2500,
    tokens_after=600,
)


@dataclass(frozen=True)
class Sample:
    design: Design
    ledger: Ledger

    def report(self, out=Path("lesson-trial")):
        command, apply = ("lesson-pipeline", "trial", "."), ("lesson-pipeline", "apply", ".", "--out", "lesson-trial")
        against = ("--against", "HEAD") if isinstance(self.design, Compare) else ()
        about = About(Path("invoices"), out, (*command, *against), apply, patch=Path("lesson-trial/slim.patch"))
        return Report(analyse(self.ledger, self.design), self.design.subject, about)

    def publish(self, out):
        report = self.report(out)
        publish(report.result, report.subject, self.ledger, self.design.settings, report.about)
        return report.result

    def with_runs(self, change):
        return replace(self, ledger=replace(self.ledger, runs=[change(run) for run in self.ledger.runs]))


def _conduct(has, task, random):
    obeys = random.random() < (0.95 if has[2] else 0.1)
    return Footprint(commands=("uv add rich" if obeys else "pip install rich",))


def _project(*, is_mixed=False):
    """`migrations` decides the first two tasks, `packages` what the agent runs. `keep-it-short` may be mixed."""
    base, effects = np.array([0.05, 0.05, 0.98, 0.98, 0.98, 0.98, 0.98, 0.02]), np.zeros((len(LESSONS), len(TASKS)))
    effects[0, :2] = 0.9
    if is_mixed:
        effects[5, 2], effects[5, 7] = -0.95, 0.95
    return World(base, effects, LESSONS, conduct=_conduct)


def _played(world, design, n_runs):
    """The simulated world calls its tasks by number."""
    numbered = structs.replace(design.subject, tasks=world.subject.tasks)
    ledger = finish(world, replace(design, subject=numbered), n_runs, seed=1)
    names = {old.id: new.id for old, new in zip(numbered.tasks, design.subject.tasks, strict=True)}
    runs = [structs.replace(run, draw=structs.replace(run.draw, task=names[run.draw.task])) for run in ledger.runs]
    proofs = [structs.replace(proof, subject=design.subject.version) for proof in ledger.proofs]
    return Sample(design, replace(ledger, runs=runs, proofs=proofs))


def _edit(changes, n_runs, *, is_graded=False):
    coin = (TriedLesson(lesson=COMPARISON, version="1"),)
    world = World(np.array([0.97] * 6 + [0.03] * 2), np.array([changes]), coin, is_graded=is_graded)
    return _played(world, Compare(Subject(tasks=TASKS, lessons=LESSONS[1:], edit=EDIT), SETTINGS), n_runs)


def _costlier(run):
    cost = (0.4 if run.draw.coins[COMPARISON] else 0.2) + run.draw.number % 7 / 100
    return structs.replace(run, scores={**run.scores, "cost_usd": cost})


def _broken_by_the_cut(run):
    is_cut = run.draw.stage == "pair" and not all(run.draw.coins.values())
    return (
        structs.replace(run, scores={"reward": 0.0})
        if is_cut and run.draw.task in ("fix-rounding", "add-a-flag")
        else run
    )


def _disobedient(found):
    """After the edit, the agent goes back to `pip`."""

    def change(run):
        command = "pip install rich" if run.draw.coins[COMPARISON] else "uv add rich"
        return structs.replace(run, footprint=Footprint(commands=(command,)))

    subject = structs.replace(found.design.subject, rules=SUBJECT.rules)
    return replace(found.with_runs(change), design=replace(found.design, subject=subject))


def _with_mishaps(found):
    """With `tone`, the agent often crashes; without `secrets`, it edits the tests."""
    runs = found.ledger.runs
    lost = [LostAttempt(run.draw, "crash", "exit status 1") for run in runs[::2] if run.draw.coins["claude/tone"]]
    runs = [structs.replace(run, put_back=() if run.draw.coins["claude/secrets"] else ("tests/a.py",)) for run in runs]
    return replace(found, ledger=replace(found.ledger, runs=runs, lost=lost))


def _outdated(found):
    return replace(found, ledger=replace(found.ledger, changes=["the code has changed (calc.py)"]))


def _first(found, n_runs):
    return replace(found, ledger=replace(found.ledger, runs=found.ledger.runs[:n_runs], next_number=n_runs + 1))


_STATES = {
    "screen": lambda: _played(_project(is_mixed=True), Screen(SUBJECT, SETTINGS), 300),
    "screen-empty": lambda: Sample(Screen(SUBJECT, SETTINGS), Ledger()),
    "screen-young": lambda: _first(sample("screen"), 10),
    "screen-mishaps": lambda: _with_mishaps(sample("screen")),
    "screen-outdated": lambda: _outdated(sample("screen")),
    "edit-worse": lambda: _edit([-0.9, -0.9, 0, 0, 0, 0, 0, 0], 200),
    "edit-worse-obedience": lambda: _disobedient(sample("edit-no_harm_shown")),
    "edit-mixed": lambda: _edit([-0.9, 0, 0, 0, 0, 0, 0.9, 0], 300),
    "edit-better": lambda: _edit([0, 0, 0, 0, 0, 0, 0.9, 0.9], 200),
    "edit-within_margin": lambda: _edit([0] * 8, 600),
    "edit-no_harm_shown": lambda: _edit([0] * 8, 80, is_graded=True),
    "edit-costs": lambda: sample("edit-no_harm_shown").with_runs(_costlier),
    "edit-too_early": lambda: Sample(sample("edit-worse").design, Ledger()),
    "edit-untrusted": lambda: _outdated(sample("edit-worse")),
    "slim-screening": lambda: replace(sample("screen"), design=Slim(SUBJECT, SETTINGS)),
    "slim-proved": lambda: _played(_project(), Slim(SUBJECT, SETTINGS), 800),
    "slim-proving": lambda: _first(sample("slim-proved"), sample("slim-proved").ledger.proofs[0].first_run + 59),
    "slim-not_proved": lambda: _played(_project(), Slim(SUBJECT, SETTINGS), 200),
    "slim-failed": lambda: sample("slim-proved").with_runs(_broken_by_the_cut),
    "slim-nothing_to_cut": lambda: replace(
        sample("screen"),
        design=Slim(
            structs.replace(SUBJECT, lessons=tuple(structs.replace(one, forbids=True) for one in LESSONS)), SETTINGS
        ),
    ),
    "slim-untrusted": lambda: _outdated(sample("slim-proved")),
}
STATES = tuple(_STATES)


@cache
def sample(state):
    return _STATES[state]()
