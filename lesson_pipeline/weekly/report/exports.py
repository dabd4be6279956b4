"""The text files that a run publishes. `loo-results.json` has one shape that serves both of its readers in gptme."""

from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any

from lesson_pipeline.catalog.ids import SKILL_PREFIX
from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.output import MARKDOWN, REPORT, RESULTS
from lesson_pipeline.page.json_text import SCHEMA_VERSION, to_json
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.html import render_report
from lesson_pipeline.weekly.report.lookups import association_of, causal_of, is_misread
from lesson_pipeline.weekly.report.summary import render_markdown
from lesson_pipeline.weekly.store.folder import LOO_RESULTS, PLAN

_RESERVED = ("meta", "results")
_GPTME_COPY = "state/lesson-thompson/loo-results.json"


def published_texts(results: Results, settings: Settings) -> dict[str, str]:
    """Each file's text, by its name in the output folder."""
    return {
        RESULTS: to_json(results),
        LOO_RESULTS: to_json(loo_results(results, settings)),
        PLAN: to_json({"schema_version": SCHEMA_VERSION, "run_id": results["run"]["run_id"], **results["plan"]}),
        REPORT: render_report(results),
        MARKDOWN: render_markdown(results),
    }


def loo_results(results: Results, settings: Settings) -> dict[str, Any]:
    """The readers rank by `delta`, so the whole file has one basis. Each lesson is on the metric it is judged on.

    Only its current text's evidence counts, and a higher `delta` is better whichever way the metric runs.
    """
    entries = [_entry(lesson) for lesson in results["lessons"] if not is_misread(results, lesson["metric"])]
    basis = settings.export.loo_basis
    has_effects = any(entry["shrunk_delta"] is not None for entry in entries)
    is_causal = basis == "causal" or (basis == "auto" and has_effects)
    column = "shrunk_delta" if is_causal else "controlled_delta"
    scored = [
        {"path": entry["path"], "delta": entry[column] * settings.metric(entry["metric"]).direction} | entry
        for entry in entries
        if entry[column] is not None and (is_causal or not entry["confounds"])
    ]
    scored.sort(key=lambda entry: (-entry["delta"], entry["path"]))
    meta = {
        "schema_version": SCHEMA_VERSION,
        "basis": "causal" if is_causal else "observational",
        "delta": column,
        "week": results["week"],
        "is_healthy": results["is_healthy"],
        "failed_checks": [check["name"] for check in results["checks"] if not check["passed"]],
        "run_id": results["run"]["run_id"],
        "started_at": results["run"]["started_at"],
        "simulated": results["run"]["simulated"],
    }
    pairs = {entry["path"]: entry["delta"] for entry in scored if entry["path"] not in _RESERVED}
    return {"meta": meta, "results": scored} | pairs


def _entry(lesson: Lesson) -> dict[str, Any]:
    name = lesson["lesson"]
    is_skill = (
        name.startswith(SKILL_PREFIX) and name.count("/") == 1 and (lesson["file"] or "SKILL.md").endswith("SKILL.md")
    )
    observational, causal = dict(association_of(lesson) or {}), dict(causal_of(lesson) or {})
    return {
        "path": f"{name.removeprefix(SKILL_PREFIX)}/SKILL" if is_skill else name,
        **{key: lesson.get(key) for key in ("lesson", "metric", "verdict", "confounds")},
        "observational_delta": observational.get("delta"),
        "causal_delta": causal.get("delta"),
        "controlled_delta": observational.get("version_delta"),
        **{key: observational.get(key) for key in ("n_with", "n_without")},
        **{
            key: causal.get(key)
            for key in ("shrunk_delta", "shrunk_sd", "q_value", "is_decisive", "n_kept", "n_withheld")
        },
    }


def export_to_gptme(results: Results, settings: Settings, workspace: Path) -> None:
    """Once the results are published, copy `loo-results.json` to where gptme's tools read it."""
    try:
        replace_file(workspace / _GPTME_COPY, to_json(_with_short_keys(results, settings)).encode())
    except OSError as error:
        raise PipelineError(
            f"The results are published, but their copy {workspace / _GPTME_COPY} cannot be written: {error.strerror}. "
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
