"""A circuit as a diagram of tokens by layers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import pandas as pd
import plotly.graph_objects as go

from interp.base.errors import InputError
from interp.figures.parts import PART
from interp.figures.style import BLUE, GREY, RED, faded, figure, label, token_label
from interp.specs.parts import LOGITS, spoken

Places: TypeAlias = dict[tuple[str, str], tuple[float, float]]  # by a part's name and its token

_OFFSETS = {"head": -0.27, "attention": -0.27, "mlp": 0.2, "embedding": 0.0}  # from the middle of a layer
_NARROWEST = 1.8  # of a column, in parts side by side
_BEND = 0.13  # of an edge, for each layer that it passes


def circuit_diagram(frame: pd.DataFrame, top: float | None = None) -> go.Figure:
    """The result of `circuit`. Diagrams with the same `top` draw an effect at the same size."""
    if not {"tokens", "layers"} <= frame.attrs.keys():
        raise InputError("circuit_diagram draws the result of circuit, with its attrs. This table has none.")
    is_edge, layers = frame["component"] == "edge", frame.attrs["layers"]
    nodes, edges = frame[~is_edge], frame[is_edge]
    inputs, parts = (nodes[(nodes["component"] == "embedding") == wanted] for wanted in (True, False))
    top = top or parts["effect"].abs().max()
    last = frame.attrs["tokens"][-1]["name"]
    columns = [one for one in frame.attrs["tokens"] if one["name"] in {*nodes["token"], last}]
    places, borders = _places(nodes, [one["name"] for one in columns])
    middles = [(left + right) / 2 for left, right in pairwise(borders)]
    places[LOGITS, last] = middles[-1], layers + 0.85
    ends = [*zip(inputs["name"], inputs["token"], strict=True), (LOGITS, last)]
    traces = [
        *_key(top),
        *_edges(edges, places, top),
        go.Scatter(
            **_at(places, ends),
            mode="markers",
            marker={"symbol": "square", "size": 10, "color": GREY},
            hovertext=[*map(_hover, inputs.itertuples()), LOGITS],
            hoverinfo="text",
            showlegend=False,
        ),
        _parts(parts, places, top),
    ]
    names = [f"{token_label(one['example'])}<br>{label(one['name'])}" for one in columns]
    x = {"tickvals": middles, "ticktext": names, "range": [borders[0], borders[-1]]}
    y = {"title": "layer", "showgrid": False, "range": [-0.3, layers + 1.1]}
    y |= {"tickvals": [*range(layers + 1), layers + 0.85], "ticktext": [*map(str, range(layers + 1)), LOGITS]}
    legend = {
        "orientation": "h",
        "x": 0,
        "y": 1,
        "yanchor": "bottom",
        "itemclick": False,
        "itemdoubleclick": False,
    }
    return figure(traces, x, y, showlegend=True, legend=legend, shapes=_grid(layers, borders))


def point_name(name: str, token: str) -> str:
    """What a click on a part reports."""
    return f"{name} at {token}"


def _places(nodes: pd.DataFrame, tokens: list[str]) -> tuple[Places, list[float]]:
    """With the columns' borders. A column is as wide as its fullest row."""
    places: Places = {}
    borders = [0.0]
    for token in tokens:
        rows = defaultdict[float, list[str]](list)
        for node in nodes[nodes["token"] == token].to_dict("records"):
            rows[node["layer"] + _OFFSETS[node["component"]]].append(node["name"])
        width = max([_NARROWEST, *map(len, rows.values())])
        for y, names in rows.items():
            for index, name in enumerate(sorted(names, key=lambda name: (len(name), name))):
                places[name, token] = borders[-1] + width * (index + 0.5) / len(names), y
        borders.append(borders[-1] + width)
    return places, borders


def _at(places: Places, keys: list[tuple[str, str]]) -> dict[str, list[float]]:
    return {"x": [places[key][0] for key in keys], "y": [places[key][1] for key in keys]}


