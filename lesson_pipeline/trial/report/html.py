"""A trial's `report.html`."""

from collections.abc import Mapping

from lesson_pipeline.core.paths import hide_home
from lesson_pipeline.page.html import Templates
from lesson_pipeline.trial.report import decision, marked_files, parts, task_list
from lesson_pipeline.trial.report.about import Report


def page_of(report: Report, run: Mapping[str, object], *, shows_text: bool) -> str:
    """`run` is that of the results document. Without `shows_text`, no lesson's text is on the page."""
    templates = Templates(__package__, (decision, parts, marked_files, task_list))
    context = {"report": report, "result": report.result, "run": run, "shows_text": shows_text}
    return hide_home(templates.page("report.html", ["trial.css"], [], **context))
