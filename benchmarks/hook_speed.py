"""How long the installed `lesson-hook match` takes with 500 lessons, and `measure` with a 50 MB transcript."""

import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

from lesson_pipeline.harness.places import INDEX_CACHE, Workspace

N_LESSONS = 500
N_RUNS = 21
PROMPT_WORDS = 200
TRANSCRIPT_BYTES = 50_000_000
PROGRAM = str(Path(sysconfig.get_path("scripts"), "lesson-hook"))


def measure() -> dict[str, float]:
    """Median wall times in milliseconds, with the index cache warm and cold, and their ratios to a bare start."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(4, 9))) for _ in range(3000)]
    times: dict[str, list[float]] = {"bare": [], "cold": [], "warm": []}
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder)
        keywords = [_write_lesson(workspace, number, rng, vocabulary) for number in range(N_LESSONS)]
        transcript = workspace / "transcript.jsonl"
        transcript.write_text("".join(json.dumps(row) + "\n" for number in range(10) for row in _exchange(number)))
        hook = [PROGRAM, "match", "--workspace", folder]
        commands = {"bare": [sys.executable, "-c", "pass"], "cold": hook, "warm": hook}
        # The commands take turns, so that a change in the machine's load falls on all of them alike.
        for run in range(1 + N_RUNS):
            (workspace / INDEX_CACHE).unlink(missing_ok=True)
            for name, command in commands.items():
                prompt = " ".join(rng.choices(vocabulary, k=PROMPT_WORDS) + rng.sample(keywords, 5))
                session_id = f"{name}-session-{run}"
                event = {"hook_event_name": "UserPromptSubmit", "session_id": session_id, "prompt": prompt}
                event |= {"transcript_path": str(transcript), "prompt_id": "prompt-1"}
                times[name].append(_milliseconds(command, json.dumps(event), workspace))
                if command is hook:
                    _check_lessons_matched(workspace, session_id)
    bare, cold, warm = (statistics.median(values[1:]) for values in times.values())  # The first run writes bytecode.
    return {"bare_ms": bare, "warm_ms": warm, "cold_ms": cold, "warm_ratio": warm / bare, "cold_ratio": cold / bare}


def measure_transcript() -> dict[str, float]:
    """The time and peak memory of measuring an invented transcript of rows near 1 kB."""
    with tempfile.TemporaryDirectory() as folder:
        path, n_calls = Path(folder, "session.jsonl"), 0
        with path.open("w") as file:
            while file.tell() < TRANSCRIPT_BYTES:
                file.writelines(json.dumps(row) + "\n" for row in _exchange(n_calls))
                n_calls += 1
        start = time.perf_counter()
        process = psutil.Popen([PROGRAM, "measure", path, "--json", "--workspace", folder], stdout=subprocess.PIPE)
        peak = 0  # The system's own peak would count this process too, from which the command was forked.
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        seconds, output = time.perf_counter() - start, process.stdout.read()
    if json.loads(output)["grades"]["model_calls"] != n_calls:
        raise RuntimeError(f"lesson-hook measure did not count {n_calls} calls: {output}")
    return {"seconds": seconds, "megabytes": peak / 1e6}


def _exchange(number: int) -> list[dict]:
    common = {"sessionId": "session-1", "timestamp": datetime.fromtimestamp(1.77e9 + number, UTC).isoformat()}
    call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": "echo word " * 40}}
    reply = {"id": f"m{number}", "model": "m", "content": [call], "usage": {"input_tokens": 900, "output_tokens": 70}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "word\n" * 200}
    return [
        {**common, "type": "assistant", "uuid": f"a{number}", "message": reply},
        {**common, "type": "user", "uuid": f"u{number}", "message": {"content": [result]}},
    ]


def _write_lesson(workspace: Path, number: int, rng: random.Random, vocabulary: list[str]) -> str:
    """Write a 2 kB lesson with four keywords, a wildcard and a pattern, and return one of the keywords."""

    def words(count: int) -> str:
        return " ".join(rng.choices(vocabulary, k=count))

    keywords = [words(2), words(2), words(3), words(3), f"{words(1)} * {words(1)}"]
    match = {"keywords": keywords, "patterns": [rf"\b{words(1)}\s+({words(1)}|{words(1)})\d*"]}
    path = workspace / "lessons" / f"topic-{number % 20}" / f"lesson-{number}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\nmatch: {json.dumps(match)}\ndescription: {words(12)}\n---\n# {words(4)}\n\n{words(230)}\n")
    return keywords[0]


def _milliseconds(command: list[str], event: str, workspace: Path) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPYCACHEPREFIX"] = str(workspace / "bytecode")
    start = time.perf_counter()
    subprocess.run(command, input=event, text=True, stdout=subprocess.DEVNULL, env=environment, check=True)
    return (time.perf_counter() - start) * 1000


def _check_lessons_matched(workspace: Path, session_id: str) -> None:
    """The hook exits 0 whatever happens, so a broken one would otherwise look fast."""
    row = json.loads(Workspace(workspace).dropout_log(session_id).read_text())
    if not row["matched"] and not row["withheld"]:
        raise RuntimeError(f"lesson-hook matched no lesson in {session_id}")


if __name__ == "__main__":
    for name, value in (measure() | measure_transcript()).items():
        print(f"{name:<12}{value:7.1f}")
