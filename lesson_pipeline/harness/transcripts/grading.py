"""Internal. Running the user's grader on a transcript that does not show which lessons were injected."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents.events import OFF_VARIABLE
from lesson_pipeline.harness.agents.gptme import is_lesson_message
from lesson_pipeline.harness.holdout.recording import append_outcome, record_outcome
from lesson_pipeline.harness.holdout.rendering import HEADER
from lesson_pipeline.harness.holdout.session_log import Session
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.matching.index import GPTME
from lesson_pipeline.harness.places import GRADER_FAILURE, Workspace, read_workspace
from lesson_pipeline.harness.transcripts.session_files import OwnRows, Transcript
from lesson_pipeline.metrics import USUAL_AMOUNTS

# A client may also write a hook's text into a message, inside a reminder.
_INJECTED = re.compile(
    rf"(?:<system-reminder>[^<]*)?{re.escape(HEADER)}.*?(?:</system-reminder>\s*|\Z)",
    re.DOTALL,
)
MAX_OUTPUT_BYTES = 64 << 20
_MAX_CAUSE_LENGTH = 200
_POLL_SECONDS = 0.02


def grade(workspace: Workspace, transcript: Transcript) -> str | None:
    """Store what the grader prints. If it fails, store the cause in place of a reward, and return a message."""
    notice = workspace.root / GRADER_FAILURE
    try:
        reward, grades = _parse(_run(workspace, transcript))
        record_outcome(workspace.root, transcript.session_id, reward=reward, grades=grades)
    except (OSError, TypeError, ValueError) as error:
        message = f"session {transcript.session_id} has no reward from the grader: {error}"
        replace_file(notice, f"{message}; mend it, then run `lesson-hook measure --grade`".encode(errors="replace"))
        append_outcome(workspace, Session(transcript.session_id), {"grader_error": str(error)}, {}, None)
        return message
    notice.unlink(missing_ok=True)
    return None


def blinded(rows: OwnRows) -> Iterator[Row]:
    """The conversation alone. Rows of the other types repeat what hooks have said."""
    for row in rows:
        if rows.transcript.harness == GPTME:
            if not is_lesson_message(row):
                yield row
        elif row.get("type") == "user":
            yield row | {"message": _without_lessons(section(row, "message"))}
        elif row.get("type") == "assistant" or section(row, "attachment").get("type") == "queued_command":
            yield row


def _without_lessons(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_lessons(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_lessons, value))
    return _INJECTED.sub("", value) if isinstance(value, str) and HEADER in value else value


def _run(workspace: Workspace, transcript: Transcript) -> str:
    """The output goes to files, since a pipe would stay open for as long as anything that the grader has started."""
    with NamedTemporaryFile(suffix=".jsonl") as messages, TemporaryFile() as output, TemporaryFile() as errors:
        messages.writelines(json.dumps(row).encode() + b"\n" for row in blinded(OwnRows(transcript, workspace)))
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


def _parse(output: str) -> tuple[float | None, Row]:
    """The whole output or its last line is a number, or an object of numbers. Other values in it are remarks."""
    for text in (output, _last_line(output)):
        with suppress(ValueError):
            return float(text), {}
        with suppress(ValueError, RecursionError):
            if isinstance(printed := json.loads(text), dict):
                # A judge may print what it used itself, and that must not replace the session's amounts.
                values = {name: printed[name] for name in printed if name not in USUAL_AMOUNTS}
                values |= section(printed, "grades")
                reward = values.pop("reward", None)
                grades = {name: value for name, value in values.items() if isinstance(value, int | float)}
                if reward is not None or grades:
                    return reward, grades
    raise ValueError('it printed neither a number nor an object such as {"reward": 0.8, "grades": {"harm": 1}}')


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


if __name__ == "__main__":
    root, session_id, path = sys.argv[1:]
    grade(read_workspace(Path(root)), Transcript(session_id, Path(path)))
