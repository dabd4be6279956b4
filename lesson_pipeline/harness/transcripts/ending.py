"""Internal. What happens when a session ends: its amounts are stored, and the user's grader is started."""

import os
import subprocess
import sys
import time
from pathlib import Path

from lesson_pipeline.harness.agents.all_agents import read_transcript
from lesson_pipeline.harness.agents.reader import Transcript
from lesson_pipeline.harness.holdout.recording import append_outcome, read_outcome
from lesson_pipeline.harness.places import Workspace, read_workspace, trial_copy
from lesson_pipeline.harness.session_log import discard_opening, is_real_id, read_events
from lesson_pipeline.harness.transcripts.measuring import Measurement, measure

COST_WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_AWAIT_COST, _GRADE = "await-cost", "grade"


def end_session(root: Path, harness: str, session_id: str, path: str | None, *, cost_follows: bool = False) -> bool:
    """Say whether the model ever answered. A client may keep no transcript, and ends a resumed session again."""
    if not is_real_id(session_id) or trial_copy():
        return False
    workspace, transcript = read_workspace(root), Transcript(session_id, Path(path or "").absolute(), harness)
    is_own = os.path.isfile(transcript.path) and not _is_subagent(workspace, transcript)
    if not is_own or not (measurement := measure(read_transcript(transcript, workspace))):
        discard_opening(workspace, session_id)
        return False
    jobs = [_AWAIT_COST] if cost_follows and "cost_usd" not in measurement.amounts else []
    if store_measurement(workspace, measurement) and workspace.grader:
        jobs.append(_GRADE)
    if jobs:
        command = [sys.executable, "-P", "-m", __name__, str(root), session_id, str(transcript.path), harness, *jobs]
        nowhere = subprocess.DEVNULL  # The client would wait for whoever holds the hook's output open.
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    return True


def store_measurement(workspace: Workspace, measurement: Measurement) -> bool:
    """Store it unless the same amounts are stored already, and say whether it was new."""
    earlier = read_outcome(workspace, measurement.session.session_id)
    if earlier and measurement.amounts.items() <= earlier.grades.items():
        return False
    append_outcome(workspace, measurement.session, measurement.details, measurement.amounts, measurement.ended)
    return True


def _is_subagent(workspace: Workspace, transcript: Transcript) -> bool:
    """A gptme subagent can have its parent's session id, and ends its own conversation under it."""
    events = read_events(workspace, transcript.session_id)
    return any(event.get("context") == transcript.path.parent.name for event in events)


def _finish(workspace: Workspace, transcript: Transcript, jobs: list[str]) -> None:
    """The work that the client does not wait for."""
    from lesson_pipeline.harness.transcripts.grading import grade

    if _AWAIT_COST in jobs:
        _await_cost(workspace, transcript)
    if _GRADE in jobs:
        grade(workspace, transcript)


def _await_cost(workspace: Workspace, transcript: Transcript) -> None:
    deadline, measured_size = time.monotonic() + COST_WAIT_SECONDS, 0
    while time.monotonic() < deadline:
        if (size := transcript.path.stat().st_size) != measured_size:
            measured_size, measurement = size, measure(read_transcript(transcript, workspace))
            if measurement and "cost_usd" in measurement.amounts:
                store_measurement(workspace, measurement)
                return
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    _root, _session_id, _path, _harness, *_jobs = sys.argv[1:]
    _finish(read_workspace(Path(_root)), Transcript(_session_id, Path(_path), _harness), _jobs)
