"""The Q-probe: is a fact stored on the name, and does that decide whether a question is answered?"""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import FactSet, Scope
from app.text import glossary, sentences
from app.ui import cards, charts, model_picker, sharing, text
from app.ui.screens.probes import jobs
from app.workflows import biographies, probing
from interp import figures
from interp.base.errors import listing
from interp.figures.biographies import probe_against_questions
from interp.figures.style import percent

_HEIGHT = 430


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    in_file = FactSet(file=scope.facts.file, relation=scope.facts.relation)
    facts = in_file if scope.facts.file else FactSet(model=scope.model)
    scope = scope.but(facts=facts, dtype="float32", quantize=None, interventions=())
    across, own = biographies.probe_against_questions(), None
    with controls:
        scope = model_picker.probed_model(scope, biographies.readers())
        variant = jobs.variant(scope, "q")
    left, right = st.columns(2)
    with left, cards.card("q", f"{scope.model}, from the name alone", glossary.Q_PROBE) as header:
        if (own := jobs.result(view := probing.view(scope, "q", variant=variant))) is not None:
            figure, views = figures.by_attribute(own), [probing.as_fitted(view, own)]
            sharing.offer(header, "q-probe", own, figure, views, "by_attribute(frame)")
            charts.show(figure, "q-bars", _HEIGHT)
            st.caption(jobs.method(own))
            cards.notes(own)
    with right, cards.card("q-across", "Against question accuracy, across runs", glossary.Q_ACROSS) as header:
        if across.empty:
            st.caption("Biography models appear here once they have learned questions and have a Q-probe.")
        else:
            figure = probe_against_questions(across, biographies.EVERY_ATTRIBUTE)
            sharing.offer(header, "q-probe-against-questions", across, figure)
            charts.show(figure, "q-points", _HEIGHT)
    _headline(top, scope, own)


def _headline(place: DeltaGenerator, scope: Scope, own: pd.DataFrame | None) -> None:
    if own is None:
        text.headline(place, "Has ", sentences.name(scope.model), " stored its facts on the subjects’ names?")
        return
    rows = own.drop_duplicates("attribute", keep="last")
    mean = rows[["accuracy", "train_accuracy", "baseline"]].mean()
    names = rows["attribute"].tolist()
    probed = ["the ", sentences.name(names[0])] if len(names) == 1 else ["an attribute"]
    text.headline(
        place,
        *("From the name alone, a probe reads ", *probed, " in ", sentences.name(scope.model)),
        f" for {percent(mean['accuracy'])} of the held-out subjects{', on average' * (len(names) > 1)}.",
        aside=f"This is the mean over {listing(names)}. "
        * (len(names) > 1)
        + f"The majority guess gets {percent(mean['baseline'])}. On the subjects that it was fitted "
        f"on, the probe gets {percent(mean['train_accuracy'])}."
        + " Where a whole value is not probed, its first token counts."
        * (rows["target"].nunique() > 1),
    )
