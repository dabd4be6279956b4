"""Printing to the terminal. Text is never read as markup, and control characters are written out."""

from collections.abc import Iterable, Sequence
from typing import Literal

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lesson_pipeline.report.json_text import Document
from lesson_pipeline.wording import inert

_PIPED_WIDTH = 110


class Screen:
    """Standard output."""

    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPED_WIDTH

    def line(self, text: str = "", style: str = "") -> None:
        """A line that the terminal may wrap."""
        self._console.print(Text(inert(text), style), soft_wrap=True)

    def paragraph(self, text: str) -> None:
        """Indented, wrapped text."""
        self._print(Padding(Text(inert(text)), (0, 0, 0, 2), expand=False))

    def heading(self, text: str) -> None:
        """The start of a section."""
        self.line(text, "bold")

    def columns(self, rows: Iterable[Sequence[str]], header: Sequence[str] = (), *, brief: bool = False) -> None:
        """Aligned rows. If `brief`, each takes one line however narrow the screen."""
        cells = [[Text(inert(cell)) for cell in row] for row in rows]
        if not cells:
            return
        table = Table.grid(padding=(0, 2))
        overflow: Literal["ellipsis", "fold"] = "ellipsis" if brief else "fold"
        for index in range(len(cells[0])):
            table.add_column(
                overflow=overflow,
                no_wrap=index < len(cells[0]) - 1,
                max_width=None if index == len(cells[0]) - 1 else 48,
            )
        if header:
            table.add_row(*(Text(name, "dim") for name in header))
        for row in cells:
            row[-1].no_wrap = brief
            table.add_row(*row)
        self._print(Padding(table, (0, 0, 0, 2), expand=False))

    def _print(self, block: Padding) -> None:
        for segments in self._console.render_lines(block, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def title(results: Document) -> str:
    """Which week, and whether the data is real."""
    week = f"week of {results['week']}" if results["week"] else "no sessions yet"
    marks = {
        "provisional": results["week"] and not results["is_complete"],
        "SIMULATED DATA": results["run"]["simulated"],
    }
    return week + "".join(f" ({mark})" for mark, applies in marks.items() if applies)
