"""Internal. The module of each client, and finding and reading the transcripts of any of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from lesson_pipeline.harness.agents import claude_code, codex, gptme
from lesson_pipeline.harness.agents.interface import Agent
from lesson_pipeline.harness.agents.reader import Reader, Transcript
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.session_log import is_real_id

_MODULES: tuple[Agent, ...] = (claude_code, codex, gptme)
AGENTS = {agent.NAME: agent for agent in _MODULES}


def find_transcripts(paths: list[Path], workspace: Workspace) -> list[Transcript]:
    """The sessions in these files and folders. Of two copies of one, the longer. Raises `OSError` or `ValueError`."""
    agents, files = AGENTS.values(), _files_in(paths)
    transcripts: list[Transcript] = []
    for agent in reversed(agents):  # Claude Code's files have no name of their own, so it gets those that are left.
        taken = {transcript.path for transcript in transcripts}
        transcripts += agent.find_sessions(sorted(files - taken), workspace)
    transcripts.sort(key=lambda transcript: (transcript.path.stat().st_size, transcript.path))
    if found := {one.session_id: one for one in transcripts if is_real_id(one.session_id)}:
        return sorted(found.values())
    usual = ", ".join(f"{agent.TITLE} below {agent.TRANSCRIPTS}" for agent in agents)
    raise ValueError(f"no session's transcript is in {', '.join(map(str, paths))}; they are usually kept by {usual}")


def read_transcript(transcript: Transcript, workspace: Workspace) -> Reader:
    return AGENTS[transcript.harness].read(transcript, workspace)


def _files_in(paths: Iterable[Path]) -> set[Path]:
    files: set[Path] = set()
    for path in (Path(os.path.abspath(path)) for path in paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist; give transcripts, or folders that hold them")
        files.update(file for file in (path.rglob("*.jsonl") if path.is_dir() else [path]) if file.is_file())
    return files
