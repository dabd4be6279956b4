"""An operator reads each Monday's report and acts on it. A simulated agent goes by whatever the files then say."""

import os

import numpy as np

from lesson_pipeline.catalog.files import read_lessons
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline_tests.agent import OUTCOMES, at, outcome
from lesson_pipeline_tests.weekly.linking.editing import clock, commit, edit, git

SESSIONS_A_WEEK = 700
EFFECTS = {
    "Retry until it passes.": -0.13,
    "Read the error before you retry.": 0.10,
    "Run the tests first.": 0.15,
    "Run every test after every edit.": -0.05,
    "Pin your dependencies.": 0.10,
    "Keep commits small.": 0.10,
    "Ask when unsure.": 0.10,
    "Plan every step in writing.": -0.10,
}
FIRST_TEXTS = {
    "retry": "Retry until it passes.",
    "tests": "Run the tests first.",
    "pin": "Pin your dependencies.",
    "commits": "Keep commits small.",
    "ask": "Ask when unsure.",
    "plan": "Plan every step in writing.",
    "fortran": "Mind column 72.",
}
TRIGGERS = {"task": (0.3, 0.8), "git": (0.25, 0.05), "git rebase": (0.04, 0.8), "fortran": (0, 0)}
"""Each keyword's chance of matching, and its trigger accuracy. Sessions in which `git` matches are harder ones."""


class Operator:
    """Lives through the weeks. `source` says what else than the runs shows the edits: nothing, `git` or `log`."""

    def __init__(self, agent, source=None):
        self.agent, self.source, self.week, self.random = agent, source, 0, np.random.default_rng(13)
        for lesson, text in FIRST_TEXTS.items():
            self.write(lesson, text, keywords=["fortran" if lesson == "fortran" else "task"])
        self.write("rebase", "Rebase with care.", keywords=["git", "git rebase"])
        self.save()

    def write(self, lesson, text, keywords=("task",)):
        edit(self.agent, lesson, text, 7 * self.week, keywords=keywords)

    def apply(self, *lessons):
        applied = self.agent.command("apply", self.agent.path, *lessons, "--write")
        assert applied.returncode == 0, applied.stderr

    def save(self):
        """What was edited today was edited at ten, an hour after the run."""
        for path in self.agent.path.rglob("*"):
            if path.suffix in (".md", ".yaml") and path.stat().st_mtime >= at(weeks=self.week):
                os.utime(path, (at(weeks=self.week, hours=1),) * 2)
        if self.source == "git":
            commit(self.agent.path, 7 * self.week + 1 / 24)

    def next_monday(self, *, published=False):
        lessons = [file for file in read_lessons([self.agent.path / "lessons"]) if file.status == "active"]
        sessions = [self._session(lessons, number) for number in range(SESSIONS_A_WEEK)]
        self.agent.append(OUTCOMES, [row for row, _ in sessions])
        self.agent.append("state/lesson-trajectories/log.jsonl", [row for _, row in sessions])
        self.week += 1
        self.tables = self.agent.run(published=published, now=clock(7 * self.week))
        verdicts = self.tables["lesson_verdicts"]
        return dict(verdicts.filter(week=verdicts["week"].max()).select("lesson", "verdict").rows())

    def change(self, lesson, kind):
        return self.tables["lesson_changes"].filter(lesson=lesson, kind=kind).row(-1, named=True)

    def _session(self, lessons, number):
        ended, name = at(weeks=self.week, hours=3 + 150 * number / SESSIONS_A_WEEK), f"session-{self.week}-{number}"
        reward, kept, withheld = self.random.normal(0.45, 0.03), [], []
        for file in lessons:
            for keyword in file.keywords:
                chance, accuracy = TRIGGERS[keyword]
                if self.random.random() < chance:
                    entry = {"path": str(file.path), "matched_by": [keyword], "trigger_acc": accuracy}
                    entry |= {"version": version_of(file.body)} if self.source == "log" else {}
                    is_kept = self.random.random() >= 0.2
                    (kept if is_kept else withheld).append(entry)
                    reward += EFFECTS.get(file.body, 0) * is_kept - 0.1 * (keyword == "git")
                    break
        row = outcome(name, ended, reward=min(max(reward, 0), 1), category="code", epsilon=0.2)
        return row | {"lessons": kept, "withheld": withheld}, {"session_id": name, "ts": ended - 600, "lessons": kept}


