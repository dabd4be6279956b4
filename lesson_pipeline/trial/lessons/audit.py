"""What the dry run says of the lessons."""

from collections.abc import Iterator
from pathlib import Path

from lesson_pipeline.trial.lessons.setups import SetUps


def audit(setups: SetUps, workspace: Path) -> Iterator[str]:
    for one in setups.subject.lessons:
        reason = f", not varied because {one.stays_because}" if one.stays_because else ""
        yield f"  {one.lesson}  {one.file}, about {one.tokens} tokens{reason}"
