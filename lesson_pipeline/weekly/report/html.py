"""`report.html`: one file that opens offline."""

import base64
import gzip
import hashlib
import json
import re
from functools import cache, lru_cache
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from lesson_pipeline.core import wording
from lesson_pipeline.page import effect_words
from lesson_pipeline.weekly.report import (
    actions,
    changes,
    charts,
    effects,
    lesson_list,
    lesson_statistics,
    lesson_view,
    library,
    outlook,
    overview,
    reading,
    trend,
    trial,
    trust,
)
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.markdown import CODE

_MODULES = (
    *(actions, changes, charts, effect_words, effects, lesson_list, lesson_statistics, lesson_view, library),
    *(outlook, overview, reading, trend, trial, trust, wording),
)
_STYLES = ("page.css", "figures.css", "lessons.css")
_SCRIPTS = ("charts.js", "table.js", "views.js")
_REPEATED_TEXTS = 1024
_AFTER_SEPARATOR = re.compile(r"(?<=[/_.])(?=\w)")


def render_report(results: Results) -> str:
    """The page. Everything from the logs is escaped, and the page's policy lets only its own script run."""
    environment, context = _environment(), {"results": results}
    views = environment.get_template("lesson.html").make_module(context)
    by_lesson = {lesson["lesson"]: str(views.view(lesson)) for lesson in results["lessons"]}  # type: ignore[attr-defined]
    script = '"use strict";\n' + _joined(_SCRIPTS)
    return environment.get_template("report.html").render(
        context,
        style=Markup(_joined(_STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        views=_packed(by_lesson),
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"with_code": _with_code, "breakable": _breakable, "lines": _lines}
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in _MODULES}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join(files(__package__).joinpath("templates", name).read_text("utf-8") for name in names)


def _packed(views: dict[str, str]) -> str:
    """The lessons' views are most of the page, so they are compressed, and unpacked when the first is opened."""
    return base64.b64encode(gzip.compress(json.dumps(views).encode(), compresslevel=6, mtime=0)).decode()


@lru_cache(_REPEATED_TEXTS)
def _with_code(text: str) -> Markup:
    """Set the names and commands that a message puts between backticks as code."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(wording.escape_controls(text)))))


@lru_cache(_REPEATED_TEXTS)
def _breakable(name: str) -> Markup:
    """Let a long name wrap between its words."""
    return Markup("<wbr>").join(_AFTER_SEPARATOR.split(wording.escape_controls(name)))


def _lines(text: str) -> Markup:
    return escape("\n".join(map(wording.escape_controls, text.expandtabs(4).splitlines())))


def _as_text(value: object) -> object:
    return wording.escape_controls(value) if type(value) is str else value