def live_six_mondays(operator):
    agent = operator.agent
    operator.next_monday()
    verdicts = operator.next_monday(published=True)
    assert verdicts == {
        **dict.fromkeys(["retry", "plan"], "archive"),
        **dict.fromkeys(["tests", "pin", "commits", "ask"], "promote"),
        "rebase": "narrow_trigger",
        "fortran": "wait",
    }
    n_pairs = operator.tables["assignments"].filter(lesson="pin").height

    operator.write("retry", "Read the error before you retry.")
    operator.write("tests", "Run every test after every edit.")
    refused = agent.command("apply", agent.path)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "lessons/retry.md has changed since the run" in refused.stderr
    git(agent.path, "apply", agent.write("../week.patch", agent.command("apply", agent.path, "plan", "rebase").stdout))
    operator.apply("commits")
    assert (agent.path / MANIFEST).read_text() == "validated_core:\n  - commits\n"
    (agent.path / "lessons/python").mkdir()
    (agent.path / "lessons/pin.md").rename(agent.path / "lessons/python/pinning.md")
    (agent.path / "lessons/ask.md").unlink()
    agent.write("CLAUDE.md", "If in doubt, put a question.")
    operator.save()

    same_day = agent.run(now=clock(14.2))
    assert same_day.last("lesson_verdicts", "retry")["verdict"] == "review"  # Until the new text has its own answer.
    assert "rewritten on 2026-03-16" in same_day.last("lesson_verdicts", "retry")["reason"]
    assert same_day.last("lesson_verdicts", "tests")["verdict"] == "wait"
    assert same_day.column("lesson_changes", "outcome", lesson="retry") == ["too_early"]

    verdicts = operator.next_monday()
    assert (verdicts["python/pinning"], "pin" in verdicts) == ("promote", False)
    assert operator.tables["assignments"].filter(lesson="python/pinning").height > n_pairs
    for lesson in ("commits", "plan", "rebase"):
        assert not operator.tables.last("lesson_verdicts", lesson)["is_to_do"]
    assert verdicts["ask"] == "ghost"
    assert "lessons.graduated" in operator.tables.last("lesson_verdicts", "ask")["next_step"]
    agent.settings('[lessons.graduated]\nask = "CLAUDE.md"')

    for monday in (4, 5, 6):
        assert verdicts["tests"] not in ("promote", "keep")
        assert verdicts["retry"] in ("review", "promote")
        verdicts = operator.next_monday(published=monday == 6)
    assert [verdicts[lesson] for lesson in ("retry", "ask", "plan")] == ["promote", "graduated", "retired"]
    assert verdicts["tests"] in ("archive", "review")
    assert operator.change("retry", "rewrite")["summary"].startswith("Your rewrite worked")
    assert operator.change("tests", "rewrite")["outcome"] == "made_it_worse"
    assert operator.change("tests", "rewrite")["action"] == "restore_text"
    assert operator.change("python/pinning", "rename")["outcome"] == "done"
    narrowed = operator.change("rebase", "keywords")
    assert narrowed["trigger_acc_before"] < 0.2 < 0.79 < narrowed["trigger_acc_after"]
    assert narrowed["match_rate_before"] > 4 * narrowed["match_rate_after"]
    assert 0.018 < operator.change("plan", "archival")["gain_per_session"] < 0.03  # 0.10 in 80% of 30% of sessions.
    assert operator.tables["lesson_edits"].select("lesson", "kind").rows() == [
        ("ask", "promotion"),
        ("commits", "promotion"),
        ("plan", "archival"),
        ("python/pinning", "rename"),
        ("rebase", "keywords"),
        ("retry", "rewrite"),
        ("tests", "rewrite"),
    ]

    assert operator.tables.last("prune_candidates", "fortran")["reason"] == "never_matched"
    assert "fortran" not in agent.command("apply", agent.path).stdout
    operator.apply("fortran")
    assert "status: archived" in (agent.path / "lessons/fortran.md").read_text()


def test_six_mondays_with_neither_git_nor_logged_versions(agent):
    live_six_mondays(Operator(agent))
