"""The runner's own time for a run, and how runs scale with `--jobs`: `python -m benchmarks.trial_speed`."""

import contextlib
import io
import json
import os
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from lesson_pipeline.trial.command import conduct_trial
from lesson_pipeline.trial.running.loop import Limits

FILES, SECTIONS, RUNS = 2000, 20, 16
AGENT_SECONDS = 5


def make_project(folder: Path) -> None:
    """Files of 4 KB, twenty to a folder."""
    for number in range(FILES):
        path = folder / f"src/package{number // 20}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'value{line} = "{os.urandom(13).hex()}"\n' for line in range(100)))
    (folder / "CLAUDE.md").write_text("".join(f"## Rule {n}\n\nThe text of rule {n}.\n\n" for n in range(SECTIONS)))
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)


def measure(project: Path, command: str, runs: int, jobs: int) -> tuple[list[float], float, float]:
    """Each run's seconds; the seconds from the first start to the last end; and the processor's seconds in all."""
    task = '[[tasks]]\nid = "a"\nprompt = "Do it."\ncheck = "grep -q it"\n'
    (project / "lesson-trial.toml").write_text(f'[trial]\ncommand = "{command}"\n{task}')
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        before = sum(os.times()[:4])
        conduct_trial(project, Path(out), None, Limits(runs, jobs=jobs), 0, lambda _: None)
        ended, used = time.time(), sum(os.times()[:4]) - before
        rows = list(map(json.loads, Path(out, "sessions/runs.jsonl").read_text().splitlines()))
    began = min(datetime.fromisoformat(row["timestamp"]).timestamp() for row in rows)
    return [row["seconds"] for row in rows], ended - began, used


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        make_project(project)
        seconds, _, used = measure(project, "cat", RUNS, jobs=1)
        print(f"A run of an instant agent in {FILES:,} files: {median(seconds):.2f} s (median of {RUNS})")
        print(f"Processor time for a run, with its share of the trial's start: {used / RUNS:.2f} s")
        for jobs in (1, 2, 4, 8):
            _, span, _ = measure(project, f"sleep {AGENT_SECONDS}; cat", 2 * jobs, jobs)
            print(f"--jobs {jobs}, an agent that waits {AGENT_SECONDS} s: {2 * jobs / span * 60:.1f} runs a minute")


if __name__ == "__main__":
    main()