def _size(effect: float, top: float) -> float:
    return 5 + 11 * math.sqrt(min(abs(effect) / top, 1))


def _key(top: float) -> Iterator[go.Scatter]:
    """Traces without points, for the legend. Plotly draws no marker there larger than 16 pixels."""
    nowhere = {"x": [None], "y": [None], "hoverinfo": "skip"}
    marks: list[tuple[str, str, float, str]] = [
        ("head", "circle", 9, GREY),
        ("MLP", "diamond", 9, GREY),
        ("embedding, logits", "square", 9, GREY),
    ]
    marks += [(f"{effect:.2g} logits", "circle", _size(effect, top), BLUE) for effect in (top / 10, top)]
    for name, symbol, size, colour in marks:
        yield go.Scatter(
            **nowhere, name=name, mode="markers", marker={"symbol": symbol, "size": size, "color": colour}
        )
    for name, colour in (("for the answer", BLUE), ("against it", RED)):
        yield go.Scatter(**nowhere, name=name, mode="lines+markers", line={"color": colour, "width": 2})


def _parts(parts: pd.DataFrame, places: Places, top: float) -> go.Scatter:
    keys = list(zip(parts["name"], parts["token"], strict=True))
    return go.Scatter(
        **_at(places, keys),
        meta=PART,
        customdata=[point_name(*key) for key in keys],
        mode="markers+text",
        text=parts["name"].tolist(),
        textposition="middle right",
        textfont={"size": 11},
        cliponaxis=False,
        marker={
            "size": [_size(effect, top) for effect in parts["effect"]],
            "symbol": ["diamond" if kind == "mlp" else "circle" for kind in parts["component"]],
            "color": [BLUE if effect > 0 else RED for effect in parts["effect"]],
            "opacity": 1,
            "line": {"width": 0},
        },
        hovertext=list(map(_hover, parts.itertuples())),
        hoverinfo="text",
        showlegend=False,
    )


def _edges(edges: pd.DataFrame, places: Places, top: float) -> Iterator[go.Scatter]:
    """Within a column they bend, or they would run through the parts in between."""
    for edge in edges.to_dict("records"):
        (x0, y0), (x1, y1) = (
            places[edge["sender"], edge["sender_token"]],
            places[edge["receiver"], edge["token"]],
        )
        bend = _BEND * min(y1 - y0 - 0.5, 6) * (edge["sender_token"] == edge["token"])
        share = min(abs(edge["effect"]) / top, 1)
        colour = faded(BLUE if edge["effect"] > 0 else RED, round(0.16 + 0.4 * share**0.5, 1))
        yield go.Scatter(
            x=[x0, (x0 + x1) / 2 - bend, x1],
            y=[y0, (y0 + y1) / 2, y1],
            mode="lines",
            line={"shape": "spline", "smoothing": 1.3, "width": 0.6 + 9 * share, "color": colour},
            hovertext=f"{label(edge['name'])}<br><b>{edge['effect']:.2f} logits</b>",
            hoverinfo=["skip", "text", "skip"],
            showlegend=False,
        )


def _grid(layers: int, borders: list[float]) -> list[dict[str, Any]]:
    shade = {"layer": "below", "fillcolor": faded(GREY, 0.08), "line": {"width": 0}, "type": "rect"}
    rule = {"layer": "below", "line": {"width": 1, "color": faded(GREY, 0.25)}, "type": "line"}
    return [
        *(
            shade | {"x0": 0, "x1": borders[-1], "y0": k - 0.5, "y1": k + 0.5}
            for k in range(1, layers + 1, 2)
        ),
        *(rule | {"x0": x, "x1": x, "y0": -0.3, "y1": layers + 0.5} for x in borders[1:-1]),
    ]


def _hover(node: Any) -> str:
    return f"{spoken(node.name)}, {label(node.token)}<br><b>{node.effect:.2f} logits</b>"
