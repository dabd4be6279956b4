"""Simulated sessions through the real matcher, coin and logs, and then the pipeline."""

from datetime import UTC, datetime, timedelta

import numpy as np

from lesson_pipeline.harness import record_outcome
from lesson_pipeline.harness.events.hook_events import Event, respond
from lesson_pipeline.harness.holdout.delivery import Context
from lesson_pipeline.harness.places import SALT
from lesson_pipeline_tests.agent import START, at

EFFECTS = {"amber": 0.1, "basalt": -0.1, "cedar": 0.0, "dune": 0.0}


def test_planted_effects_are_recovered_from_the_hooks_own_logs(agent, monkeypatch):
    monkeypatch.delenv("LESSON_DROPOUT_EPSILON", raising=False)
    agent.write(SALT, '{"version": 1, "salt": "test"}\n')
    agent.write("state/lesson-policy/manifest.yaml", "exempt: [tools/dune]")
    for name in EFFECTS:
        agent.lesson(f"tools/{name}", title=f"About {name}", match={"keywords": [f"{name}ctl run"]})
    random = np.random.default_rng(0)
    for index in range(1500):
        session, difficulty, context = f"session-{index:05}", random.normal(), ""
        monkeypatch.setenv("LESSON_SESSION_CATEGORY", str(random.choice(["code", "research"])))
        for step in range(2 + (difficulty > 0)):
            # Amber fires in hard sessions, basalt in easy ones, and every lesson may match again and again.
            chances = 0.2 * np.exp(np.array([0.9, -0.9, 0.5, 0]) * difficulty)
            text = " then ".join(
                f"{name}ctl run" for name, chance in zip(EFFECTS, chances, strict=True) if random.random() < chance
            )
            ts = at(minutes=12 * index, seconds=step)
            output = respond(
                Event("PreToolUse" if step else "UserPromptSubmit", session, text), agent.path, clock=lambda ts=ts: ts
            )
            context += output["hookSpecificOutput"]["additionalContext"] if output else ""
        effect = sum(size for name, size in EFFECTS.items() if f"About {name}" in context)
        record_outcome(
            agent.path, session, reward=float(np.clip(0.5 - 0.1 * difficulty + effect + random.normal(0, 0.06), 0, 1))
        )

    tables = agent.run(now=START + timedelta(weeks=2))
    assert tables["check_results"].remove("passed")["detail"].to_list() == []
    assert (tables.funnel["graded"], tables.funnel["quarantined"]) == (1500, 0)
    for name in ("amber", "basalt", "cedar"):
        row = tables.last("holdout_causal", f"tools/{name}")
        assert row["ci_low"] < EFFECTS[name] < row["ci_high"]
        assert (row["n_delivered_anyway"], row["is_decisive"]) == (0, name != "cedar")
        assert abs(tables.last("observational_loo", f"tools/{name}")["delta"] - EFFECTS[name]) > 0.03
    assert tables.last("holdout_causal", "tools/dune")["skip_reason"] == "no_holdout"


def test_the_pipeline_reads_from_the_logs_what_each_session_saw(agent, monkeypatch):
    monkeypatch.setenv("LESSON_DROPOUT_EPSILON", "0.5")
    agent.settings("[inputs]\nreward_scale = [0, 10]")
    agent.lesson("git", match={"keywords": ["git push"]})
    push, read = {"name": "PreToolUse", "text": "git push"}, {"name": "PreToolUse", "opened": ["lessons/git.md"]}
    stories = {
        "kept-with-a-subagent": [push, push | {"context": Context("a")}],
        "withheld-from-all": [push, push | {"context": Context("a")}],
        "withheld-then-read": [push, read],
        "kept-after-reading": [read, push],
        "withheld-but-forked": [{"name": "SessionStart", "context": Context(continues="fork")}, push],
    }
    monkeypatch.setattr(
        "lesson_pipeline.harness.holdout.coin.Coin.draw", lambda _, session, *__: session.startswith("kept")
    )
    for session, events in stories.items():
        for event in events:
            respond(Event(session_id=session, **event), agent.path, clock=lambda: at(days=2))
        for reward, day in ((1, 3), (8, 2)):
            record_outcome(agent.path, session, reward=reward, timestamp=datetime.fromtimestamp(at(days=day), UTC))

    tables = agent.link()
    pairs = tables["assignments"].join(tables["sessions"], on="session_key")
    assert {row[0]: row[1:] for row in pairs.select("session_id", "arm", "delivered", "left_out").rows()} == {
        "kept-with-a-subagent": ("kept", True, None),
        "withheld-from-all": ("withheld", False, None),
        "withheld-then-read": ("withheld", True, None),
        "kept-after-reading": ("kept", True, "already_delivered"),
        "withheld-but-forked": ("kept", True, "not_randomized"),
    }
    assert set(pairs["reward"]) == {0.8}
    assert set(pairs["version"]) == set(tables["lessons"]["version"])
