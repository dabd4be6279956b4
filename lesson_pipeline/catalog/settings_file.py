"""The settings file as TOML reads it, with gptme's environment variables filling in what it leaves out."""

import os
from pathlib import Path
from typing import Any

from lesson_pipeline.catalog.documents import read_toml, section

CONFIG_NAME = "lesson-pipeline.toml"
EXTRA_FOLDERS_VARIABLE = "GPTME_LESSONS_EXTRA_DIRS"
SETTING_BY_VARIABLE = {
    "LESSON_DROPOUT_LOG_DIR": ("inputs", "dropout_dir"),
    "LESSON_POLICY_MANIFEST_PATH": ("inputs", "policy_manifest"),
    "LESSON_DROPOUT_EPSILON_VALIDATED_CORE": ("linking", "validated_core_epsilon"),
}


def read_settings_file(path: Path, *, must_exist: bool = False) -> dict[str, Any]:
    """Raises `DocumentError`. The variables describe a real agent, so a simulated source takes none of them."""
    document = read_toml(path) if must_exist or path.exists() else {}
    if not section(document, "inputs").get("simulated"):
        for variable, (table, key) in SETTING_BY_VARIABLE.items():
            if (value := os.environ.get(variable, "").strip()) and isinstance(document.setdefault(table, {}), dict):
                document[table].setdefault(key, value)
    return document


def folder_of(source: Path) -> Path:
    """The folder at which relative paths start."""
    return source if source.is_dir() else source.parent


def locate(root: Path, setting: str) -> Path:
    """Where a path in the settings points."""
    return root / os.path.expanduser(os.fsdecode(setting.encode(errors="surrogateescape")))  # UTF-8 in any locale.
