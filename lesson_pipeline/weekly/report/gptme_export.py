"""The copy of `loo-results.json` that gptme's tools read from the workspace."""

from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.report.document import Results, to_json
from lesson_pipeline.weekly.report.loo_results import loo_results

PLACE = "state/lesson-thompson/loo-results.json"


def export_to_gptme(results: Results, settings: Settings, workspace: Path) -> None:
    """Write the copy, once the results are published."""
    try:
        replace_file(workspace / PLACE, to_json(_with_short_keys(results, settings)).encode())
    except OSError as error:
        raise PipelineError(
            f"The results are published, but their copy {workspace / PLACE} cannot be written: {error.strerror}. "
            "Make that folder writable, or switch export.to_gptme off."
        ) from error


def _with_short_keys(results: Results, settings: Settings) -> dict[str, Any]:
    """One reader knows a lesson as `<parent folder>/<stem>`. A key that would fit two lessons is given to neither."""
    document = loo_results(results, settings)
    keys = {
        lesson["lesson"]: "/".join(PurePosixPath(lesson["file"] or lesson["lesson"]).parts[-2:]).removesuffix(".md")
        for lesson in results["lessons"]
    }
    uses = Counter(keys.values())
    entries = [
        entry | {"path": keys[entry["lesson"]]} for entry in document["results"] if uses[keys[entry["lesson"]]] == 1
    ]
    return {entry["path"]: entry["delta"] for entry in entries} | document | {"results": entries}
