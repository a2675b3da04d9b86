"""Linear probes: at which layer can a column of the facts be read off the state, and in which forms?"""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import FactSet, Scope
from app.text import glossary, sentences
from app.ui import cards, charts, model_picker, pickers, sharing, text, waiting
from interp import figures
from interp.data.forms import RECITE, usual_form
from interp.figures.style import percent

_HEIGHT = 420
_EXAMPLE = "demo/statements"
_CENTRE = "Subtract each form’s mean state first. A constant offset between two forms then does not count."


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    if model_picker.is_unchosen(scope):
        cards.note(
            f"A probe needs answers that recur, and each capital of {scope.model} occurs once. So this is "
            f"{_EXAMPLE}, which also learned the same countries’ currencies."
        )
        scope = scope.but(model=_EXAMPLE, facts=scope.facts.but(model=_EXAMPLE))
    taught = usual_form(facts := scope.facts.read())
    with controls:
        targets = _targets(scope.facts)
        about = "A relation’s answer, or another column of the facts. Many subjects must share each value."
        names = {name: name for name in targets}
        facts_for_it, target = targets[pickers.choice("Predict", names, f"probe.{'+'.join(names)}", about)]
        form = pickers.form("Fit on", "probe.form", taught, facts)
        position = pickers.position("probe.at", 130)
        usual = ["question"] if taught == RECITE else ["list", "colon", "possessive"]
        others = pickers.forms("Also test on", f"probe.others.{taught}", usual, facts)
        centre = pickers.toggle("Centre", "probe.centre", help=_CENTRE)
    tested = list(dict.fromkeys([form, *others]))
    view = scope.but(facts=facts_for_it).view(
        "probe", form=form, test_forms=tested, target=target, position=position, centre=centre
    )
    frame = waiting.result(view, "Probing")
    own = frame[frame["test_form"] == form]
    _headline(top, frame, own)
    left, right = st.columns(2)
    with left, cards.card("probe", f"Fitted and tested on {form}", glossary.PROBE) as header:
        figure, views = figures.by_layer(own), [view.given(test_forms=[form])]
        sharing.offer(header, "probe", own, figure, views, "by_layer(frame)")
        charts.show(figure, "probe-curves", _HEIGHT)
        cards.notes(frame)
    with right, cards.card("cross", "Tested on other forms", glossary.CROSS_FORM) as header:
        pickers.require(tested[1:], "other form to test on")
        sharing.offer(
            header, "cross-form-probe", frame, figure := figures.by_layer(frame), [view], "by_layer(frame)"
        )
        charts.show(figure, "cross-curves", _HEIGHT)


def _targets(chosen: FactSet) -> dict[str, tuple[FactSet, str]]:
    """By name, the facts and their column. Those whose values recur, as a probe needs, come first."""
    facts, found = chosen.read(), {}
    for relation in dict.fromkeys([*facts.relations, *chosen.everything().relations]):
        if chosen.split in (None, *chosen.everything().where(relation=relation).splits):
            found[relation] = chosen.but(relation=relation), "answer"
    columns = dict.fromkeys(name for fact in facts for name in fact.columns)
    found |= {f"{name} (column)" if name in found else name: (chosen, name) for name in columns}

    def is_unique(name: str) -> bool:
        own, column = found[name]
        values = [fact.to_row().get(column) for fact in own.read()]
        return not 1 < len(set(values)) <= len(values) / 3

    return {name: found[name] for name in sorted(found, key=is_unique)}


def _headline(place: DeltaGenerator, frame: pd.DataFrame, own: pd.DataFrame) -> None:
    """Of the last layer, since picking the best one would flatter the probe."""
    last = own.iloc[-1]
    chance = max(last["baseline"], last["shuffled"])
    verdict = "" if last["low"] > chance else ", which is not clearly above chance"
    rest = frame[(frame["layer"] == last["layer"]) & (frame["test_form"] != last["test_form"])]
    across = ", ".join(f"{percent(row.accuracy)} on {row.test_form}" for row in rest.itertuples())
    text.headline(
        place,
        *("At the last layer, a probe reads the ", sentences.name(last["attribute"])),
        f" of {percent(last['accuracy'])} of {last['n']:,} held-out facts{verdict}.",
        aside=f"The majority guess gets {percent(last['baseline'])}, "
        f"and shuffled labels {percent(last['shuffled'])}."
        + f" The same probe gets {across}."
        * bool(across),
    )
