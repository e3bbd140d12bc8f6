"""The ratios as a bar chart, on a logarithmic scale."""

import math
from collections.abc import Sequence
from html import escape

from timing import Row

_ORIGIN, _DOUBLING, _HEIGHT = 560, 46, 24  # pixels


def chart(rows: Sequence[Row]) -> str:
    bottom = _HEIGHT * len(rows) + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="900" viewBox="0 0 900 {bottom + 22}" '
        'font-family="sans-serif" font-size="12" fill="#1f2933">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_ORIGIN}" y="16" font-weight="bold">times as fast</text>',
    ]
    for power in range(7):
        x = _ORIGIN + power * _DOUBLING
        parts.append(f'<path stroke="#d9dde3" d="M{x} 24V{bottom}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 15}" text-anchor="middle">{2**power}x</text>')
    for n, row in enumerate(rows):
        y, length = 30 + _HEIGHT * n, round(_DOUBLING * math.log2(row.ratio), 1)
        label = escape(f"{row.work}, against {row.against}".replace("`", ""))
        parts.append(f'<text x="{_ORIGIN - 70}" y="{y + 12}" text-anchor="end">{label}</text>')
        colour = "#265c8e" if length >= 0 else "#b5482a"
        parts.append(f'<path fill="{colour}" d="M{_ORIGIN} {y}h{length}v16H{_ORIGIN}Z"/>')
        parts.append(f'<text x="{_ORIGIN + max(length, 0) + 6}" y="{y + 12}">{row.ratio:.1f}x</text>')
    return "\n".join([*parts, "</svg>\n"])
