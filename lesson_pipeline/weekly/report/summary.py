"""The summary that ends a run, in the terminal. No sentence is ever cut off."""

from pathlib import Path

from lesson_pipeline.core.output import DATABASE, REPORT, RESULTS
from lesson_pipeline.core.wording import counted
from lesson_pipeline.weekly.report import digest, reading
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.terminal import Screen


def print_summary(results: Results, out: Path) -> None:
    """The report in short, and where the data went."""
    screen = Screen()
    screen.heading(f"Lessons: {reading.title(results)}")
    screen.paragraph(results["headline"], "bold")
    for part in digest.parts(results):
        if part.heading:
            screen.section(part.heading)
        for block in filter(None, part.blocks):
            _print_block(screen, block)
    _print_funnel(screen, results)
    screen.line()
    screen.line(f"Open {out / REPORT} for the rest. Beside it are {DATABASE} and {RESULTS}.")


def _print_block(screen: Screen, block: digest.Block) -> None:
    if isinstance(block, str):
        screen.paragraph(block)
    elif isinstance(block, digest.Code):
        for line in block.text.splitlines():
            screen.line(f"    {line}")
    else:
        for item in block:
            if item.name:
                screen.paragraph(item.name, "bold")
            screen.paragraph(item.text, indent=4 if item.name else 2)
            for figures in item.figures:
                screen.paragraph(figures, "dim", indent=4)


def _print_funnel(screen: Screen, results: Results) -> None:
    n = {row["step"]: row["count"] for row in results["funnel"]}

    def parts(*steps: str) -> str:
        return ", ".join(f"{n[step]:,} {step.replace('_', ' ')}" for step in steps if n[step]) or "none"

    def below(parent: str) -> list[str]:
        return [row["step"] for row in results["funnel"] if row["parent"] == parent][::-1]

    ingested = results["run"]["ingested"]
    screen.section(f"Data: {counted(ingested['lines_read'], 'line')} read in this run" if ingested else "Data")
    left_out = parts("no_reward", "never_answered", "stray_time", "not_instrumented")
    screen.columns(
        [
            (counted(n["lines_read"], "line"), parts(*below("lines_read"))),
            (counted(n["sessions"], reading.unit(results)), f"{n['graded']:,} graded; left out: {left_out}"),
            (counted(n["pairs"], "coin flip"), parts(*below("pairs"))),
        ]
    )
