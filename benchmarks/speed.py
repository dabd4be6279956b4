"""`make bench`: the whole command, start-up included, beside two yardsticks on simulated hook workspaces.

Prints Markdown tables. Times are medians of wall time with the logs in the page cache. Memory is the peak of the
summed resident sets of the command and its workers.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import formats, hook_speed
from benchmarks.calibration.estimates import scenario
from benchmarks.calibration.figures import print_table
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import REPEATED_FLIPS
from lesson_pipeline.simulation.workspace import write_workspace

PIPELINE = Path(sysconfig.get_path("scripts"), "lesson-pipeline")
YARDSTICKS = Path(__file__).with_name("yardsticks.py")
SMALL, LARGE = 16_000, 160_000
_QUICK_REPEATS = 9
"""For commands of about a second, which vary most."""
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass
class Timing:
    """One command's cost."""

    seconds: float
    gigabytes: float
    steps: dict[str, float] = field(default_factory=dict)


def timed(*command: object) -> Timing:
    """Run a command once."""
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (watched, *watched.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            watched_for = time.perf_counter() - began
            process.wait(0.01 if watched_for < 2 else 0.1)
    if process.returncode:
        raise SystemExit(f"{command} failed with status {process.returncode}")
    return Timing(time.perf_counter() - began, peak / 1e9)


def timed_run(workspace: Path, out: Path, history: Path | None = None) -> Timing:
    """One `run`, on an empty output folder or on a copy of `history`."""
    shutil.rmtree(out, ignore_errors=True)
    if history:
        shutil.copytree(history, out)
    timing = timed(PIPELINE, "run", workspace, "--out", out)
    timing.steps = json.loads((out / "status.json").read_text())["step_seconds"]
    return timing


def median(timings: list[Timing]) -> Timing:
    """The run of median time, with the highest memory of any."""
    middle = statistics.median_low(timing.seconds for timing in timings)
    steps = next(timing.steps for timing in timings if timing.seconds == middle)
    return Timing(middle, max(timing.gigabytes for timing in timings), steps)


def prepare(workspace: Path, history: Path, n_sessions: int) -> None:
    """Write the workspace, and but for the largest size the `history` of a run before its last week."""
    finished = workspace / "finished"
    if finished.exists() and (n_sessions > LARGE or history.exists()):
        return
    n_weeks = 26 if n_sessions <= SMALL else 52
    shutil.rmtree(workspace, ignore_errors=True)
    simulation = simulate(scenario(0, 0.1, n_sessions=n_sessions, n_weeks=n_weeks, rematch=REPEATED_FLIPS))
    write_workspace(simulation, workspace, range(n_weeks - 1))
    if n_sessions <= LARGE:
        timed_run(workspace, history)
    write_workspace(simulation, workspace, range(n_weeks - 1, n_weeks))
    _rewrite(workspace / "state/sessions/session-records.jsonl")
    finished.touch()
    os.sync()


def measure_size(workspace: Path, folder: Path, n_sessions: int, repeats: int) -> dict[str, Timing]:
    """Time a first run on all weeks and, but for the largest size, a run that adds the last week to the others."""
    history, out = folder / "history", folder / "out"
    is_small, is_huge = n_sessions <= SMALL, n_sessions > LARGE
    prepare(workspace, history, n_sessions)
    logs = list(map(str, workspace.rglob("*.jsonl")))
    print(f"{n_sessions:,} sessions: {sum(map(os.path.getsize, logs)) / 1e9:.2f} GB of logs", flush=True)

    work = {"parse": lambda: timed(sys.executable, YARDSTICKS, "parse", workspace)}
    if is_small:
        work["script"] = lambda: timed(sys.executable, YARDSTICKS, "script", workspace)
    work["first run"] = lambda: timed_run(workspace, out)
    if not is_huge:
        work["one new week"] = lambda: timed_run(workspace, out, history)
    timings = defaultdict(list)
    for _ in range(1 if is_huge else repeats):
        for name, measure in work.items():
            _warm(logs)
            timings[name].append(measure())
    timings["explain"] = [timed(PIPELINE, "explain", "simulated-000", "--out", out) for _ in range(_QUICK_REPEATS)]
    return {name: median(each) for name, each in timings.items()}


def _warm(paths: list[str]) -> None:
    """Read every file, so that no command pays for the disk on behalf of the next."""
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.read(1 << 16):
                pass


def _rewrite(records: Path) -> None:
    """Reorder the records as the recorder does, so that a later run has to read all of them again."""
    reordered = records.with_suffix(".tmp")
    with records.open("rb") as old, reordered.open("wb") as new:
        first = old.readline()
        shutil.copyfileobj(old, new)
        new.write(first)
    reordered.replace(records)


def report(sizes: dict[int, dict[str, Timing]]) -> None:
    """The table of times, and that of where a run's time goes."""
    runs = {
        f"{n:,}, {name}": (timings, timings[name])
        for n, timings in sorted(sizes.items())
        for name in ("first run", "one new week")
        if name in timings
    }
    rows = []
    for label, (timings, run) in runs.items():
        ratios = [
            f"{run.seconds / timings[name].seconds:.2f} × {timings[name].seconds:.1f} s" if name in timings else ""
            for name in ("parse", "script")
        ]
        rows.append([label, f"{run.seconds:.1f} s", f"{run.gigabytes:.2f} GB", *ratios])
    print_table(["Sessions and work", "Time", "Memory", "Against *parse*", "Against *script*"], rows)

    def seconds(*command: object) -> float:
        return median([timed(*command) for _ in range(_QUICK_REPEATS)]).seconds

    imports = seconds(sys.executable, "-c", "import lesson_pipeline.orchestration.launch")
    of_dagster = seconds(sys.executable, "-c", "import dagster")
    timings = [run for _, run in runs.values()]
    parts = {f"`{step}`": [run.steps[step] for run in timings] for step in timings[0].steps}
    parts["Other imports"] = [imports - of_dagster] * len(timings)
    parts["Dagster: import and bookkeeping"] = dagster = [
        run.seconds - sum(run.steps.values()) - (imports - of_dagster) for run in timings
    ]
    rows = [[name, *(f"{value:.2f}" for value in values)] for name, values in parts.items()]
    rows.append(["Dagster's share", *(f"{own / run.seconds:.0%}" for own, run in zip(dagster, timings, strict=True))])
    print_table(["Seconds", *runs], rows)

    hook = hook_speed.measure()
    rows = [["`--help`", f"{seconds(PIPELINE, '--help'):.2f} s"]]
    rows += [[f"`explain`, {n:,} sessions", f"{timings['explain'].seconds:.2f} s"] for n, timings in sizes.items()]
    rows += [
        [
            f"`lesson-hook match`, {cache} cache",
            f"{hook[f'{cache}_ms']:.0f} ms, {hook[f'{cache}_ratio']:.1f} × a bare Python",
        ]
        for cache in ("warm", "cold")
    ]
    reading = hook_speed.measure_transcript()
    rows += [["`lesson-hook measure`, 50 MB", f"{reading['seconds']:.1f} s, {reading['megabytes']:.0f} MB"]]
    print_table(["Command", "Time"], rows)


def main() -> None:
    """Run the benchmark, and remove its workspaces."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[SMALL, LARGE])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("data/bench"), help="where the runs write")
    parser.add_argument("--logs", type=Path, help="another place for the workspaces, such as a folder in /dev/shm")
    parser.add_argument("--keep", action="store_true", help="leave both there, for profiling or the next benchmark")
    arguments = parser.parse_args()
    sizes = {}
    for n in arguments.sessions:
        folder = arguments.folder / f"{n}-sessions"
        workspace = (arguments.logs or arguments.folder) / f"{n}-sessions-workspace"
        sizes[n] = measure_size(workspace, folder, n, arguments.repeats)
        if not arguments.keep:
            shutil.rmtree(workspace)
            shutil.rmtree(folder)
    print()
    report(sizes)
    formats.report(min(max(sizes), LARGE), arguments.repeats)


if __name__ == "__main__":
    main()
