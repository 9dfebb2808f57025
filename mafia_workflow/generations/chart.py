"""The generations as an SVG chart, with a row for each player."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_LEFT, _PLOT_WIDTH, _TOP, _ROW_HEIGHT = 170, 440, 56, 40
_WON, _WORST, _SCRIPT = "#2563a8", "#c2410c", "#333"


def chart(rows: Sequence[Mapping[str, Any]]) -> str:
    bottom = _TOP + len(rows) * _ROW_HEIGHT
    size = f'width="{_x(1) + 50:.0f}" height="{bottom + 28}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#333">',
        f'<rect {size} fill="white"/>',
        '<text x="12" y="20" font-size="13">What each new player won against the last, and its worst case</text>',
        f'<text x="12" y="42" fill="{_WON}">■ Held-out wins, with a 95% interval</text>',
        f'<text x="260" y="42" fill="{_SCRIPT}">◇ The best script in its place</text>',
        f'<text x="465" y="42" fill="{_WORST}">■ Its worst case</text>',
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{_x(share)},{_TOP} V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{_x(share)}" y="{bottom + 16}" text-anchor="middle">{share:.0%}</text>')
    for place, row in enumerate(rows):
        parts += _row(row, _TOP + place * _ROW_HEIGHT + 5)
    return "\n".join([*parts, "</svg>\n"])


def _row(row: Mapping[str, Any], top: int) -> Iterator[str]:
    against = f" against {row['against']}" if "against" in row else ""
    yield f'<text x="{_LEFT - 10}" y="{top + 19}" text-anchor="end">{row["label"]}{against}</text>'
    if row.get("win_rate") is not None:
        yield _bar(row["win_rate"], top, _WON)
        yield f'<path d="M{_x(row["low"])},{top + 7} H{_x(row["high"])}" stroke="#111"/>'
    if scripts := [rate for rate in row.get("controls", {}).values() if rate is not None]:
        yield f'<path d="M{_x(max(scripts))},{top + 1} l6,6 -6,6 -6,-6z" fill="white" stroke="{_SCRIPT}"/>'
    if row["worst"] and row["worst"]["after"] is not None:
        yield _bar(row["worst"]["after"], top + 15, _WORST)


def _bar(rate: float, top: int, colour: str) -> str:
    bar = f'<rect x="{_LEFT}" y="{top}" width="{rate * _PLOT_WIDTH:.1f}" height="14" fill="{colour}" opacity="0.8"/>'
    return f'{bar}<text x="{_x(1) + 44}" y="{top + 11}" text-anchor="end" fill="{colour}">{rate:.0%}</text>'


def _x(share: float) -> float:
    return round(_LEFT + share * _PLOT_WIDTH, 1)
