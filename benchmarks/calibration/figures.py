"""Tables of means over histories, as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

Figures = Mapping[str, float]
Map = Callable[..., Iterable[Figures]]
"""`map`, or a pool's."""


def with_error(values: Sequence[float], form: str) -> str:
    """A mean and its Monte Carlo standard error. Histories in which a figure is undefined are left out."""
    values = [value for value in values if value is not None]
    if len(values) < 2:
        return ""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{form.format(np.mean(values))} ± {form.replace('+', '').format(error).rstrip('%')}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown."""
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def print_figures(title: str, labels: Mapping[str, tuple[str, str]], columns: Mapping[str, Sequence[Figures]]) -> None:
    """A row for each figure's label and format, and a column for each set of histories."""
    rows = (
        [label, *(with_error([history.get(figure) for history in column], form) for column in columns.values())]
        for figure, (label, form) in labels.items()
    )
    print_table([title, *columns], (row for row in rows if any(row[1:])))
