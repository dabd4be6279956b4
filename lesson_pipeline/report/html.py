"""`report.html`: one file that opens offline."""

import base64
import hashlib
import re
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from lesson_pipeline import wording
from lesson_pipeline.report import charts, reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.terminal import title

_CODE = re.compile(r"`([\w :-]+)`")


def render_report(results: Document) -> str:
    """The page. Everything from the logs is escaped, and the page's policy lets only its own script run."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    style, script = (
        files(__package__).joinpath("templates", name).read_text("utf-8") for name in ("report.css", "report.js")
    )
    drawn = {
        "kpi_wide": charts.kpi_chart(results, charts.WIDE),
        "kpi_narrow": charts.kpi_chart(results, charts.NARROW),
        "scatter": charts.scatter_chart(results),
        "forest": charts.forest_chart(results),
    }
    return environment.get_template("report.html").render(
        results=results,
        title=title(results),
        reading=reading,
        wording=wording,
        charts={name: svg and Markup(svg) for name, svg in drawn.items()},
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _with_code(text: str) -> Markup:
    """Set the names and commands that a message puts between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(wording.inert(text)))))


def _as_text(value: object) -> object:
    return wording.inert(value) if type(value) is str else value
