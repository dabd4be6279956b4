"""Internal. What happens when a session ends: its amounts are stored, and the user's grader is started."""

import os
import subprocess
import sys
from pathlib import Path

from lesson_pipeline.harness.holdout.recording import append_outcome, read_outcome
from lesson_pipeline.harness.holdout.session_log import is_real_id, read_events
from lesson_pipeline.harness.places import Workspace, read_workspace
from lesson_pipeline.harness.transcripts.amounts import Measurement, measure
from lesson_pipeline.harness.transcripts.session_files import OwnRows, Transcript


def end_session(root: Path, session_id: str, path: str | None) -> None:
    """A client may keep no transcript, and may end one session again after resuming it."""
    if not is_real_id(session_id) or not path or not os.path.isfile(path):
        return
    workspace, transcript = read_workspace(root), Transcript(session_id, Path(path).absolute())
    if _is_subagent(workspace, transcript) or not (measurement := measure(OwnRows(transcript, workspace))):
        return
    if store_measurement(workspace, measurement) and workspace.grader:
        grading = [sys.executable, "-P", "-m", "lesson_pipeline.harness.transcripts.grading"]
        nowhere = subprocess.DEVNULL  # The client would wait for whoever holds the hook's output open.
        command = [*grading, str(root), session_id, str(transcript.path)]
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def store_measurement(workspace: Workspace, measurement: Measurement) -> bool:
    """Store it unless the same amounts are stored already, and say whether it was new."""
    session_id = measurement.session.session_id
    earlier = read_outcome(workspace.outcome_log(session_id), session_id)
    if earlier and measurement.amounts.items() <= earlier.grades.items():
        return False
    append_outcome(workspace, measurement.session, measurement.details, measurement.amounts, measurement.ended)
    return True


def _is_subagent(workspace: Workspace, transcript: Transcript) -> bool:
    """A gptme subagent can have its parent's session id, and ends its own conversation under it."""
    events = read_events(workspace, transcript.session_id)
    return any(event.get("context") == transcript.path.parent.name for event in events)
