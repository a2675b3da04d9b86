"""The figures of what changed between two models, and over training."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.base.errors import InputError, require_choice
from interp.figures import style
from interp.figures.heat import axis, heat_map, interval
from interp.figures.style import BLUE, GREY, faded, figure, label, model_label, percent, token_label

WEIGHT_METRICS = {
    "relative": "relative change",
    "effective_rank": "effective rank",
    "rank_90": "rank for 90%",
}
GRAFT_METRICS = {"accuracy": "accuracy", "nll": "first-token NLL", "text_loss": "loss on text, in nats"}
_SHARE = {"range": [-0.04, 1.04], "tickformat": ".0%"}
_NAMED_TOKENS, _MOST_TICKS = 4, 10


def weight_map(frame: pd.DataFrame, metric: str = "relative") -> go.Figure:
    """The result of `weight_changes`: each matrix by layer. Vectors are drawn only if no matrix moved."""
    require_choice("metric", metric, WEIGHT_METRICS)
    own = frame[frame["part"] != "other"]
    if own["effective_rank"].notna().any():
        own = own[own["full_rank"].notna()]
    own = own.sort_values("layer", kind="stable").astype({metric: float})

    def hover(cell: Any) -> str:
        moved = f"{label(cell.weight)}, layer {cell.layer}<br><b>moved by {cell.relative:.2%}</b> of its norm"
        if pd.isna(cell.effective_rank):
            return moved
        return (
            f"{moved}<br>effective rank {cell.effective_rank:.1f} of {cell.full_rank}<br>"
            f"rank {cell.rank_90:.0f} holds 90% of the change"
        )

    traces, layers, names = heat_map(
        own,
        ("layer", "weight", metric),
        hover,
        top=own[metric].fillna(0).max() or 1.0,
        numbers={"relative": percent, "effective_rank": "{:.1f}".format}.get(metric, "{:.0f}".format),
        scale=WEIGHT_METRICS[metric] * (own["layer"].nunique() > 16),
    )
    return figure(traces, _sparse(layers, "layer"), axis([label(name, 28) for name in names], downward=True))


def by_token(frame: pd.DataFrame) -> go.Figure:
    """The result of `divergence`: a bar for each token, text after text. The highest are named."""
    own = frame.reset_index(drop=True).dropna(subset="kl")
    tips = [
        f"{token_label(str(row.token))} (text {row.text}, token {row.position})<br>"
        f"<b>KL {row.kl:.2f} nats</b>, gain {row.gain:+.2f}<br>"
        f"the model expects {token_label(str(row.top))}, the base {token_label(str(row.base_top))}"
        for row in own.itertuples()
    ]
    bars = go.Bar(
        x=own.index.tolist(), y=own["kl"].tolist(), marker_color=BLUE, hovertext=tips, hoverinfo="text"
    )
    names = [
        {"x": row.Index, "y": row.kl, "text": token_label(str(row.token)), "textangle": -90}
        | {"yanchor": "bottom", "showarrow": False, "font": {"size": 11}}
        for row in own[own["kl"] > 0].nlargest(_NAMED_TOKENS, "kl").itertuples()
    ]
    y = {"title": "KL divergence, in nats", "rangemode": "tozero"}
    return figure([bars], {"title": "token"}, y, annotations=names, bargap=0.1)


def by_graft(frame: pd.DataFrame, metric: str = "accuracy") -> go.Figure:
    """The result of `graft`, with the host, the donor and the random control: curves by layer, or else bars.

    `metric` is `accuracy`, `nll` or `text_loss`.
    """
    require_choice("metric", metric, GRAFT_METRICS)
    if (own := frame.dropna(subset=metric)).empty:
        raise InputError("These grafts have no loss on text. It needs a harm_text, and the position all.")
    suffix, flat = f"_{metric}" * (metric != "accuracy"), _series(own).is_unique
    scale = (_SHARE if metric == "accuracy" else {}) | {"title": GRAFT_METRICS[metric]}
    own = own.assign(series=_series(own), value=own[metric], chance=own.get(f"random{suffix}"))
    own["tip"] = [_tip(row, metric) for row in own.itertuples()]
    span = [-0.5, len(own) - 0.5] if flat else [own["layer"].min(), own["layer"].max()]
    levels = []
    for column, role, dash in (("baseline", "host", "dash"), ("donor", "donor", "solid")):
        name, level = frame.attrs.get(role), [own[column + suffix].iloc[0]] * 2
        levels.append(
            go.Scatter(
                x=level if flat else span,
                y=span if flat else level,
                name=f"{role}: {label(model_label(name), 30)}" if name else role,
                mode="lines",
                line={"color": GREY, "width": 1.5, "dash": dash},
                legendrank=2000,
                hoverinfo="name+" + ("x" if flat else "y"),
            )
        )
    if flat:
        names = axis([label(name) for name in own["series"]], downward=True)
        return figure([*_bars(own, metric), *levels], scale, names, showlegend=True, barmode="overlay")
    ticks = own.drop_duplicates("layer")
    ticks = ticks[:: 1 + len(ticks) // (_MOST_TICKS + 1)]
    x = {"title": "grafted layer", "tickvals": ticks["layer"].tolist(), "ticktext": ticks["layers"].tolist()}
    return figure([*levels, *_curves(own, metric)], x, scale, showlegend=True)


def _series(rows: pd.DataFrame) -> "pd.Series[str]":
    if rows["position"].nunique() == 1:
        return rows["part"]
    return rows["position"] if rows["part"].nunique() == 1 else rows["part"] + " at " + rows["position"]


def _tip(row: Any, metric: str) -> str:
    text = percent if metric == "accuracy" else "{:.2f}".format
    score = interval(row) if metric == "accuracy" else f"<b>{text(row.value)}</b>"
    chance = "" if pd.isna(row.chance) else f"<br>a random change of that size: {text(row.chance)}"
    return f"{label(row.part)}, layer {row.layers}, tokens: {label(row.position)}<br>{score}{chance}"


def _whiskers(rows: pd.DataFrame, metric: str, colour: str) -> dict[str, Any] | None:
    above, below = rows["high"] - rows["accuracy"], rows["accuracy"] - rows["low"]
    look = {"color": colour, "thickness": 1, "width": 0}
    return {"array": above.tolist(), "arrayminus": below.tolist()} | look if metric == "accuracy" else None


def _curves(own: pd.DataFrame, metric: str) -> Iterator[go.Scatter]:
    groups = own.groupby("series", sort=False)
    for (name, rows), colour, symbol in zip(groups, cycle(style.PALETTE), cycle(style.SYMBOLS)):
        if rows["chance"].notna().any():
            yield go.Scatter(
                x=rows["layer"].tolist(),
                y=rows["chance"].tolist(),
                name=f"{label(name)}, random",
                mode="lines",
                line={"color": faded(colour, 0.7), "width": 1.5, "dash": "dot"},
                legendrank=1500,
                hoverinfo="name+y",
            )
        yield go.Scatter(
            x=rows["layer"].tolist(),
            y=rows["value"].tolist(),
            name=label(name),
            meta=name,
            mode="lines+markers",
            line={"color": colour, "width": 2.2},
            marker={"size": 7, "symbol": symbol},
            error_y=_whiskers(rows, metric, colour),
            hovertext=rows["tip"].tolist(),
            hoverinfo="text",
        )


def _bars(own: pd.DataFrame, metric: str) -> Iterator[Any]:
    places = list(range(len(own)))
    for place, (name, row) in enumerate(own.groupby("series", sort=False)):
        yield go.Bar(  # a click reports its series and its layer, as on a curve
            x=row["value"].tolist(),
            y=[place],
            meta=name,
            customdata=row["layer"].tolist(),
            orientation="h",
            marker_color=faded(BLUE, 0.75),
            error_x=_whiskers(row, metric, GREY),
            hovertext=row["tip"].tolist(),
            hoverinfo="text",
            showlegend=False,
        )
    if own["chance"].notna().any():
        marker = {"color": style.ORANGE, "symbol": "x", "size": 8}
        yield go.Scatter(
            x=own["chance"].tolist(),
            y=places,
            name="random",
            mode="markers",
            marker=marker,
            hoverinfo="name+x",
        )


def by_step(frame: pd.DataFrame) -> go.Figure:
    """The result of `over_training`: step × layer, or for accuracy step × form.

    Beneath the layers of a patch is the unpatched accuracy, and beneath a probe's is its majority baseline.
    """
    value, own = "cosine" if "cosine" in frame else "accuracy", frame
    if "source" in frame:
        own, chance = (frame[frame["source"] == source] for source in ("same", "random"))
        own = own.assign(chance=chance["accuracy"].to_numpy())
    own = own.assign(row=[_row_name(row, frame) for row in own.itertuples()])
    own["tip"] = [_step_tip(row) for row in own.itertuples()]
    if "baseline" in own:
        keys, name = (["attribute"], "majority") if "attribute" in own else ([], "unpatched")
        floor = own.drop_duplicates(["step", *keys])
        names = [
            name + "".join(f", {label(one, 20)}" for one in rest)
            for _, *rest in floor[["step", *keys]].values
        ]
        tips = [f"{name}: <b>{percent(share)}</b>" for share in floor["baseline"]]
        own = pd.concat([floor.assign(row=names, accuracy=floor["baseline"], tip=tips), own])
    least = own[value].min() if value == "cosine" else 0  # cosines often differ only near 1
    traces, steps, rows = heat_map(
        own,
        ("step", "row", value),
        lambda cell: f"{label(cell.checkpoint)}, step {cell.step:,}<br>{cell.tip}",
        signed=least < 0,
        bottom=min(math.floor(10 * least) / 10, 0.9) if least > 0 else 0,
        numbers="{:z.2f}".format if value == "cosine" else percent,
        scale="centred cosine" if value == "cosine" else "accuracy",
    )
    if value == "accuracy":
        traces[0].colorbar.tickformat = ".0%"
    layered = "layer" in frame
    x = axis([f"{step:,}" for step in steps], "step")
    return figure(traces, x, axis(rows, "layer" * layered, downward=not layered))


def _row_name(row: Any, frame: pd.DataFrame) -> str:
    if "layer" not in frame:
        return style.form_label(row.form, frame)
    if "attribute" in frame and frame["attribute"].nunique() > 1:
        return f"{label(row.attribute, 20)}, {row.layer}"
    return "<i>trivial</i>  " * getattr(row, "trivial", False) + str(row.layer)


def _step_tip(row: Any) -> str:
    where = f"layer {row.layer}" if hasattr(row, "layer") else label(row.form)
    if hasattr(row, "cosine"):
        return f"{where}<br><b>centred cosine {row.cosine:.2f}</b>, n = {row.n}"
    controls = {"chance": "a random state", "shuffled": "shuffled labels"}
    return f"{where}<br>{interval(row)}" + "".join(
        f"<br>{name}: {percent(getattr(row, column))}"
        for column, name in controls.items()
        if hasattr(row, column)
    )


def _sparse(layers: list[int], title: str) -> dict[str, Any]:
    """Few enough names to fit a phone."""
    every = 1 + len(layers) // 17
    return axis([str(layer) * (index % every == 0) for index, layer in enumerate(layers)], title, tickangle=0)
