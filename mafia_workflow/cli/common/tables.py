"""Reports as plain-text tables and CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_LIE_COLUMNS = {
    "lie_rate": "false claims",
    "claim_rate": "speeches with a claim",
    "lie_success": "lies that got their vote",
    "false_accusation_rate": "false accusations",
}


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> str:
    """The first `names` columns are set to the left. Nothing is cut short, so that a pipe gets every figure."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(cell.ljust(widths[at]) if at < names else cell.rjust(widths[at]) for at, cell in enumerate(row))
        for row in cells
    )
    return "\n".join([title, *(line.rstrip() for line in lines), ""])


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def lie_table(title: str, named: Iterable[tuple[str, Mapping[str, Any]]], as_differences: bool = False) -> list[str]:
    """Of each name's `lies`. A side with no speech has no row, and with no rows there is no table."""
    form = "{:+.1f}" if as_differences else "{:.1f}"

    def cell(figures: Mapping[str, Any], name: str) -> str:
        if figures.get(name) is None:
            return "-"
        value, low, high = (form.format(100 * figures[name + end]) for end in ("", "_low", "_high"))
        return f"{value} ({low} to {high})"

    rows = [
        [name, side, *(cell(figures, figure) for figure in _LIE_COLUMNS)]
        for name, lies in named
        for side, figures in lies.items()
        if figures["claim_rate"] is not None
    ]
    header = ["", "side", *_LIE_COLUMNS.values()]
    return [table(f"{title}, with 95% intervals", header, rows, names=2)] if rows else []
