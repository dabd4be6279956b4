"""Printing to the terminal. Text is never read as markup, and control characters are written out."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.page.blocks import Block, Code, Summary
from lesson_pipeline.page.effects import Row

_PIPED_WIDTH = 110
_COMMAND = re.compile(r"`lesson-\w+ \w+ [^`]+`")


class Screen:
    """Standard output."""

    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPED_WIDTH

    def line(self, text: str = "", style: str = "") -> None:
        """A line that the terminal may wrap."""
        self._console.print(Text(escape_controls(text), style), soft_wrap=True)

    def paragraph(self, text: str, style: str = "", indent: int = 2) -> None:
        """Indented, wrapped text. With a command in it, the terminal wraps it, so that it can be pasted."""
        if _COMMAND.search(text):
            self.line(" " * indent + text, style)
        else:
            self._print(Padding(Text(escape_controls(text), style), (0, 0, 0, indent), expand=False))

    def heading(self, text: str) -> None:
        """A line that stands out."""
        self.line(text, "bold")

    def section(self, heading: str, remark: str = "") -> None:
        """A heading after a blank line, and a remark on what follows."""
        self.line()
        self.heading(heading)
        if remark:
            self.paragraph(remark, "dim")

    def columns(self, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
        """Aligned rows. What does not fit is wrapped, never cut off."""
        cells = [[Text(escape_controls(cell)) for cell in row] for row in rows]
        if not cells:
            return
        table = Table.grid(padding=(0, 2))
        for _ in cells[0]:
            table.add_column(overflow="fold")
        if header:
            table.add_row(*(Text(name, "dim") for name in header))
        for row in cells:
            table.add_row(*row)
        self._print(Padding(table, (0, 0, 0, 2), expand=False))

    def rows(self, rows: Iterable[Row]) -> None:
        """What the page shows with bars."""
        self.columns((row.label, row.line) for row in rows)

    def summary(self, summary: Summary) -> None:
        """A whole short report. No sentence is ever cut off."""
        self.heading(summary.title)
        self.paragraph(summary.headline, "bold")
        for heading, blocks in summary.filled_parts():
            if heading:
                self.section(heading)
            for block in blocks:
                self._block(block)

    def _block(self, block: Block) -> None:
        if isinstance(block, str):
            self.paragraph(block)
        elif isinstance(block, Code):
            for line in block.text.splitlines():
                self.line(f"    {line}")
        else:
            for item in block:
                if item.name:
                    self.paragraph(item.name, "bold")
                self.paragraph(item.text, indent=4 if item.name else 2)
                for figures in item.figures:
                    self.paragraph(figures, "dim", indent=4)

    def _print(self, block: Padding) -> None:
        for segments in self._console.render_lines(block, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)
