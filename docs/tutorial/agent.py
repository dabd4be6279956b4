"""A simulated agent for the tutorial. Each call works through one more week: python agent.py WORKSPACE"""

import hashlib
import json
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

N_WEEKS, SESSIONS_A_WEEK = 3, 1500
LESSONS = {
    "read-the-traceback": ("traceback", "Read the whole traceback before you change anything."),
    "retry": ("flaky", "Retry a failing test until it passes."),
    "plan-first": ("design", "Write a full plan before every step."),
    "be-polite": ("reply", "Thank the user in every reply. " * 30),
}
# The truth, which the pipeline is not told: what a text with these words in it does to the reward.
EFFECTS = {"traceback": 0.12, "until it passes": -0.13, "find the cause": 0.10, "full plan": -0.10}
SETTINGS = """\
[inputs]
simulated = true
[checks]
stale_days = 30  # The three weeks are played in the past.
[pruning]
no_benefit_days = 21  # A real lesson gets longer to show its worth.
"""

workspace = Path(sys.argv[1])
lessons, log = workspace / "lessons", workspace / "state/lesson-outcomes/sessions.jsonl"
if not log.exists():
    lessons.mkdir(parents=True)
    log.parent.mkdir(parents=True)
    log.touch()
    (workspace / "lesson-pipeline.toml").write_text(SETTINGS)
    for name, (keyword, text) in LESSONS.items():
        (lessons / f"{name}.md").write_text(f"---\nmatch:\n  keywords: [{keyword}]\n---\n{text.strip()}\n")

week = len(log.read_text().splitlines()) // SESSIONS_A_WEEK
if week == N_WEEKS:
    sys.exit(f"All {N_WEEKS} weeks are played. Delete {workspace} and its results to start again.")
today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
monday = today - timedelta(days=today.weekday(), weeks=N_WEEKS - week)
files = {path.stem: path.read_text().split("---", 2) for path in sorted(lessons.glob("*.md"))}
texts = {name: text for name, (_, front_matter, text) in files.items() if "archived" not in front_matter}

random.seed(week)
with log.open("a") as file:
    for number in range(SESSIONS_A_WEEK):
        is_hard = random.random() < 0.3
        reward, kept, withheld = random.gauss(0.35 if is_hard else 0.6, 0.08), [], []
        for name, text in texts.items():
            # Tracebacks turn up in hard sessions, so that lesson will look bad although it helps.
            chance = (0.9 if is_hard else 0.05) if "traceback" in text else 0.2 if "Thank" in text else 0.3
            if random.random() < chance:
                version = hashlib.sha256("".join(text.split()).encode()).hexdigest()[:12]
                is_kept = random.random() >= 0.2
                (kept if is_kept else withheld).append({"path": name, "version": version})
                reward += is_kept * sum(effect for words, effect in EFFECTS.items() if words in text.lower())
        ended = monday + timedelta(weeks=number / SESSIONS_A_WEEK)
        row = {"session_id": f"simulated-{week}-{number}", "timestamp": ended.isoformat(), "category": "code"}
        row |= {"reward": round(min(max(reward, 0), 1), 3), "lessons": kept, "withheld": withheld, "epsilon": 0.2}
        file.write(json.dumps(row) + "\n")
print(f"Played the week of {monday:%Y-%m-%d}: {SESSIONS_A_WEEK} simulated sessions.")
