"""The trial's own costs, with stand-in agents: `python -m benchmarks.trial_speed [runner prepare cluster reading]`."""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from lesson_pipeline.trial.command import Request, conduct_trial
from lesson_pipeline.trial.running.loop import Limits
from lesson_pipeline_tests.trial.cluster import cluster_in

FILES, SECTIONS, RUNS = 2000, 20, 16
AGENT_SECONDS = 5
PACKAGES = "numpy scipy"
"""With their compiled files, about 200 MB."""


def make_project(folder: Path, n_files: int) -> Path:
    """Files of 4 KB, twenty to a folder."""
    project = folder / "project"
    project.mkdir()
    for number in range(n_files):
        path = project / f"src/package{number // 20}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'value{line} = "{os.urandom(13).hex()}"\n' for line in range(100)))
    (project / "CLAUDE.md").write_text("".join(f"## Rule {n}\n\nThe text of rule {n}.\n\n" for n in range(SECTIONS)))
    subprocess.run("git init -q && git add -A", shell=True, cwd=project, check=True)
    return project


def measure(
    project: Path, runs: int, jobs: int | None = 1, cluster: str | None = None, **options
) -> tuple[float, float]:
    """The median seconds of a run, and the runs a minute from the first start to the last end."""
    head = "".join(f"{key} = {json.dumps(value)}\n" for key, value in ({"command": "cat"} | options).items())
    (project / "lesson-trial.toml").write_text(f'[trial]\n{head}[[tasks]]\nid = "a"\nprompt = "x"\ncheck = "grep -q x"')
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        conduct_trial(Request(project, Path(out), Limits(runs, jobs=jobs), seed=0, cluster=cluster), lambda _: None)
        log = Path(out, "sessions/runs.jsonl")
        rows, ended = list(map(json.loads, log.read_text().splitlines())), log.stat().st_mtime
    began = min(datetime.fromisoformat(row["timestamp"]).timestamp() for row in rows)
    return median(row["seconds"] for row in rows), runs / (ended - began) * 60


def runner(folder: Path) -> None:
    project = make_project(folder, FILES)
    for name, options in {"no setup": {}, "a setup that does nothing": {"setup": "true"}}.items():
        _, rate = measure(project, RUNS, **options)
        print(f"A run of an instant agent in {FILES:,} files, with {name}: {60 / rate:.2f} s")
    for jobs in (1, 8):
        _, rate = measure(project, 2 * jobs, jobs, command=f"sleep {AGENT_SECONDS}; cat")
        print(f"--jobs {jobs}, an agent that waits {AGENT_SECONDS} s: {rate:.1f} runs a minute")


def prepare(folder: Path) -> None:
    """Both install from wheels on disk, which favours `setup`."""
    project, wheels = make_project(folder, 100), folder / "wheels"
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "-d", wheels, *PACKAGES.split()], check=True)
    (project / ".gitignore").write_text(".venv\n")
    install = f"{sys.executable} -m venv .venv && .venv/bin/pip install -q --no-index -f {wheels} {PACKAGES}"
    for key in ("setup", "prepare"):
        seconds, _ = measure(project, 3, readable=[str(wheels)], **{key: install})
        print(f"A run of an instant agent, with an environment of {PACKAGES} from `{key}`: {seconds:.1f} s")


def cluster(folder: Path) -> None:
    project = make_project(folder, 100)
    with cluster_in(folder) as machines:
        for added, workers in ((1, 1), (3, 4)):
            machines.add_workers(added)
            _, rate = measure(project, 6 * workers, None, machines.address, command=f"sleep {AGENT_SECONDS}; cat")
            print(f"Workers: {workers}, an agent that waits {AGENT_SECONDS} s: {rate:.1f} runs a minute")


def reading(folder: Path) -> None:
    project = make_project(folder, 10)
    tasks = (f'[[tasks]]\nid = "t{n}"\nprompt = "x"\ncheck = "grep -q \'rule {n % 4}[.]\'"\n' for n in range(30))
    (project / "lesson-trial.toml").write_text('[trial]\ncommand = "cat CLAUDE.md"\n' + "".join(tasks))
    command, seconds = [sys.executable, "-m", "lesson_pipeline"], []
    subprocess.run(
        [*command, "trial", ".", "--runs", "1000", "--jobs", "2"], cwd=project, check=True, capture_output=True
    )
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([*command, "run", ".", "--out", "lesson-trial"], cwd=project, check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
    print(f"Reading a finished trial of 1,000 runs, {SECTIONS} lessons and 30 tasks: {median(seconds):.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (runner, prepare, cluster, reading)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
