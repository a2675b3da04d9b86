"""Where in a text do the two models predict different things?"""

from html import escape

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import Scope
from app.text import glossary, sentences
from app.text.sentences import Html
from app.ui import cards, charts, pickers, sharing, text, waiting
from app.ui.screens.compare import base_picker
from app.ui.state import kept
from interp import figures
from interp.data.prompt_formats import continued
from interp.figures.style import BLUE, faded, model_label, visible

_HEIGHT, _FACTS, _LISTED = 300, 3, 6
_LEAST_SHADE = 0.5  # nats; a text on which the models agree stays pale


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    scope, other, _ = base_picker.pick(scope, controls)
    typed = st.text_area(
        "Text",
        height=90,
        placeholder="Type any text. Until then, these are some of the facts.",
        **kept("compare.text", ""),
    )
    view = scope.view("divergence", source_model=other, prompts=[typed] if typed else _told(scope))
    frame = waiting.result(view, "Comparing the predictions")
    ranked = frame.dropna(subset="kl").sort_values("kl", ascending=False, kind="stable")
    _headline(top, ranked, frame.attrs["base"])
    left, right = st.columns(2)
    with left, cards.card("shaded", "The text, shaded by divergence", glossary.DIVERGENCE):
        darkest = max(ranked["kl"].iloc[0], _LEAST_SHADE)
        lines = (sentences.paragraph("entry", *_shaded(own, darkest)) for _, own in frame.groupby("text"))
        st.html("".join(lines))
        rows = dict.fromkeys(  # texts that begin alike would repeat a row
            (
                sentences.token(row["token"]),
                f"{row['kl']:.2f}",
                *map(sentences.token, (row["top"], row["base_top"])),
            )
            for _, row in ranked[: _LISTED * _FACTS].iterrows()
        )
        names = (f"{model_label(frame.attrs[role])} expects" for role in ("model", "base"))
        text.table(list(rows)[:_LISTED], ["token", "KL", *names], "wide")
    with right, cards.card("divergence", "Divergence by token", glossary.DIVERGENCE) as header:
        sharing.offer(
            header, "divergence", frame, figure := figures.by_token(frame), [view], "by_token(frame)"
        )
        charts.show(figure, "divergence-bars", _HEIGHT)
        cards.notes(frame)


def _told(scope: Scope) -> list[str]:
    """Some facts with their answers, in a form that works and in one that may not."""
    facts = scope.facts.read()
    forms = [scope.form(name, facts) for name in dict.fromkeys(pickers.telling_forms(scope))]
    return [continued(form.fill(fact)[0], fact.answer) for form in forms for fact in facts[:_FACTS]]


def _shaded(rows: pd.DataFrame, darkest: float) -> list[Html]:
    pieces = []
    for token, kl in zip(rows["token"], rows["kl"], strict=True):
        if pd.isna(kl):
            pieces.append(sentences.token(token, "alone"))
            continue
        look = f'style="background: {faded(BLUE, round(0.04 + 0.7 * kl / darkest, 2))}" title="{kl:.2f} nats"'
        pieces.append(Html(f'<span class="piece" {look}>{escape(visible(token))}</span>'))
    return pieces


def _headline(place: DeltaGenerator, ranked: pd.DataFrame, base: str) -> None:
    most = ranked.iloc[0]
    text.headline(
        place,
        "The predictions differ from those of ",
        sentences.name(model_label(base)),
        f" by {ranked['kl'].mean():.2f} nats a token, and most at ",
        sentences.token(most["token"]),
        f", by {most['kl']:.2f}.",
        aside=f"Their likeliest tokens differ in {(ranked['top'] != ranked['base_top']).sum():,} of the "
        f"{len(ranked):,} places.",
    )
