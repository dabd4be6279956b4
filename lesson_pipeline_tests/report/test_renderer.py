"""The process that renders the page changes nothing but the time that takes, and is never left behind."""

import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from lesson_pipeline.report import html
from lesson_pipeline.report.renderer import Renderer
from lesson_pipeline_tests.analysis.stories import experiment


@pytest.fixture
def started():
    """A renderer, and its process."""
    before = set(psutil.Process().children())
    with closing(Renderer()) as renderer:
        renderer.start()
        (process,) = set(psutil.Process().children()) - before
        yield renderer, process
    assert not process.is_running()


def test_its_page_is_the_one_rendered_in_place(agent, started, monkeypatch):
    experiment(agent, kept=0.7, withheld=0.5, others=0.5)
    results = agent.run(published=True).results
    monkeypatch.setattr(html, "render_report", lambda _: "rendered in place")
    pages = started[0].begin(results)(), (agent.out / "report.html").read_text()
    assert pages[0] == pages[1]


def test_the_page_is_rendered_in_place_if_the_process_has_died(started, monkeypatch):
    monkeypatch.setattr(html, "render_report", lambda results: f"{len(results['notes'])} notes")
    renderer, process = started
    process.kill()
    assert renderer.begin({"notes": list(range(100_000))})() == "100000 notes"


def test_the_process_ends_when_the_run_is_killed():
    script = (
        "import psutil; from lesson_pipeline.report.renderer import Renderer\n"
        "renderer = Renderer(); renderer.start(); print(psutil.Process().children()[0].pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        process = psutil.Process(int(run.stdout.readline()))
        run.kill()
    _, alive = psutil.wait_procs([process], timeout=60)
    assert [each.status() for each in alive] in ([], [psutil.STATUS_ZOMBIE])
