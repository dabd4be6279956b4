"""A report as one HTML file that opens offline. Users' text is escaped, and only the page's own script may run."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType

import jinja2
from markupsafe import Markup, escape

from lesson_pipeline.core import wording
from lesson_pipeline.page import effect_words, effects
from lesson_pipeline.page.markdown import CODE

_STYLES, _SCRIPTS = ("page.css", "figures.css"), ("page.js",)
_REPEATED_TEXTS = 1024
_AFTER_SEPARATOR = re.compile(r"(?<=[/_.])(?=\w)")


class Templates:
    """The files in a package's `templates` folder, with the shared ones. They can call `modules`, by their names."""

    def __init__(self, package: str, modules: Sequence[ModuleType] = ()) -> None:
        self._loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(__package__)])
        self.environment = jinja2.Environment(
            loader=self._loader,
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_as_text,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.environment.filters |= {"with_code": _with_code, "breakable": _breakable, "lines": _lines}
        self.environment.globals |= {
            module.__name__.rpartition(".")[2]: module for module in (wording, effect_words, effects, *modules)
        }
        self.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

    def page(self, name: str, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: object) -> str:
        """Render a template that extends `frame.html`, with these files after the shared styles and script."""
        script = '"use strict";\n' + self._joined([*_SCRIPTS, *scripts])
        return self.environment.get_template(name).render(
            context,
            style=Markup(self._joined([*_STYLES, *styles])),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _joined(self, names: Sequence[str]) -> str:
        return "\n".join(self._loader.get_source(self.environment, name)[0] for name in names)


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
