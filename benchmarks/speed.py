"""`make bench`: the whole command, start-up included, on simulated hook workspaces. Prints Markdown tables.

It is timed beside two yardsticks or, with --against, beside an earlier commit. Times are medians, with the logs in the
page cache. Memory is the peak of the summed resident sets of the command and its workers.
"""

import argparse
import compileall
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import formats, hook_speed, workspaces
from benchmarks.calibration.figures import print_table

CHECKOUT = Path(__file__).parents[1]
YARDSTICKS = Path(__file__).with_name("yardsticks.py")
SMALL, LARGE = workspaces.SMALL, 160_000
PIPELINE = ("-P", "-m", "lesson_pipeline")
OURS = "this checkout"
RUNS = {"first run": workspaces.EARLIER, "one new week": workspaces.LATER}
_QUICK_REPEATS = 9
"""For commands of about a second, which vary most."""


@dataclass
class Timing:
    """One command's cost."""

    seconds: float
    cpu_seconds: float
    gigabytes: float
    steps: dict[str, float] = field(default_factory=dict)


Timings = dict[tuple[str, str], list[Timing]]
"""Those of each round, by the work and by who did it."""


def timed(*arguments: object, code: Path = CHECKOUT) -> Timing:
    """Run Python once, with the package that is in the folder `code`."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
    began, cpu_before, peak = time.perf_counter(), _cpu_of_children(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (watched, *watched.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            watched_for = time.perf_counter() - began
            process.wait(0.01 if watched_for < 2 else 0.1)
    if process.returncode:
        raise SystemExit(f"{command} failed with status {process.returncode}")
    return Timing(time.perf_counter() - began, _cpu_of_children() - cpu_before, peak / 1e9)


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed_run(workspace: Path, out: Path, code: Path) -> Timing:
    """One `run`, with the times of its steps."""
    timing = timed(*PIPELINE, "run", workspace, "--out", out, code=code)
    timing.steps = json.loads((out / "status.json").read_text())["step_seconds"]
    return timing


def median(timings: list[Timing]) -> Timing:
    """The median of each time, with the highest memory of any."""
    return Timing(
        statistics.median(timing.seconds for timing in timings),
        statistics.median(timing.cpu_seconds for timing in timings),
        max(timing.gigabytes for timing in timings),
        {step: statistics.median(timing.steps[step] for timing in timings) for step in timings[0].steps},
    )


def unpack(commit: str, folder: Path) -> Path:
    """The package as it was at a commit. It runs on the libraries that are installed now."""
    archive = subprocess.run(["git", "archive", commit, "lesson_pipeline"], cwd=CHECKOUT, stdout=subprocess.PIPE)
    if archive.returncode:
        raise SystemExit(f"Cannot compare with {commit}: git has no such commit of this package.")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def measure(logs: Path, outs: Path, programs: dict[str, Path], repeats: int, *, is_small: bool) -> Timings:
    """In each round every program makes a first run, and then adds the last week to its own history.

    The programs swap places from round to round, so that a machine that speeds up or slows down favours none.
    """
    timings: Timings = defaultdict(list)
    out_of = {name: outs / f"out-{index}" for index, name in enumerate(programs)}
    yardsticks = [] if len(programs) > 1 else ["parse", "script"] if is_small else ["parse"]
    for round_number in range(repeats):
        order = list(programs)[:: -1 if round_number % 2 else 1]
        for out in out_of.values():
            shutil.rmtree(out, ignore_errors=True)
        for work, state in RUNS.items():
            with workspaces.in_state(logs, state) as workspace:
                _warm(workspace)
                for name in order:
                    timings[work, name].append(timed_run(workspace, out_of[name], programs[name]))
                for name in yardsticks:
                    timings[work, name].append(timed(YARDSTICKS, name, workspace))
    if yardsticks:
        explain = (*PIPELINE, "explain", "simulated-000", "--out", out_of[OURS])
        timings["explain", OURS] = [timed(*explain) for _ in range(_QUICK_REPEATS)]
    return dict(timings)


def _warm(workspace: Path) -> None:
    """Read every log, so that no command pays for the disk on behalf of the next."""
    for path in workspace.rglob("*.jsonl"):
        with open(path, "rb", buffering=0) as file:
            while file.read(1 << 16):
                pass


def _medians(sizes: dict[int, Timings], name: str) -> dict[str, Timing]:
    """One program's, by the size and the work."""
    return {
        f"{n:,}, {work}": median(timings[work, name])
        for n, timings in sizes.items()
        for work in RUNS
        if (work, name) in timings
    }


