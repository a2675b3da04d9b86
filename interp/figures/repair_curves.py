"""A repair's validation scores as it trains."""

import pandas as pd
import plotly.graph_objects as go

from interp.figures.style import distinct_colours, figure, label


def validation_curves(frame: pd.DataFrame, metric: str, *, share: bool = True) -> go.Figure:
    """From arm, step, metric and value. A `share` is drawn from 0 to 100%. A `kept` step is a star."""
    frame = frame if "kept" in frame else frame.assign(kept=False)
    colours = distinct_colours(list(frame["arm"].unique()))
    digits = ".0%" if share else ".2f"
    traces = [
        go.Scatter(
            x=own["step"].tolist(),
            y=own["value"].tolist(),
            name=label(str(arm)),
            mode="lines+markers",
            marker={
                "symbol": ["star" if one else "circle" for one in own["kept"]],
                "size": [13 if one else 6 for one in own["kept"]],
                "line": {"width": 0},
                "opacity": 1,
            },
            line={"color": colours[str(arm)], "width": 2},
            hovertemplate=f"{label(str(arm))}<br>step %{{x}}: %{{y:{digits}}}<extra></extra>",
        )
        for arm, own in frame[frame["metric"] == metric].groupby("arm", sort=False)
    ]
    y_axis = {"range": [-0.04, 1.04], "tickformat": ".0%"} if share else {"rangemode": "tozero"}
    return figure(traces, {"title": "step", "rangemode": "tozero"}, y_axis, showlegend=len(traces) > 1)
