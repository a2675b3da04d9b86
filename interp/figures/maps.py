"""Heat maps. A cell is drawn at its column's and its row's index, and `meta` lists what those stand for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.errors import InputError, require_choice
from interp.figures.style import (
    BLUE,
    GREY,
    RED,
    faded,
    figure,
    label,
    model_label,
    percent,
    token_label,
    with_model,
)

METRICS = {"accuracy": "accuracy", "pool_top1": "pool top-1", "margin": "margin", "nll": "first-token NLL"}

# Towards zero a colour turns transparent, so the page's own background shows, light or dark.
_RISING = [[0, faded(BLUE, 0.06)], [1, faded(BLUE, 1)]]
_SIGNED = [
    [0, faded(RED, 1)],
    [0.499, faded(RED, 0.04)],
    [0.5, faded(GREY, 0.07)],
    [0.501, faded(BLUE, 0.05)],
    [1, faded(BLUE, 1)],
]
_MOST_NUMBERS = 16  # columns or rows; beyond that the cells are too small for text


def _heat_map(
    frame: pd.DataFrame,
    axes: tuple[str, str, str],
    hover: Callable[[Any], str],
    *,
    top: float = 1.0,
    signed: bool = False,
    numbers: Callable[[float], str] | None = None,
    scale: str = "",
) -> tuple[list[Any], list[Any], list[Any]]:
    """The traces, and the values of the columns and of the rows. `axes` names x, y and the colour."""
    x, y, z = axes
    columns, rows = (frame[axis].drop_duplicates().tolist() for axis in (x, y))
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
            zmin=-top if signed else 0,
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
    for strong in (False, True) if numbers and max(len(columns), len(rows)) <= _MOST_NUMBERS else ():
        own = [cell for cell in written if (abs(cell[2]) > 0.7 * top) == strong]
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


def _axis(names: Sequence[str], title: str = "", *, downward: bool = False, **more: Any) -> dict[str, Any]:
    ends, every = [-0.5, len(names) - 0.5], 1 + len(names) // 48
    ticks = {"tickvals": list(range(len(names)))[::every], "ticktext": list(names)[::every]}
    return ticks | {"title": title, "range": ends[::-1] if downward else ends, "showgrid": False} | more


def _layer_names(frame: pd.DataFrame, layers: Sequence[int]) -> list[str]:
    trivial = set(frame.loc[frame["trivial"], "layer"]) if "trivial" in frame else set()
    return [f"<i>trivial</i>  {layer}" if layer in trivial else str(layer) for layer in layers]


def _interval(cell: Any) -> str:
    return f"<b>{percent(cell.accuracy)}</b> ({percent(cell.low)} to {percent(cell.high)}), n = {cell.n}"


def by_form(frame: pd.DataFrame, metric: str = "accuracy") -> go.Figure:
    """The result of `evaluate`, or of several joined in one frame with a column `model`."""
    require_choice("metric", metric, METRICS)
    share = metric in ("accuracy", "pool_top1")
    traces, models, forms = _heat_map(
        with_model(frame),
        ("model", "form", metric),
        lambda cell: f"{label(cell.model)}, {label(cell.form)}<br>accuracy {_interval(cell)}",
        top=1.0 if share else frame[metric].abs().fillna(0).max() or 1.0,
        signed=metric == "margin",
        numbers=percent if share else "{:.2f}".format,
    )
    names = [
        "/<br>".join(label(part, most=24) for part in model_label(model).split("/")[-2:]) for model in models
    ]
    return figure(
        traces, _axis(names, side="top"), _axis([label(form, most=34) for form in forms], downward=True)
    )


def patch_map(frame: pd.DataFrame) -> go.Figure:
    """The result of `patch_pairs`: layer × token, or block × head."""
    by_head = "head" in frame

    def hover(cell: Any) -> str:
        where = f"head {cell.name}, in" if by_head else f"{token_label(cell.token)} (token {cell.position}),"
        return (
            f"{where} layer {cell.layer}<br><b>effect {cell.effect:.2f}</b>, n = {cell.n}<br>"
            f"patched {cell.value:.2f}, clean {cell.clean:.2f}, corrupt {cell.corrupt:.2f}"
        )

    traces, columns, layers = _heat_map(
        frame,
        ("head" if by_head else "position", "layer", "effect"),
        hover,
        top=max(frame["effect"].abs().fillna(0).max(), 0.05),
        signed=True,
        scale="effect",
    )
    if by_head:
        blocks = [name.partition(".")[0] for name in frame.drop_duplicates("layer")["name"]]
        return figure(
            traces, _axis(list(map(str, columns)), "head"), _axis(blocks, "block, from 0 (layer − 1)")
        )
    tokens = [token_label(token) for token in frame.drop_duplicates("position")["token"]]
    return figure(traces, _axis(tokens), _axis(_layer_names(frame, layers), "layer"))


def steering_map(frame: pd.DataFrame, direction: str = "contrast") -> go.Figure:
    """The result of `steer`: accuracy by layer and strength, for the `contrast` or its `random` control."""
    require_choice("direction", direction, ("contrast", "random"))
    own = frame[frame["direction"] == direction].fillna({"strength": 0.0})
    traces, strengths, layers = _heat_map(
        own,
        ("strength", "layer", "accuracy"),
        lambda cell: (
            f"{direction}, layer {cell.layer}<br>{_interval(cell)}<br>unsteered {percent(cell.baseline)}"
        ),
        numbers=percent,
    )
    projected = frame["strength"].isna().all()
    x = _axis(["projected out"]) if projected else _axis([f"{s:g}" for s in strengths], "strength")
    return figure(traces, x, _axis(_layer_names(own, layers), "layer"))


def attention_map(frame: pd.DataFrame) -> go.Figure:
    """One head's pattern in one run: a row for each token that attends."""
    if frame.duplicated(["query", "key"]).any():
        raise InputError("This frame holds several heads or runs. Keep the rows of one.")
    traces, _, _ = _heat_map(
        frame,
        ("key", "query", "weight"),
        lambda cell: (
            f"{token_label(cell.query_token)} → {token_label(cell.key_token)}<br><b>{cell.weight:.2f}</b>"
        ),
    )
    tokens = [token_label(token) for token in frame.drop_duplicates("query")["query_token"]]
    small = {"tickfont": {"size": 10}}
    return figure(traces, _axis(tokens, "attended to") | small, _axis(tokens, downward=True) | small)


