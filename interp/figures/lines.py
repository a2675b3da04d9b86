"""Curves over layers, and two small plots of distributions."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.base.errors import InputError
from interp.figures import style
from interp.figures.style import BLUE, GREY, faded, figure, label, model_colour, token_label
from interp.published import MODEL
from interp.specs.patch_sources import SOURCE_NAMES

_SHARE = {"range": [-0.04, 1.04], "tickformat": ".0%"}
SOURCE_COLOURS = {
    "same": BLUE,
    "other": style.ORANGE,
    "relation": style.PINK,
    "subject-free": style.GREEN,
    "prompt": style.VIOLET,
    "random": GREY,
}
_FORMATS: dict[str, Callable[[float], str]] = {
    "accuracy": style.percent,
    "effect": style.percent,
    "rank": "{:,.0f}".format,
}
_HIDDEN_COLOURS = {"subject": BLUE, "relation": style.ORANGE}
_RUN_COLOURS = {"clean": style.GREEN, "corrupt": style.RED, "patched": BLUE}


def by_layer(frame: pd.DataFrame, *, raw: bool = False, published: pd.DataFrame | None = None) -> go.Figure:
    """The result of `patch`, `steer`, `probe` or `similarity`, with its intervals and its controls.

    Similarities of several models may be joined in one frame with a column `model`. `raw` is not centred.
    `published` is what `cosine_curves` or `patch_curves` of `interp.published` gives, and is drawn dotted.
    """
    y: dict[str, Any] = _SHARE | {"title": "accuracy"}
    if {"cosine", "low"} <= set(frame):
        traces, y = _similarity(frame, raw), {"title": "raw cosine" if raw else "centred cosine"}
    elif "shuffled" in frame:
        traces, y = _probe(frame), y | {"title": "held-out accuracy"}
    elif {"layer", "accuracy", "baseline"} <= set(frame):
        traces = _sweep(frame)
    else:
        raise InputError("by_layer draws what patch, steer, probe or similarity returns without `each`.")
    if published is not None:
        traces = chain(traces, published_curves(published))
    return figure(traces, _layer_axis(frame["layer"]), y, shapes=trivial_bands(frame), showlegend=True)


def knockout_curves(frame: pd.DataFrame) -> go.Figure:
    """The result of `knockout`: the change in the answer's probability, for each kind of hidden token."""
    traces = [
        trace
        for (name, rows), symbol in zip(frame.groupby("name", sort=False), cycle(style.SYMBOLS))
        for trace in _curve(rows, "effect", str(name), _HIDDEN_COLOURS.get(str(name), GREY), symbol)
    ]
    y = {"title": "change in the answer’s probability", "tickformat": "+.0%"}
    return figure(traces, _layer_axis(frame["layer"]) | {"title": "middle layer of the window"}, y)


def rank_curves(frame: pd.DataFrame) -> go.Figure:
    """The result of `answer_rank`, with rank 1 at the top. Dotted lines are another answer's ranks."""
    traces = [go.Scatter(x=[None], y=[None], name="foil", legendrank=2000, **_dotted(GREY))]
    roles = frame.groupby("role", sort=False)
    for (role, rows), colour, symbol in zip(roles, cycle(style.PALETTE), cycle(style.SYMBOLS)):
        control = {"x": rows["layer"].tolist(), "y": rows["foil_rank"].tolist(), "legendgroup": str(role)}
        hover = f"the foil, {role!s}: %{{y}}<extra></extra>"
        traces += _curve(rows, "rank", str(role), colour, symbol)
        traces.append(go.Scatter(**control, **_dotted(colour), showlegend=False, hovertemplate=hover))
    y = {"title": "the answer’s median rank", "type": "log", "autorange": "reversed", "dtick": 1}
    return figure(traces, _layer_axis(frame["layer"]), y)


def _dotted(colour: str) -> dict[str, Any]:
    return {"mode": "lines", "line": {"color": colour, "width": 1.2, "dash": "dot"}}


