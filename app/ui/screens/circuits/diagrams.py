"""The circuit of one form beside that of another, each with its faithfulness."""

from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import View
from app.text import glossary, sentences
from app.ui import cards, charts, fragments, pickers, sharing, text, waiting
from app.ui.screens.circuits import close_up
from app.ui.screens.circuits.recalls import Recalls
from interp import figures
from interp.figures.diagram import point_name
from interp.figures.parts import PART
from interp.figures.style import percent, visible
from interp.specs.parts import LOGITS, spoken

_LAYER, _MARGIN, _TALLEST = 52, 130, 1100  # pixels
_MOST_NAMED = 3  # senders or receivers


def show(recalls: Recalls, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    with controls:
        other = None
        if recalls.form:
            _, failing = pickers.telling_forms(recalls.scope)
            other = pickers.form("Beside", "circuit.other", failing, recalls.scope.facts.read())
        size = pickers.number(
            "Parts",
            "circuit.size",
            None,
            min_value=1,
            placeholder="usual",
            help=glossary.CIRCUIT_SIZE,
            width=110,
        )
    views = [recalls.view("circuit", size=size)]
    if other and other != recalls.form:  # it is there to fail, so the first form says which facts are known
        known_in = recalls.form if recalls.arguments["only_known"] else None
        views.append(recalls.view("circuit", size=size, form=other, only_known=False, known_in=known_in))
    frames = waiting.many(views, "Finding the circuit")
    _headline(top, recalls, frames)
    strongest = round(max(float(_parts(frame)["effect"].abs().max()) for frame in frames), 2)

    def draw() -> None:
        for side, column in enumerate(st.columns(len(views))):
            with column:
                _diagram(recalls, f"circuit-{side}", views[side], frames[side], strongest)

    fragments.part(draw)


def _parts(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[~frame["component"].isin(["edge", "embedding"])]


def _points(frame: pd.DataFrame) -> dict[charts.Spot, dict[Any, Any]]:
    return {(PART, point_name(row["name"], row["token"])): row for row in _parts(frame).to_dict("records")}


def _diagram(recalls: Recalls, key: str, view: View, frame: pd.DataFrame, strongest: float) -> None:
    form, points = view.arguments.get("form"), _points(frame)
    with cards.card(key, f"Asked as {form}" if form else "The circuit", glossary.CIRCUIT) as header:
        figure, call = figures.circuit_diagram(frame, strongest), f"circuit_diagram(frame, top={strongest})"
        sharing.offer(header, key, frame, figure, [view], call, summary=_faithfulness(recalls, frame))
        spot = pickers.clicked(chosen := f"{key}.chosen", points, next(iter(points)))
        height = min(_MARGIN + _LAYER * frame.attrs["layers"], _TALLEST)
        charts.show(figure, key, height, spot, lambda clicked: st.session_state.update({chosen: clicked}))
        _scores(frame.attrs["scores"])
        part = points[spot]
        st.caption(text.plain(_connections(frame, part)))
        position = next(one["position"] for one in frame.attrs["tokens"] if one["name"] == part["token"])
        close_up.offer_actions(pickers.row(), key, part["name"], position)
        cards.notes(frame)


def _scores(scores: dict[str, Any]) -> None:
    differences, right = scores["logit_difference"], scores["top_token"]
    faithful = percent(scores["faithfulness"])
    if scores["low"] is not None:
        faithful += f" ({percent(scores['low'])} to {percent(scores['high'])})"
    text.table(
        [
            ("whole model", percent(1), f"{differences['model']:+.2f}", percent(right["model"])),
            ("circuit", faithful, f"{differences['circuit']:+.2f}", percent(right["circuit"])),
            ("random circuits", percent(scores["random"]), "", ""),
            ("no parts", percent(0), f"{differences['empty']:+.2f}", percent(right["empty"])),
        ],
        ["", "faithfulness", "logit difference", "answer on top"],
        "wide",
    )


def _connections(frame: pd.DataFrame, part: dict[Any, Any]) -> str:
    def ends(own: str, token: str, other: str) -> str:
        rows = frame[(frame[own] == part["name"]) & (frame[token] == part["token"])].head(_MOST_NAMED)
        names = (f"the {name}" if name in (LOGITS, "embedding") else spoken(name) for name in rows[other])
        return ", ".join(f"{name} ({effect:.2f})" for name, effect in zip(names, rows["effect"], strict=True))

    senders, receivers = ends("receiver", "token", "sender"), ends("sender", "sender_token", "receiver")
    return (
        f"Selected: {spoken(part['name'])}, {part['token']}, with an effect of {part['effect']:.2f} logits."
        + f" It reads from {senders}." * bool(senders)
        + f" It writes to {receivers}." * bool(receivers)
    )


def _faithfulness(recalls: Recalls, frame: pd.DataFrame) -> str:
    made, scores = frame.attrs, frame.attrs["scores"]
    return (
        f"On {recalls.counted(frame['n'].iloc[0], 'held-out')}, {made['size']} of {made['candidates']:,} "
        f"parts are {percent(scores['faithfulness'])} faithful, and as many random ones "
        f"{percent(scores['random'])}."
    )


def _headline(place: DeltaGenerator, recalls: Recalls, frames: list[pd.DataFrame]) -> None:
    if len(frames) == 1:
        text.headline(place, _faithfulness(recalls, frames[0]), aside="Click a part to see its edges.")
        return
    first, second = (frame.attrs["form_roles"]["form"] for frame in frames)
    one, other = (frame.attrs["scores"] for frame in frames)
    shared, instead = _points(frames[0]).keys() & _points(frames[1]).keys(), other["instead"]
    says = (
        instead
        and f" As {second}, “{visible(instead['token'])}” is on top instead for {percent(instead['share'])}."
    )
    text.headline(
        place,
        f"Of the {frames[0].attrs['size']} parts that carry ",
        sentences.name(first),
        f", {len(shared)} are among the {frames[1].attrs['size']} that carry ",
        sentences.name(second),
        f". The answer comes out on top for {percent(one['top_token']['model'])} and "
        f"{percent(other['top_token']['model'])} of the held-out facts.",
        aside=f"{_faithfulness(recalls, frames[0])}{says or ''}",
    )
