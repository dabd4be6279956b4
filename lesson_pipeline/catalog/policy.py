"""The policy manifest: which lessons are exempt from the holdout, and which are proven."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text
from lesson_pipeline.catalog.ids import name_of

MANIFEST = "state/lesson-policy/manifest.yaml"


class Policy(NamedTuple):
    """The lessons of each class. They are as the manifest spells them until `resolved`."""

    exempt: Sequence[str] = ()
    validated_core: Sequence[str] = ()

    def resolved(self, resolve: Callable[[str], str]) -> "Policy":
        """With each spelling's id beside it. A bare name stays, so that it covers lessons that have no file."""
        return Policy(*(sorted({*members, *map(resolve, members)}) for members in self))

    def class_of(self, lesson: str) -> str | None:
        """A bare name covers every lesson of that name, and `exempt` wins."""
        names = (lesson, name_of(lesson))
        return next((name for name, listed in self._asdict().items() if any(own in listed for own in names)), None)


def read_policy(path: Path) -> Policy:
    """Read a policy manifest, which may be absent. Raises `DocumentError`."""
    from lesson_pipeline.catalog.yaml_text import load_mapping  # Too slow for a hook call that has the policy cached.

    if not path.exists() and not path.is_symlink():
        return Policy()
    document = load_mapping(read_text(path))
    for key in Policy._fields:
        value = document.get(key)
        if any(isinstance(item, dict | list) for item in (value if isinstance(value, list) else [value])):
            raise DocumentError(f"`{key}` must be a list of lesson ids")
    return Policy(*(as_texts(document.get(key)) for key in Policy._fields))
