"""A trial's `report.html`."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from lesson_pipeline.core.paths import hide_home
from lesson_pipeline.page.html import Templates
from lesson_pipeline.trial.report import decision, marked_files, parts, task_list
from lesson_pipeline.trial.report.about import Report


def page_of(report: Report, run: Mapping[str, object], *, shows_text: bool) -> str:
    """`run` is that of the results document. Without `shows_text`, no lesson's text is on the page."""
    context = {"report": report, "result": report.result, "run": run, "shows_text": shows_text}
    return _templates().page("report.html", ["trial.css"], [], **context)


@cache
def _templates() -> Templates:
    """Home folders are hidden wherever text enters the page, before its escapes could disguise one."""
    templates = Templates(__package__, (decision, parts, marked_files, task_list))
    environment = templates.environment
    environment.finalize = _hiding_homes(environment.finalize or str)
    environment.filters |= {
        name: _hiding_homes(environment.filters[name]) for name in ("with_code", "breakable", "lines")
    }
    return templates


def _hiding_homes(show: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: show(hide_home(value) if type(value) is str else value)