def cosine_map(frame: pd.DataFrame, *, raw: bool = False) -> go.Figure:
    """The result of `form_matrix`: form × form. `raw` is not centred."""
    traces, columns, rows = _heat_map(
        frame,
        ("other_form", "form", "raw" if raw else "cosine"),
        lambda cell: (
            f"{label(cell.form)} and {label(cell.other_form)}, layer {cell.layer}<br>"
            f"<b>{f'raw {cell.raw:.2f}' if raw else f'centred {cell.cosine:.2f}'}</b>, n = {cell.n}"
        ),
        signed=True,
        numbers="{:z.2f}".format,
        scale="cosine" * (frame["form"].nunique() > _MOST_NUMBERS),
    )
    across, down = ([label(form, most=24) for form in forms] for forms in (columns, rows))
    return figure(traces, _axis(across), _axis(down, downward=True))


def cka_map(frame: pd.DataFrame) -> go.Figure:
    """The result of `cka`: the model's layers upwards, and the other model's across."""
    own, other = (label(model_label(name)) for name in with_model(frame)[["model", "source_model"]].iloc[0])
    traces, columns, rows = _heat_map(
        frame,
        ("source_layer", "layer", "cka"),
        lambda cell: (
            f"{own}, layer {cell.layer}<br>{other}, layer {cell.source_layer}<br>"
            f"<b>CKA {cell.cka:.2f}</b>, {cell.chance:.2f} with the facts shuffled, n = {cell.n}"
        ),
        numbers="{:.2f}".format,
        scale="CKA",
    )
    return figure(
        traces,
        _axis(list(map(str, columns)), f"layer of {other}"),
        _axis(list(map(str, rows)), f"layer of {own}"),
    )
