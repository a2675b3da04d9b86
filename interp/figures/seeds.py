"""A study's figures, which show every seed as a point beside the mean."""

from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from interp.figures.style import GREY, PALETTE, SYMBOLS, distinct_colours, figure, label


def by_seed(seeds: pd.DataFrame, means: pd.DataFrame, x: str, series: str, title: str) -> go.Figure:
    """`seeds` has a `value` for each seed, and `means` the `mean`, at will with a `published` value."""
    places, names = list(means[x].unique()), [str(name) for name in means[series].unique()]
    colours = distinct_colours(names) if series == "arm" else dict(zip(names, cycle(PALETTE)))
    curves, traces = x == "layer", []
    for index, (name, symbol) in enumerate(zip(names, cycle(SYMBOLS))):
        nudge = (index - (len(names) - 1) / 2) * (0.2 if curves else 0.8) / len(names)
        at = {place: (place if curves else number) + nudge for number, place in enumerate(places)}
        own, mean = (frame[frame[series] == name] for frame in (seeds, means))
        colour = GREY if name == "random" else colours[name]
        shared = {"name": label(name), "legendgroup": name}
        traces += [
            go.Scatter(
                x=own[x].map(at),
                y=own["value"],
                mode="markers",
                marker={"color": colour, "size": 5, "opacity": 0.45},
                customdata=own["seed"],
                hovertemplate="seed %{customdata}: %{y:.3f}",
                showlegend=False,
                **shared,
            ),
            go.Scatter(
                x=mean[x].map(at),
                y=mean["mean"],
                mode="lines" if curves else "markers",
                line={"color": colour, "width": 2.2},
                marker={"symbol": f"{symbol}-open", "size": 13, "color": colour, "line": {"width": 2}},
                hovertemplate="mean %{y:.3f}",
                **shared,
            ),
        ]
        if "published" in mean and (paper := mean.dropna(subset="published")).size:
            traces.append(
                go.Scatter(
                    x=paper[x].map(at),
                    y=paper["published"],
                    mode="markers",
                    marker={"symbol": "line-ew", "size": 16, "line": {"width": 2, "color": GREY}},
                    name="published, Pythia-410M",
                    legendgroup="published",
                    legendrank=2000,
                    showlegend=not any(trace.legendgroup == "published" for trace in traces),
                    hovertemplate=f"{label(name)}: %{{y:.3f}}",
                )
            )
    ticks = {"tickvals": list(range(len(places))), "ticktext": [label(place, most=24) for place in places]}
    y = {"title": title} | ({"range": [-0.04, 1.04], "tickformat": ".0%"} if title == "accuracy" else {})
    return figure(
        traces, {"title": "layer", "dtick": 1 + len(places) // 26} if curves else ticks, y, showlegend=True
    )
