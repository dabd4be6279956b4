"""Internal. Running the user's grader on a transcript that does not show which lessons were injected."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.metrics import USUAL_AMOUNTS
from lesson_pipeline.harness.agents.all_agents import read_transcript
from lesson_pipeline.harness.agents.reader import Transcript
from lesson_pipeline.harness.holdout.recording import append_outcome, record_outcome
from lesson_pipeline.harness.log_files import Row, parse_row
from lesson_pipeline.harness.places import OFF_VARIABLE, Workspace
from lesson_pipeline.harness.session_log import Session

MAX_OUTPUT_BYTES = 64 << 20
_MAX_CAUSE_LENGTH = 200
_POLL_SECONDS = 0.02


def grade(workspace: Workspace, transcript: Transcript) -> str | None:
    """Store what the grader prints. If it fails, store the cause in place of a reward, and return a message."""
    notice = workspace.grader_failure()
    try:
        reward, grades = parse_scores(_run(workspace, transcript))
        record_outcome(workspace.root, transcript.session_id, reward=reward, grades=grades)
    except (OSError, TypeError, ValueError) as error:
        message = f"session {transcript.session_id} has no reward from the grader: {error}"
        replace_file(notice, f"{message}; mend it, then run `lesson-hook measure --grade`".encode(errors="replace"))
        append_outcome(workspace, Session(transcript.session_id), {"grader_error": str(error)}, {}, None)
        return message
    notice.unlink(missing_ok=True)
    return None


def parse_scores(output: str) -> tuple[float | None, Row]:
    """The reward and the grades in what a grader has printed. Raises `ValueError`.

    The whole output or its last line is a number, or an object of numbers. Other values in it are remarks.
    """
    for text in (output, _last_line(output)):
        if _spells_a_number(text):
            return float(text), {}
        if printed := parse_row(text.encode(errors="replace")):
            reward, grades = _scores_in(printed)
            # A flag such as `"retry": true` is no grading by itself.
            if reward is not None or any(not isinstance(grade, bool) for grade in grades.values()):
                return reward, grades
            if grades and "grades" in printed:
                return None, grades
    raise ValueError('it printed neither a number nor an object such as {"reward": 0.8, "grades": {"harm": 1}}')


def _scores_in(printed: Row) -> tuple[float | None, Row]:
    error = printed.get("error") or printed.get("is_error") or "error" in (printed.get("type"), printed.get("status"))
    if error and type(error) not in (int, float):
        raise ValueError(f"it printed an error ({json.dumps(printed)[:_MAX_CAUSE_LENGTH]})")
    # A judge may print what it used itself, and that must not replace the session's amounts.
    scores = {name: value for name, value in printed.items() if name not in USUAL_AMOUNTS and _is_score(name, value)}
    scores = {name: value for name, value in (scores | section(printed, "grades")).items() if value is not None}
    for name, value in scores.items():
        if not isinstance(value, int | float):
            raise ValueError(f"the score {name!r:.40} must be a number, not {value!r:.40}")
    return scores.pop("reward", None), scores


def _is_score(name: str, value: object) -> bool:
    """A number in quotes was meant as a score, and must not be passed over as a remark."""
    if isinstance(value, str) and name != "reward":
        return _spells_a_number(value) and not name.endswith(("id", "version"))
    return name == "reward" or isinstance(value, int | float)


def _spells_a_number(text: str) -> bool:
    with suppress(ValueError):
        float(text)
        return True
    return False


def _run(workspace: Workspace, transcript: Transcript) -> str:
    """The output goes to files, since a pipe would stay open for as long as anything that the grader has started."""
    with NamedTemporaryFile(suffix=".jsonl") as messages, TemporaryFile() as output, TemporaryFile() as errors:
        reader = read_transcript(transcript, workspace)
        blinded = filter(None, map(reader.for_grader, reader.rows()))
        messages.writelines(json.dumps(row).encode() + b"\n" for row in blinded)
        messages.seek(0)
        # A grader that starts an agent of its own must not set off lessons, logs and another grader.
        variables = {OFF_VARIABLE: "1", "LESSON_TRANSCRIPT": messages.name, "LESSON_SESSION_ID": transcript.session_id}
        process = subprocess.Popen(
            workspace.grader,
            shell=True,
            cwd=workspace.root,
            env=os.environ | variables,
            stdin=messages,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        _wait(process, workspace.grader_seconds, [output, errors])
        if process.returncode:
            said = _last_line(_text_in_file(errors))[:_MAX_CAUSE_LENGTH]
            raise ValueError(f"it exited with status {process.returncode}" + (f" ({said})" if said else ""))
        return _text_in_file(output)


def _wait(process: subprocess.Popen[bytes], seconds: float, outputs: list[IO[bytes]]) -> None:
    """Past a limit, end the grader and all that it has started."""
    deadline = time.monotonic() + seconds
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise ValueError(f"it took over {seconds:g} s (hook.grader_seconds)")
            if sum(os.fstat(file.fileno()).st_size for file in outputs) > MAX_OUTPUT_BYTES:
                raise ValueError(f"it printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
            time.sleep(_POLL_SECONDS)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _text_in_file(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