def trivial_bands(frame: pd.DataFrame) -> list[dict[str, Any]]:
    trivial = frame.loc[frame["trivial"], "layer"].unique() if "trivial" in frame else []
    return [
        {"type": "rect", "x0": k - 0.3, "x1": k + 0.3, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        | {"fillcolor": faded(GREY, 0.13), "line": {"width": 0}}
        | {"label": {"text": "trivial", "textangle": -90, "font": {"size": 11, "color": GREY}}}
        for k in trivial
    ]


def _layer_axis(layers: "pd.Series[int]") -> dict[str, Any]:
    return {
        "title": "layer",
        "dtick": 1 + int(layers.max()) // 26,
        "range": [layers.min() - 0.4, layers.max() + 0.4],
    }


def _sweep(frame: pd.DataFrame) -> Iterator[go.Scatter]:
    yield _level(frame, "baseline", "unpatched" if "source" in frame else "unsteered", "dash")
    if "source" in frame:
        for (source, rows), symbol in zip(frame.groupby("source", sort=False), cycle(style.SYMBOLS)):
            name, colour = SOURCE_NAMES[str(source)], SOURCE_COLOURS[str(source)]
            yield from _curve(rows, "accuracy", name, colour, symbol, series=str(source))
            if source == "other":
                yield _level(rows, "source_answer", "that fact’s answer comes out", "longdash", colour)
        return
    groups = frame.groupby(["direction", "strength"], sort=False, dropna=False)
    for (_, rows), colour in zip(groups, cycle(c for c in style.PALETTE for _ in "ab")):
        direction: str = rows["direction"].iloc[0]
        strength: float = rows["strength"].iloc[0]
        name = direction if pd.isna(strength) else f"{direction} × {strength:g}"
        yield from _curve(rows, "accuracy", name, GREY if direction == "random" else colour, "circle")


def _similarity(frame: pd.DataFrame, raw: bool) -> Iterator[go.Scatter]:
    if raw:
        frame = frame.assign(cosine=frame["raw"], low=frame["raw_low"], high=frame["raw_high"])
    for (model, rows), symbol in zip(
        style.with_model(frame).groupby("model", sort=False), cycle(style.SYMBOLS)
    ):
        yield from _curve(
            rows, "cosine", style.model_label(str(model)), model_colour(str(model)), symbol, series=str(model)
        )


def _probe(frame: pd.DataFrame) -> Iterator[go.Scatter]:
    groups = frame.groupby(["attribute", "test_form"], sort=False)
    several = frame["attribute"].nunique() > 1
    for ((attribute, form), rows), colour, symbol in zip(groups, cycle(style.PALETTE), cycle(style.SYMBOLS)):
        yield from _curve(rows, "accuracy", f"{attribute}, " * several + f"tested on {form}", colour, symbol)
    for attribute, rows in frame.drop_duplicates(["attribute", "layer"]).groupby("attribute", sort=False):
        prefix = f"{attribute!s}, " * several
        if frame["test_form"].nunique() == 1:
            yield _level(rows, "train_accuracy", f"{prefix}on its training half", "dot", BLUE)
        yield _level(rows, "baseline", f"{prefix}majority", "dash")
        yield _level(rows, "shuffled", f"{prefix}shuffled labels", "dot")


def published_curves(frame: pd.DataFrame) -> Iterator[go.Scatter]:
    """An arm has its own entry in the legend. Patches share one, and have the colours of their sources."""
    patches, credit = "source" in frame, f"{MODEL}, published"
    line = {"width": 1.5, "dash": "dot"}
    look = {"mode": "lines+markers", "marker": {"size": 5, "symbol": "circle-open"}, "legendrank": 3000}
    if patches and not frame.empty:
        yield go.Scatter(
            x=[None], y=[None], name=credit, legendgroup=credit, line=line | {"color": GREY}, **look
        )
    text = style.percent if patches else "{:.2f}".format
    for series, rows in frame.groupby("condition" if patches else "arm", sort=False):
        name = f"{credit}: {label(series)}"
        colour = SOURCE_COLOURS[rows["source"].iloc[0]] if patches else model_colour(str(series))
        cells = rows[["layer", "layers", "value"]].itertuples(index=False)
        yield go.Scatter(
            x=rows["at"].tolist(),
            y=rows["value"].tolist(),
            name=name,
            legendgroup=credit if patches else name,
            showlegend=not patches,
            line=line | {"color": colour},
            hoverinfo="text",
            hovertext=[f"{name}, layer {k} of {last}<br><b>{text(value)}</b>" for k, last, value in cells],
            **look,
        )


def _curve(
    rows: pd.DataFrame, column: str, name: str, colour: str, symbol: str, series: str | None = None
) -> Iterable[go.Scatter]:
    """A line with its band. `series` goes into the trace's `meta`, by which a click can be told."""
    known, name = rows.dropna(subset=["low", "high"]), label(name)
    text = _FORMATS.get(column, "{:.2f}".format)
    band = go.Scatter(
        x=[*known["layer"], *known["layer"][::-1]],
        y=[*known["high"], *known["low"][::-1]],
        mode="none",
        fill="toself",
        fillcolor=faded(colour, 0.14),
        hoverinfo="skip",
        showlegend=False,
        legendgroup=name,
    )
    cells = rows[["layer", column, "low", "high", "n"]].itertuples(index=False)
    line = go.Scatter(
        x=rows["layer"].tolist(),
        y=rows[column].tolist(),
        name=name,
        meta=series,
        legendgroup=name,
        mode="lines+markers",
        line={"color": colour, "width": 2.2},
        marker={"size": 7, "symbol": symbol},
        hoverinfo="text",
        hovertext=[
            f"{name}, layer {k}<br><b>{text(v)}</b>{f' ({text(a)} to {text(b)})' * pd.notna(a)}, n = {n}"
            for k, v, a, b, n in cells
        ],
    )
    return band, line


def _level(rows: pd.DataFrame, column: str, name: str, dash: str, colour: str = GREY) -> go.Scatter:
    rows = rows.drop_duplicates("layer")
    return go.Scatter(
        x=rows["layer"].tolist(),
        y=rows[column].tolist(),
        name=label(name),
        mode="lines",
        line={"color": colour, "width": 1.5, "dash": dash},
        legendrank=2000,
        hovertemplate=f"{label(name)}: %{{y:.1%}}<extra></extra>",
    )


def lens(frame: pd.DataFrame) -> go.Figure:
    """A logit lens: the answer's probability by layer (else the top token's), with each new top token."""
    column = "answer_probability" if "answer_probability" in frame else "probability"
    runs = frame.groupby("run", sort=False) if "run" in frame else [("", frame)]
    traces = [
        go.Scatter(
            x=rows["layer"].tolist(),
            y=rows[column].tolist(),
            name=str(run),
            mode="lines+markers" + "+text" * (run in ("", "patched") and len(rows) <= 13),
            text=[
                token_label(token, most=9)
                for token in rows["token"].mask(rows["token"] == rows["token"].shift(), "")
            ],
            hovertext=[token_label(token) for token in rows["token"]],
            textposition=["bottom center" if layer % 2 else "top center" for layer in rows["layer"]],
            textfont={"size": 10},
            cliponaxis=False,
            line={"color": _RUN_COLOURS.get(str(run), BLUE), "dash": "dot" if run == "patched" else "solid"},
            hovertemplate="layer %{x}: %{y:.3~g}<br>top token %{hovertext}",
        )
        for run, rows in runs
    ]
    title = "P(top token)" if column == "probability" else "P(answer)"
    y = {"title": title, "type": "log", "exponentformat": "power", "nticks": 5}
    y |= {"minorloglabels": "none", "autorangeoptions": {"include": 1}}
    return figure(traces, _layer_axis(frame["layer"]), y, margin={"l": 8, "r": 8, "t": 20, "b": 8})


def next_tokens(frame: pd.DataFrame) -> go.Figure:
    """The likeliest next tokens after the first prompt of `complete`."""
    tokens, shares = frame["next_tokens"].iloc[0], frame["next_probabilities"].iloc[0]
    places = list(range(len(tokens)))
    bars = go.Bar(
        x=shares,
        y=places,
        orientation="h",
        marker={"color": model_colour(frame.attrs.get("model", ""))},
        texttemplate="%{x:.1%}",
        textposition="outside",
        hoverinfo="skip",
    )
    names = {"tickvals": places, "ticktext": [token_label(token) for token in tokens], "showgrid": False}
    return figure([bars], {"range": [0, 1.25], "visible": False}, names | {"autorange": "reversed"})


def spread(frame: pd.DataFrame) -> go.Figure:
    """One layer of `similarity(each=True)`: a point for each fact, a row for each model."""
    models = style.with_model(frame).groupby("model", sort=False)
    traces = [
        go.Box(
            x=rows["cosine"].tolist(),
            y0=index,
            hovertext=[label(subject) for subject in rows["subject"]],
            hoveron="points",
            hovertemplate="%{hovertext}: %{x:.2f}<extra></extra>",
            orientation="h",
            boxpoints="all",
            jitter=0.9,
            pointpos=0,
            marker={"color": model_colour(str(model)), "size": 4, "opacity": 0.6},
            fillcolor="rgba(0,0,0,0)",
            line={"width": 1.2},
        )
        for index, (model, rows) in enumerate(models)
    ]
    names = {
        "tickvals": list(range(len(models))),
        "ticktext": [label(style.model_label(str(m))) for m, _ in models],
    }
    return figure(
        traces,
        {"title": "centred cosine"},
        names | {"autorange": "reversed", "showgrid": False},
        showlegend=False,
    )
