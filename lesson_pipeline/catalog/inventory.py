"""Which lessons a workspace has. This is the one definition, for the hook and the pipeline alike."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_toml, section
from lesson_pipeline.catalog.settings_file import EXTRA_FOLDERS_VARIABLE, locate

GPTME_LESSON_FOLDERS = ("lessons", ".gptme/lessons")
"""gptme reads these whatever its configuration says."""
GPTME_SKILL_FOLDERS = (".gptme/skills",)


class Inventory(NamedTuple):
    """Where a workspace keeps its lessons, as the settings spell the paths. `read_lessons` reads them."""

    lesson_folders: tuple[str, ...]
    """In order of precedence. They need not exist."""
    skill_folders: tuple[str, ...]
    expected_folders: tuple[str, ...]
    """The lesson folders that someone has named, or else `lessons`: those whose absence is worth a word."""
    prompt_files: tuple[str, ...]
    """What gptme loads into every session."""
    problem: str | None
    """Why gptme's configuration could not be read. The folders that it names are then missing here."""


def take_inventory(root: Path, gptme_config: str, lesson_dirs: Sequence[str], skill_dirs: Sequence[str]) -> Inventory:
    """The arguments are the `[inputs]` settings of those names. `lesson_dirs`, if given, replaces all the others."""
    path, document, problem = locate(root, gptme_config), {}, None
    try:
        document = read_toml(path) if path.exists() else {}
    except DocumentError as error:
        problem = f"{gptme_config}: {error}"
    named = (
        *as_texts(os.environ.get(EXTRA_FOLDERS_VARIABLE, "").split(":")),
        *as_texts(section(document, "lessons").get("dirs")),
    )
    # A named folder inside one of gptme's own comes first, because its lessons' ids start there.
    inner = [
        folder for folder in named if any(PurePath(own) in PurePath(folder).parents for own in GPTME_LESSON_FOLDERS)
    ]
    return Inventory(
        lesson_folders=tuple(dict.fromkeys(lesson_dirs or (*inner, *GPTME_LESSON_FOLDERS, *named))),
        skill_folders=tuple(dict.fromkeys((*skill_dirs, *GPTME_SKILL_FOLDERS))),
        expected_folders=tuple(lesson_dirs) or named or GPTME_LESSON_FOLDERS[:1],
        prompt_files=as_texts(section(document, "prompt").get("files")) + as_texts(document.get("files")),
        problem=problem,
    )
