"""The edits that take lessons out of the user's files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.workspace_edits import WorkspaceEdits
from lesson_pipeline.trial.lessons.setups import SetUps


def edits_without(setups: SetUps, lessons: Sequence[str]) -> WorkspaceEdits:
    """Raises `PipelineError` unless all can be made. In a monorepo the paths start at the highest file that changes."""
    removal = setups.removal(lessons)
    paths = (*removal.rewritten, *removal.deleted)
    depth = max((name.parts.count("..") for name in setups.files(())), default=0)
    roots = [setups.workspace, *setups.workspace.parents[:depth]]
    edits = WorkspaceEdits(next((root for root in roots if all(root in path.parents for path in paths)), roots[0]))

    def rewrite(path: Path, saved: bytes) -> bytes | None:
        """A trial takes hours, and the user may go on working."""
        read = setups.found.files.get(setups.found.tree.name(path))
        if read and read.link is None and read.data != saved:
            raise DocumentError(f"{path} has been edited since this command read it")
        return removal.rewritten.get(path)

    def take_out() -> str:
        for path in paths:
            edits.remove_text(path, partial(rewrite, path))
        for file in removal.archived:
            edits.set_status(file.path, "archived")
        return ""

    edits.prepare({", ".join(lessons): take_out})
    edits.sentences[:] = [f"{lesson}: {sentence}." for lesson, sentence in removal.sentences.items()]
    return edits
