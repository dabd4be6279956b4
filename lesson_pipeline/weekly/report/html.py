"""`report.html`: the week, the list of lessons, a view of each, and the health of the data."""

import base64
import gzip
import json
from functools import cache

from lesson_pipeline.page.html import Templates
from lesson_pipeline.weekly.report import (
    actions,
    changes,
    charts,
    decisions,
    lesson_view,
    lookups,
    next_steps,
    overview,
    trend,
    trust,
    unproven,
)
from lesson_pipeline.weekly.report.document import Results

_MODULES = (actions, changes, charts, decisions, lesson_view, lookups, next_steps, overview, trend, trust, unproven)


def render_report(results: Results) -> str:
    """The page."""
    views = _templates().environment.get_template("lesson.html").make_module({"results": results})
    by_lesson = {lesson["lesson"]: str(views.view(lesson)) for lesson in results["lessons"]}  # type: ignore[attr-defined]
    scripts = ("charts.js", "table.js", "views.js")
    return _templates().page("report.html", ["lessons.css"], scripts, results=results, views=_packed(by_lesson))


@cache
def _templates() -> Templates:
    return Templates(__package__, _MODULES)


def _packed(views: dict[str, str]) -> str:
    """The lessons' views are most of the page, so they are compressed, and unpacked when the first is opened."""
    return base64.b64encode(gzip.compress(json.dumps(views).encode(), compresslevel=6, mtime=0)).decode()
