import json
import re
from dataclasses import dataclass
from functools import cache
from html import unescape
from pathlib import Path

import pytest

from lesson_pipeline.trial.analysis.result import Result
from lesson_pipeline_tests.trial.report.samples import sample


def words(markup):
    """What a reader of the page, or of the Markdown, sees."""
    return " ".join(
        unescape(re.sub(r"</?(?:code|wbr)>|[`\\]", "", re.sub(r"<(?!/?code|wbr)[^<>]*>", " ", markup))).split()
    )


@dataclass(frozen=True)
class Files:
    out: Path
    result: Result

    @property
    def document(self):
        return json.loads((self.out / "results.json").read_bytes())

    @property
    def markdown(self):
        return words((self.out / "report.md").read_text(encoding="utf-8"))

    @property
    def html(self):
        return (self.out / "report.html").read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]

    @property
    def page(self):
        return words(self.html)

    @property
    def tiles(self):
        found = re.findall(r"<span>([^<]*)</span><b>([^<]*)</b><small>([^<]*)</small>", self.html)
        return {label: (figure, remark) for label, figure, remark in found}

    @property
    def badges(self):
        """By lesson, in the order of the page."""
        return {
            name: label for label, name in re.findall(r'"badge">([^<]*)</span> <span class="name">([^<]*)', self.html)
        }

    def lesson(self, name):
        return next(each for each in self.document["lessons"] if each["lesson"] == f"claude/{name}")


def files_of(found, out):
    return Files(out, found.publish(out))


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    return cache(lambda state: files_of(sample(state), tmp_path_factory.mktemp(state)))
