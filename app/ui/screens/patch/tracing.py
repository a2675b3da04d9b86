"""Causal tracing: at which token and layer does a fact come back, once its subject has been noised?"""

from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.ui import cards, glossary, pickers, text, waiting
from app.views import Scope
from interp import figures
from interp.figures.style import percent

_USUAL_FACTS, _HEIGHT = 20, 250
_TITLES = {"residual": "One state of the stream", "mlp": "The MLP", "attention": "Attention"}


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    small: dict[str, Any] = {"width": 110, **pickers.KEPT}
    with controls:
        form = pickers.form("Ask as", "trace.form", pickers.telling_forms(scope)[0], scope.facts.read())
        most = st.number_input(
            "Facts", 1, value=_USUAL_FACTS, step=10, key="trace.most", help=glossary.SAMPLE, **small
        )
        noise = st.number_input(
            "Noise", 0.5, value=3.0, step=0.5, key="trace.noise", help=glossary.NOISE, **small
        )
        samples = st.number_input(
            "Draws", 1, value=3, key="trace.samples", help="Of noise, for each fact.", **small
        )
        window = st.number_input(
            "Window", 1, value=None, placeholder="usual", key="trace.window", help=glossary.WINDOW, **small
        )
        known = st.toggle("Only facts that it gets right", True, key="trace.known", **pickers.KEPT)
    scope = scope.but(facts=scope.facts.but(most=min(most, scope.facts.most or most)))
    view = scope.view("trace", form=form, noise=noise, samples=samples, only_known=known)
    with cards.card("trace-residual", _TITLES["residual"], glossary.TRACE) as header:
        frame = waiting.result(view, "Tracing")
        _headline(top, frame)
        cards.download(header, frame, "trace-residual")
        cards.chart(figures.trace_map(frame), "trace-map", _HEIGHT)
        cards.notes(frame)
    for column, component in zip(st.columns(2), ("mlp", "attention"), strict=True):
        with column, cards.card(f"trace-{component}", _TITLES[component], glossary.WINDOW) as header:
            own = waiting.result(view.given(component=component, window=window), "Tracing")
            header.caption(f"{own.attrs['window']} layers at a time", width="content")
            cards.download(header, own, f"trace-{component}")
            cards.chart(figures.trace_map(own), f"trace-{component}-map", _HEIGHT)


def _headline(place: DeltaGenerator, frame: pd.DataFrame) -> None:
    telling, last = frame[~frame["trivial"]], frame[frame["role"] == "last token"].iloc[0]
    clean, noised = percent(last["clean"]), percent(last["corrupt"])
    aside = f"The answer’s probability is {clean} clean and {noised} noised. n = {last['n']:,}."
    peaks = [
        own.iloc[int(own["effect"].argmax())]
        for role in ("last of subject", "last token")
        if len(own := telling[telling["role"] == role])
    ]
    if len(peaks) < 2:
        text.headline(
            place, "This model has no layer between the two at which a patch is trivial.", aside=aside
        )
        return
    early, late = (f"{100 * peak['effect']:z.0f} points at layer {peak['layer']}" for peak in peaks)
    text.headline(
        place,
        f"Restoring the subject’s last token gives back up to {early}, and the prompt’s last token {late}.",
        aside=aside,
    )
