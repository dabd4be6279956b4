"""What `gptme.toml` and the policy manifest say about a workspace."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesson_pipeline.catalog.documents import DocumentError, as_texts, load_mapping, read_text

MANIFEST = "state/lesson-policy/manifest.yaml"


@dataclass(frozen=True)
class Layout:
    """Where the lessons and the always-loaded files are, relative to the workspace."""

    lesson_folders: tuple[str, ...] = ("lessons",)
    prompt_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Policy:
    """Lessons as the manifest spells them: resolve them with `LessonIds`."""

    exempt: tuple[str, ...] = ()
    validated_core: tuple[str, ...] = ()


def read_layout(path: Path) -> Layout:
    """Read a `gptme.toml`, which may be absent. Raises `DocumentError`."""
    if not path.exists():
        return Layout()
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DocumentError(f"bad TOML: {error}") from error
    return Layout(
        lesson_folders=as_texts(section(document, "lessons").get("dirs")) or Layout.lesson_folders,
        prompt_files=as_texts(section(document, "prompt").get("files")) + as_texts(document.get("files")),
    )


def read_policy(path: Path) -> Policy:
    """Read a policy manifest, which may be absent. Raises `DocumentError`."""
    if not path.exists() and not path.is_symlink():
        return Policy()
    document = load_mapping(read_text(path))
    return Policy(_listed(document, "exempt"), _listed(document, "validated_core"))


def section(document: dict[Any, Any], key: str) -> dict[Any, Any]:
    """The mapping under `key`, or an empty one."""
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def _listed(document: dict[Any, Any], key: str) -> tuple[str, ...]:
    value = document.get(key)
    if any(isinstance(item, dict | list) for item in (value if isinstance(value, list) else [value])):
        raise DocumentError(f"`{key}` must be a list of lesson ids")
    return as_texts(value)