def report_comparison(sizes: dict[int, Timings], commit: str) -> None:
    """This checkout beside a commit: whole runs, and then their steps."""
    ours, theirs, rows = _medians(sizes, OURS), _medians(sizes, commit), []
    for label, now in ours.items():
        then = theirs[label]
        times = [f"{now.seconds:.1f} s", f"{then.seconds:.1f} s"]
        ratios = [f"{now.seconds / then.seconds:.2f}", f"{now.cpu_seconds / then.cpu_seconds:.2f}"]
        rows.append([label, *times, *ratios, f"{now.gigabytes:.2f} GB", f"{then.gigabytes:.2f} GB"])
    header = ["Sessions and work", "Time", f"At {commit}", "Ratio", "Ratio of CPU time", "Memory", f"At {commit}"]
    print_table(header, rows)
    for run in (*ours.values(), *theirs.values()):
        run.steps["(start-up and Dagster)"] = run.seconds - sum(run.steps.values())
    steps = dict.fromkeys(step for run in (*ours.values(), *theirs.values()) for step in run.steps)
    rows = [
        [step, *(f"{ours[label].steps.get(step, 0):.2f} ({theirs[label].steps.get(step, 0):.2f})" for label in ours)]
        for step in steps
    ]
    print_table([f"Seconds (at {commit})", *ours], rows)


def report(sizes: dict[int, Timings]) -> None:
    """This checkout beside the yardsticks, where a run's time goes, and the quick commands."""
    runs, yardsticks, rows = _medians(sizes, OURS), [_medians(sizes, name) for name in ("parse", "script")], []
    for label, run in runs.items():
        seconds = [each[label].seconds if label in each else None for each in yardsticks]
        ratios = [f"{run.seconds / each:.2f} × {each:.1f} s" if each else "" for each in seconds]
        rows.append([label, f"{run.seconds:.1f} s", f"{run.gigabytes:.2f} GB", *ratios])
    print_table(["Sessions and work", "Time", "Memory", "Against *parse*", "Against *script*"], rows)

    steps = next(iter(runs.values())).steps
    rows = [[f"`{step}`", *(f"{run.steps[step]:.2f}" for run in runs.values())] for step in steps]
    rows.append(["Start-up and Dagster", *(f"{run.seconds - sum(run.steps.values()):.2f}" for run in runs.values())])
    print_table(["Seconds", *runs], rows)

    hook, reading = hook_speed.measure(), hook_speed.measure_transcript()
    rows = [["`--help`", f"{median([timed(*PIPELINE, '--help') for _ in range(_QUICK_REPEATS)]).seconds:.2f} s"]]
    for n, timings in sizes.items():
        rows.append([f"`explain`, {n:,} sessions", f"{median(timings['explain', OURS]).seconds:.2f} s"])
    for cache in ("warm", "cold"):
        took = f"{hook[f'{cache}_ms']:.0f} ms, {hook[f'{cache}_ratio']:.1f} × a bare Python"
        rows.append([f"`lesson-hook match`, {cache} cache", took])
    rows.append(["`lesson-hook measure`, 50 MB", f"{reading['seconds']:.1f} s, {reading['megabytes']:.0f} MB"])
    print_table(["Command", "Time"], rows)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT", help="time this commit too, and no yardsticks")
    parser.add_argument("--sessions", type=int, nargs="+", default=[SMALL, LARGE])
    parser.add_argument("--repeats", type=int, default=3, help="with 0 and --keep, only write the workspaces")
    parser.add_argument("--folder", type=Path, default=Path("data/bench"), help="where the runs write")
    parser.add_argument("--logs", type=Path, help="another place for the workspaces, such as a folder in /dev/shm")
    parser.add_argument("--keep", action="store_true", help="leave the workspaces for the next benchmark")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    sizes = {}
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as scratch:
        programs = {OURS: Path(scratch, "ours")}  # A copy, so that you can go on editing.
        shutil.copytree(CHECKOUT / "lesson_pipeline", programs[OURS] / "lesson_pipeline")
        if arguments.against:
            programs[arguments.against] = unpack(arguments.against, Path(scratch, "theirs"))
        for code in programs.values():
            compileall.compile_dir(code / "lesson_pipeline", quiet=1)
        for n in sorted(arguments.sessions):
            logs = (arguments.logs or arguments.folder) / f"{n}-sessions"
            print(f"{n:,} sessions, in {logs}", file=sys.stderr)
            workspaces.prepare(logs, n)
            sizes[n] = (
                measure(logs, Path(scratch), programs, arguments.repeats, is_small=n <= SMALL)
                if arguments.repeats
                else {}
            )
            if not arguments.keep:
                shutil.rmtree(logs)
    if arguments.repeats and arguments.against:
        report_comparison(sizes, arguments.against)
    elif arguments.repeats:
        report(sizes)
        formats.report(min(max(sizes), LARGE), arguments.repeats)


if __name__ == "__main__":
    main()
