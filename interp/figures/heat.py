"""A heat map's traces. A cell is drawn at its column's and row's index; `meta` lists what those stand for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.figures.style import BLUE, GREY, RED, faded, percent

# Towards zero a colour turns transparent, so the page's own background shows, light or dark.
_RISING = [[0, faded(BLUE, 0.06)], [1, faded(BLUE, 1)]]
_SIGNED = [
    [0, faded(RED, 1)],
    [0.499, faded(RED, 0.04)],
    [0.5, faded(GREY, 0.07)],
    [0.501, faded(BLUE, 0.05)],
    [1, faded(BLUE, 1)],
]
MOST_NUMBERS = 16  # columns or rows; beyond that the cells are too small for text


def heat_map(
    frame: pd.DataFrame,
    axes: tuple[str, str, str],
    hover: Callable[[Any], str],
    *,
    top: float = 1.0,
    bottom: float = 0.0,
    signed: bool = False,
    numbers: Callable[[float], str] | None = None,
    scale: str = "",
) -> tuple[list[Any], list[Any], list[Any]]:
    """The traces, and the values of the columns and of the rows. `axes` names x, y and the colour."""
    x, y, z = axes
    columns, rows = (frame[name].drop_duplicates().tolist() for name in (x, y))
    across, down = ({value: index for index, value in enumerate(values)} for values in (columns, rows))
    values: list[list[float | None]] = [[None] * len(columns) for _ in rows]
    texts, written = [[""] * len(columns) for _ in rows], []
    for cell in frame.itertuples():
        i, j, value = across[getattr(cell, x)], down[getattr(cell, y)], getattr(cell, z)
        if not math.isnan(value):
            values[j][i], texts[j][i] = value, hover(cell)
            written.append((i, j, value))
    traces = [
        go.Heatmap(
            z=values,
            zmin=-top if signed else bottom,
            zmax=top,
            meta={"columns": columns, "rows": rows},
            colorscale=_SIGNED if signed else _RISING,
            showscale=bool(scale),
            colorbar={"title": {"text": scale, "side": "right"}, "thickness": 9, "outlinewidth": 0},
            hovertext=texts,
            hoverinfo="text",
            hoverongaps=False,
            xgap=2 if len(columns) < 50 else 0,
            ygap=2 if len(rows) < 50 else 0,
        )
    ]
    for strong in (False, True) if numbers and max(len(columns), len(rows)) <= MOST_NUMBERS else ():
        own = [cell for cell in written if (abs(cell[2] - bottom) > 0.7 * (top - bottom)) == strong]
        traces.append(
            go.Scatter(
                x=[cell[0] for cell in own],
                y=[cell[1] for cell in own],
                text=[numbers(cell[2]) for cell in own if numbers],
                textfont={"color": "white" if strong else None, "size": 13 if len(columns) < 9 else 10},
                mode="text",
                hoverinfo="skip",
                showlegend=False,
            )
        )
    return traces, columns, rows


def axis(names: Sequence[str], title: str = "", *, downward: bool = False, **more: Any) -> dict[str, Any]:
    ends, every = [-0.5, len(names) - 0.5], 1 + len(names) // 48
    ticks = {"tickvals": list(range(len(names)))[::every], "ticktext": list(names)[::every]}
    return ticks | {"title": title, "range": ends[::-1] if downward else ends, "showgrid": False} | more


def interval(cell: Any) -> str:
    return f"<b>{percent(cell.accuracy)}</b> ({percent(cell.low)} to {percent(cell.high)}), n = {cell.n}"
