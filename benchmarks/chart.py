"""The README's bar chart, as an SVG that reads on a light page and on a dark one."""

from collections.abc import Mapping
from pathlib import Path

_LEFT, _BAR, _STEP, _TOP = 150, 380, 32, 40


def draw(path: Path, rates: Mapping[str, float]) -> None:
    ranked = sorted(rates.items(), key=lambda item: -item[1])
    shapes = ['<text x="0" y="20" font-weight="bold">Rows a second, from a 40-column CSV to TFRecords</text>']
    for number, (name, rate) in enumerate(ranked):
        y, width = _TOP + number * _STEP, max(round(_BAR * rate / ranked[0][1]), 1)
        colour = "#2f81f7" if name == "Shardwright" else "#8c959f"
        shapes += [
            f'<text x="{_LEFT - 10}" y="{y + 16}" text-anchor="end">{name.replace("`", "")}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{width}" height="22" rx="2" fill="{colour}"/>',
            f'<text x="{_LEFT + width + 8}" y="{y + 16}">{round(rate, -3):,.0f}</text>',
        ]
    size = f'width="{_LEFT + _BAR + 90}" height="{_TOP + len(ranked) * _STEP}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14" fill="#768390">'
    path.write_text("\n".join([opening, *shapes, "</svg>\n"]))
