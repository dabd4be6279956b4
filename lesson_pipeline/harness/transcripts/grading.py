"""Internal. Running the user's grader on a transcript that does not show which lessons were injected."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.events import OFF_VARIABLE
from lesson_pipeline.harness.gptme import is_lesson_message
from lesson_pipeline.harness.index import GPTME
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.places import GRADER_FAILURE, Workspace, read_workspace
from lesson_pipeline.harness.recording import append_outcome, record_outcome
from lesson_pipeline.harness.rendering import HEADER
from lesson_pipeline.harness.session_log import Session
from lesson_pipeline.harness.transcripts.session_files import OwnRows, Transcript, message_of

# A client may also write a hook's text into a message, inside a reminder.
_INJECTED = re.compile(
    rf"(?:<system-reminder>[^<]*)?{re.escape(HEADER)}.*?(?:</system-reminder>\s*|\Z)",
    re.DOTALL,
)
_MAX_CAUSE_LENGTH = 200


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
            yield row | {"message": _without_lessons(message_of(row))}
        elif row.get("type") == "assistant" or section(row, "attachment").get("type") == "queued_command":
            yield row


def _without_lessons(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_lessons(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_lessons, value))
    return _INJECTED.sub("", value) if isinstance(value, str) and HEADER in value else value


def _run(workspace: Workspace, transcript: Transcript) -> str:
    with tempfile.NamedTemporaryFile("w+", suffix=".jsonl", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in blinded(OwnRows(transcript, workspace)))
        file.seek(0)
        # A grader that starts an agent of its own must not set off lessons, logs and another grader.
        variables = {OFF_VARIABLE: "1", "LESSON_TRANSCRIPT": file.name, "LESSON_SESSION_ID": transcript.session_id}
        with subprocess.Popen(
            workspace.grader,
            shell=True,
            cwd=workspace.root,
            env=os.environ | variables,
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=workspace.grader_seconds)
            except subprocess.TimeoutExpired:
                raise ValueError(f"it took over {workspace.grader_seconds:g} s (hook.grader_seconds)") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        said = _last_line(errors)[:_MAX_CAUSE_LENGTH]
        raise ValueError(f"it exited with status {process.returncode}" + (f" ({said})" if said else ""))
    return output


def _parse(output: str) -> tuple[float | None, Row]:
    """The whole output or its last line is a number, or an object of numbers. Other values in it are remarks."""
    for text in (output, _last_line(output)):
        with suppress(ValueError):
            return float(text), {}
        with suppress(ValueError, RecursionError):
            if isinstance(printed := json.loads(text), dict):
                values = printed | section(printed, "grades")
                numbers = {name: value for name, value in values.items() if isinstance(value, int | float)}
                if numbers:
                    return numbers.pop("reward", None), numbers
    raise ValueError('it printed neither a number nor an object such as {"reward": 0.8, "grades": {"harm": 1}}')


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


if __name__ == "__main__":
    root, session_id, path = sys.argv[1:]
    grade(read_workspace(Path(root)), Transcript(session_id, Path(path)))
