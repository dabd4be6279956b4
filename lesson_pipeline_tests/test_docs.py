"""The docs say what the code does."""

import re

import duckdb
import pytest

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly.analysis.advice.diagnostics import CONFOUNDS
from lesson_pipeline.weekly.analysis.advice.verdicts import VERDICTS
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.linking.pairs import LEFT_OUT
from lesson_pipeline_tests.reference import DOCS, pages
from lesson_pipeline_tests.weekly.analysis.stories import experiment


def text(page):
    return (DOCS / page).read_text(encoding="utf-8")


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def test_the_generated_pages_are_current():
    assert [path.name for path, expected in pages().items() if text(path) != expected] == [], "run `make reference`"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("verdicts.md", [*VERDICTS, *CONFOUNDS]),
        ("methods.md", LEFT_OUT),
    ],
)
def test_every_name_is_explained(page, names):
    assert [name for name in names if f"`{name}`" not in text(page)] == []


def test_the_settings_that_the_checks_name_exist():
    named = re.findall(r"`([a-z]+)\.([a-z_]+)`", " ".join(check.description for check in CHECKS))
    assert named
    assert [(section, key) for section, key in named if not hasattr(getattr(Settings(), section), key)] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", text(page), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings: in lower case, without punctuation, and with a hyphen for each space."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    patterns = ("README.md", "CHANGELOG.md", "docs/*.md", "data/sample/README.md", "examples/*/README.md")
    for page in (page for pattern in patterns for page in DOCS.parent.glob(pattern)):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert broken == []


def test_the_examples_run(agent, monkeypatch):
    monkeypatch.chdir(agent.path)
    exec(examples("inputs.md", "python")[0], {})
    assert agent.link(source=agent.path / "sessions.jsonl", out=agent.out / "one-file").funnel["randomized"] == 2

    experiment(agent, kept=0.6, withheld=0.5, others=0.5)
    results = agent.run(published=True).results
    assert [key for key in results if f"`{key}`" not in text("results.md")] == []
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        assert database.sql(examples("tables.md", "sql")[0]).fetchall()[0][0] == "x"

    agent.settings(examples("settings.md", "toml")[0])
    assert load_settings(agent.path, None).holdout.min_withheld == 15
