"""Internal. From a settings file to `Settings`, or to a message that says what to mend."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.settings_file import CONFIG_NAME, folder_of, read_settings_file
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.settings.declarations import Declaration, Settings


def load_settings(source: Path, config: Path | None) -> Settings:
    """Read `config`, else the settings file in the source's folder if there is one."""
    path = config or folder_of(source) / CONFIG_NAME
    try:
        return Settings.model_validate(read_settings_file(path, must_exist=config is not None))
    except DocumentError as error:
        raise UsageError(
            f"Cannot read the settings file {path}: {error}. Correct it, or pass another --config."
        ) from error
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors())
        raise UsageError(f"The settings file {path} is invalid:\n{problems}") from error


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if not name:
        return f"{problem['msg'].removeprefix('Value error, ')}."
    if problem["type"] != "extra_forbidden":
        return f"{name} = {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}."
    if name.startswith("metrics."):
        return f"{name} is not a setting. Choose from: {', '.join(Declaration.model_fields)}."
    sections = Settings().model_dump()
    names = [*sections, *(f"{section}.{key}" for section, keys in sections.items() for key in keys)]
    misplaced = [known for known in names if known.endswith(f".{problem['loc'][-1]}")]
    if near := misplaced or difflib.get_close_matches(name, names, n=1):
        return f"{name} is not a setting. Did you mean {' or '.join(near)}?"
    return f"{name} is not a setting. Choose from: {', '.join(sections.get(problem['loc'][0], sections))}."
