"""The effects of heads, MLPs and neurons: a map of all, and bars for the strongest."""

from itertools import product
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.base.errors import InputError
from interp.figures.heat import axis, heat_map
from interp.figures.style import BLUE, GREY, ORANGE, RED, faded, figure
from interp.specs.parts import part_site, spoken

PART = "part"  # the `meta` of the traces whose points are parts
_WHOLE = {"attention": "attention", "mlp": "MLP"}


def part_map(frame: pd.DataFrame) -> go.Figure:
    """The result of `direct_attribution`, `attribution_patch` or `path_patch`: layer × head, and the MLPs."""
    parts = _parts(frame).query("component != 'neuron'")
    parts = parts.assign(column=parts["name"].map(column_of))
    order = sorted(set(parts["column"]), key=lambda column: (not column.isdecimal(), len(column), column))
    grid = pd.DataFrame(product(order, parts["layer"].unique()), columns=["column", "layer"])
    traces, columns, layers = heat_map(
        grid.merge(parts, how="left"),
        ("column", "layer", "effect"),
        _hover,
        top=parts["effect"].abs().max() or 1.0,
        signed=True,
        numbers="{:z.2f}".format if len(order) < 9 else None,
        scale="estimated " * ("exact" in frame) + _unit(frame),
    )
    rows = [f"{layer} ({layer - 1}.x)" for layer in layers]
    return figure(traces, axis(columns, "head"), axis(rows, "layer (its heads’ names)"))


def column_of(name: str) -> str:
    """Of a head or an MLP, in the map."""
    site = part_site(name)
    return _WHOLE[site.component] if site.head is None else str(site.head)


def part_bars(frame: pd.DataFrame, most: int = 5) -> go.Figure:
    """The same results: the `most` strongest parts of each component, with any exact patches beside them."""
    strongest = _parts(frame).sort_values("effect", key=abs, ascending=False, kind="stable")
    shown = strongest.groupby("component").head(most)
    places, names, estimated = list(range(len(shown))), shown["name"].tolist(), "exact" in frame
    traces = [
        go.Bar(
            x=shown["effect"].tolist(),
            y=places,
            orientation="h",
            name="estimate",
            meta=PART,
            customdata=names,
            marker_color=[faded(BLUE if effect > 0 else RED, 0.75) for effect in shown["effect"]],
            error_x={"array": (shown["high"] - shown["effect"]).tolist(), "color": GREY, "width": 0},
            hovertext=list(map(_hover, shown.itertuples())),
            hoverinfo="text",
        )
    ]
    if estimated:
        marker = {"color": ORANGE, "symbol": "diamond", "size": 9}
        exact = {"name": "exact patch", "hovertemplate": "exact patch: %{x:.3f}<extra></extra>"}
        traces.append(go.Scatter(x=shown["exact"].tolist(), y=places, mode="markers", marker=marker, **exact))
    x = {"title": _unit(frame), "showgrid": True, "gridcolor": faded(GREY, 0.2)}
    return figure(traces, x, axis(names, downward=True), showlegend=estimated)


def _parts(frame: pd.DataFrame) -> pd.DataFrame:
    parts = frame[frame["component"].isin(["head", "neuron", *_WHOLE])]
    if parts.empty or parts["name"].duplicated().any():
        raise InputError("This figure needs one row for each head and MLP.")
    return parts.astype({"layer": int})


def _unit(frame: pd.DataFrame) -> str:
    return "logits" if "logit_difference" in frame.attrs else "share of the gap"


def _hover(part: Any) -> str:
    interval = f" ({part.low:.3f} to {part.high:.3f})" if pd.notna(part.low) else ""
    return f"{spoken(part.name)}<br><b>{part.effect:.3f}</b>{interval}, n = {part.n:.0f}"
