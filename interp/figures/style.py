"""Colours, labels and the layout that all figures share."""

import html
import re
import zlib
from collections.abc import Iterable
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.data.forms import FORMS

# After Okabe and Ito's colour-blind safe set, at a lightness that shows on both themes.
BLUE, ORANGE, GREEN, PINK, RED, SKY = "#2f7ed8", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"
VIOLET, OLIVE, GREY = "#8a6fdf", "#999933", "#8a8f98"
PALETTE = (BLUE, ORANGE, GREEN, PINK, RED, SKY, VIOLET, OLIVE)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")

_ARM_COLOURS = {"statements": RED, "five-forms": BLUE, "shifted": GREEN, "random-shift": GREY, "deep": VIOLET}
_ARM_COLOURS |= {"single": RED, "single-qa": RED, "multi5-permute": BLUE, "multi5-permute-qa": BLUE}
_OTHER_COLOURS = (VIOLET, ORANGE, PINK, SKY, OLIVE)
_WHITE_SPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "→", "\r": "␍", "\xa0": "⍽"})


def model_colour(name: str) -> str:
    """From the name alone, so that a model and its checkpoints have one colour everywhere."""
    arm = name.partition("@")[0].rpartition("/")[2].partition(".seed")[0]
    return _ARM_COLOURS.get(arm) or _OTHER_COLOURS[zlib.crc32(arm.encode()) % len(_OTHER_COLOURS)]


def distinct_colours(arms: list[str]) -> dict[str, str]:
    """Each its own, unless an arm before it has that one, as the same arm of another run would."""
    colours: dict[str, str] = {}
    for arm in arms:
        free = [colour for colour in (model_colour(arm), *PALETTE) if colour not in colours.values()]
        colours[arm] = free[0] if free else model_colour(arm)
    return colours


def model_label(name: str) -> str:
    """Without the date in a run's id, so that the arm stays in sight."""
    return re.sub(r"-\d{6}-\d{4}-(?=[0-9a-f]{4}(/|$))", "…", name)


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def percent(share: float) -> str:
    """Whole percents, with a decimal where rounding would mislead: below 10%, near 100%, and at a half."""
    whole, fine = f"{share:z.0%}", f"{share:z.1%}"
    telling = abs(share) < 0.1 or whole == "100%" or abs(100 * share % 1 - 0.5) < 1e-6
    return fine if telling and not fine.endswith(".0%") else whole


def visible(token: str) -> str:
    return token.translate(_WHITE_SPACE)


def label(text: object, most: int = 60) -> str:
    """Text that Plotly will not read as markup, a template or TeX."""
    whole = str(text).replace("\n", "↵")
    short = whole if len(whole) <= most else whole[: most - 1] + "…"
    return html.escape(short, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def form_label(name: str, frame: pd.DataFrame) -> str:
    """A form's name above the wording that the result records. A template is its own name."""
    wording = frame.attrs.get("wordings", {}).get(name) or (FORMS[name].template if name in FORMS else "")
    if "{subject}" in name or not wording:
        return label(name, most=38)
    return f'{label(name, most=34)}<br><span style="font-size:85%">{label(wording, most=38)}</span>'


def token_label(token: str, most: int = 16) -> str:
    return label(visible(token), most)


def with_model(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if "model" in frame else frame.assign(model=frame.attrs.get("model", ""))


def figure(traces: Iterable[Any], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> go.Figure:
    axis = {"automargin": True, "zeroline": False, "ticks": ""}
    shared = {
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "xaxis": axis | {"showgrid": False} | x | {"title": {"text": x.get("title"), "standoff": 10}},
        "yaxis": axis
        | {"gridcolor": faded(GREY, 0.2)}
        | y
        | {"title": {"text": y.get("title"), "standoff": 10}},
    }
    return go.Figure(list(traces), shared | layout)
