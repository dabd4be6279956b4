"""The text files that a run publishes."""

from lesson_pipeline.core.output import MARKDOWN, REPORT, RESULTS
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.report.document import SCHEMA_VERSION, Results, to_json
from lesson_pipeline.weekly.report.html import render_report
from lesson_pipeline.weekly.report.loo_results import loo_results
from lesson_pipeline.weekly.report.markdown import render_markdown
from lesson_pipeline.weekly.store.folder import LOO_RESULTS, PLAN


def published_texts(results: Results, settings: Settings) -> dict[str, str]:
    """Each file's text, by its name in the output folder."""
    return {
        RESULTS: to_json(results),
        LOO_RESULTS: to_json(loo_results(results, settings)),
        PLAN: to_json({"schema_version": SCHEMA_VERSION, "run_id": results["run"]["run_id"], **results["plan"]}),
        REPORT: render_report(results),
        MARKDOWN: render_markdown(results),
    }
