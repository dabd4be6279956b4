"""The size of `report.html`, and the time that Chromium takes to show it, at 1,000 lessons and 52 weeks.

Run `python -m benchmarks.page_speed`. The history is simulated. Each lesson's text is replaced by 2,000 characters of
Python's own manual, because the simulator's repeated sentence would compress to almost nothing.
"""

import json
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

from lesson_pipeline.api import run
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Scenario, long_tail
from lesson_pipeline.simulation.workspace import write_workspace
from lesson_pipeline.weekly.report.charts import address_of
from lesson_pipeline.weekly.report.html import render_report
from lesson_pipeline_tests.browser import chromium

CHARACTERS, REPEATS = 2000, 5
UNTIL_PAINTED = """async view => {
    while (document.getElementById(view).hidden) await new Promise(done => setTimeout(done));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() / 1000;
}"""


def simulated_results(folder: Path) -> dict:
    """The results of a real run, with prose for the lessons' texts."""
    scenario = Scenario(long_tail(1000, 25, effect_share=0.1, seed=1), n_weeks=52, cost_spread=0.8)
    write_workspace(simulate(scenario), folder / "workspace")
    run(folder / "workspace", folder / "out")
    results = json.loads((folder / "out" / "results.json").read_text())
    prose = " ".join(" ".join(topics.values()).split())
    for index, lesson in enumerate(results["lessons"]):
        start = index * CHARACTERS % (len(prose) - CHARACTERS)
        lesson["body"] = prose[start : start + CHARACTERS]
    return results


def measure(results: dict, path: Path) -> None:
    """Write the page, and print its size and the median time to each view from a fresh tab."""
    print(f"{path.write_bytes(render_report(results).encode()) / 1e6:.1f} MB")
    addresses = {"week": "", "lessons": "#lessons", "lesson": address_of(results["lessons"][0]["lesson"])}
    with chromium() as browser:
        for view, address in addresses.items():
            wall, processor = [], []
            for _ in range(REPEATS):
                with browser.new_page() as page:
                    tools = page.context.new_cdp_session(page)
                    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
                    page.goto(path.as_uri() + address)
                    wall.append(page.evaluate(UNTIL_PAINTED, view))
                    metrics = tools.send("Performance.getMetrics")["metrics"]
                    processor += [metric["value"] for metric in metrics if metric["name"] == "TaskDuration"]
            print(f"{view}: {median(wall):.2f} s, of which the page's thread worked {median(processor):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure(simulated_results(Path(name)), Path(name, "report.html"))
