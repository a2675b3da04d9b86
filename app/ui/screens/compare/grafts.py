"""Grafting: which layers, parts and tokens carry the difference in the facts, and which the harm?"""

import math
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import Scope, View
from app.text import glossary, sentences
from app.ui import cards, charts, pickers, sharing, text, waiting
from app.ui.screens.compare import base_picker
from app.ui.state import kept
from interp import figures
from interp.figures.style import model_label, percent

_HEIGHT, _WINDOWS, _USUAL_FACTS = 320, 6, 40
_ENDS = "embedding+unembedding"
_PARTS = {"apart": "Attention, MLP", "attention+mlp": "Both at once", _ENDS: "Embeddings"}
_GRAFTED = {"apart": ["attention", "mlp"], _ENDS: ["embedding", "unembedding", _ENDS]}
_NOUNS = {"attention": "attention", "mlp": "the MLP", "attention+mlp": "attention and the MLP"}
_NOUNS |= {"embedding": "the embedding", "unembedding": "the unembedding", _ENDS: "both embeddings"}
_AT = {"all": "Every token", "subject": "Subject", "last": "Last token"}
_AT |= {"subject+last": "Subject and last", "other": "Other tokens"}
_PLACES = {"all": "", "subject": " at the subject", "last": " at the last token"}
_PLACES |= {"subject+last": " at the subject and the last token", "other": " at the other tokens"}


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    scope, other, is_base = base_picker.pick(scope, controls)
    with controls:
        # Arms have met the same facts, and differ in the forms that they fail on.
        usual = "list" if scope is base_picker.EXAMPLE else pickers.telling_forms(scope)[not is_base]
        form = pickers.form("Ask as", "graft.form", usual, scope.facts.read())
        hosts = {False: model_label(other), True: model_label(scope.model)}
        hosts = hosts if is_base else dict(reversed(hosts.items()))
        about = "The host. It gets the other model’s weights."
        reverse = pickers.choice("Graft into", hosts, f"graft.reverse.{is_base}", about, 200)
        depth = waiting.layers(scope)
        grafts = _pick_grafts(depth)
        most = pickers.number(
            "Facts", "graft.most", _USUAL_FACTS, min_value=1, step=20, help=glossary.FACT_SAMPLE, width=110
        )
    shared = _sampled(scope, most).view("graft", source_model=other, form=form, reverse=reverse, harm_text="")
    frame = waiting.result(view := shared.given(**grafts), "Grafting")
    best = _strongest(frame)
    names = ["the base", "the fine-tune"] if is_base else [model_label(other), model_label(scope.model)]
    _headline(top, frame, best, form, *(names[::-1] if reverse else names))
    cells = list(zip(frame["part"], frame["layer"].tolist(), strict=True))
    spot = pickers.clicked("graft.chosen", cells, (best["part"], int(best["layer"])))
    before, after = best[["donor", "baseline"] if reverse else ["baseline", "donor"]]
    if is_base and after <= before:
        cards.note(
            f"In this form the fine-tune gets {percent(after)} of these facts and its base "
            f"{percent(before)}. To see where it keeps what it learned, choose its own facts in the sidebar, "
            "and a form that it knows."
        )
    title = "Where the facts are" if is_base and after > before else "Which weights change the answers"
    left, right = st.columns(2)
    with left, cards.card("graft", title, glossary.GRAFT) as header:
        metric = (
            "nll" if pickers.toggle("NLL", "graft.nll", place=header, help=glossary.GRAFT_NLL) else "accuracy"
        )
        figure = figures.by_graft(frame, metric)
        sharing.offer(header, "graft", frame, figure, [view], f"by_graft(frame, {metric!r})")
        charts.show(figure, "graft-curves", _HEIGHT, spot, _choose)
        cards.notes(frame)
    with right:
        _replies(view, frame.iloc[cells.index(spot)])
    left, right = st.columns(2)
    with left:
        _by_position(shared, depth)
    with right:
        _harm(view, spot)


def _pick_grafts(depth: int) -> dict[str, Any]:
    """The embeddings belong to no layer, and act at every token."""
    chosen = pickers.choice("Parts", _PARTS, "graft.parts", glossary.GRAFT_PARTS, 160)
    parts = {"parts": _GRAFTED.get(chosen, [chosen])}
    if chosen == _ENDS:
        return parts
    position = pickers.choice("At", _AT, "graft.at", glossary.GRAFT_AT, 165)
    first = max(depth // _WINDOWS, 1)
    window = pickers.number(
        "Window", f"graft.window.{depth}", first, min_value=1, help=glossary.GRAFT_WINDOW, width=110
    )
    return parts | {"window": window, "positions": [position]}


def _sampled(scope: Scope, most: int) -> Scope:
    return scope.but(facts=scope.facts.but(most=min(scope.facts.most or most, most)))


def _choose(spot: charts.Spot) -> None:
    st.session_state["graft.chosen"] = spot


def _strongest(frame: pd.DataFrame) -> "pd.Series[Any]":
    """The graft that moves the accuracy most; of equals, the one that moves the NLL most."""
    moved = frame.assign(by=(frame["accuracy"] - frame["baseline"]).abs().round(9))
    moved["then"] = (frame["nll"] - frame["baseline_nll"]).abs()
    return moved.sort_values(["by", "then"], ascending=False, kind="stable").iloc[0]


def _layers(row: "pd.Series[Any]") -> list[int] | None:
    if row["part"] in _GRAFTED[_ENDS]:
        return None
    return list(range(int(row["layer"]), int(row["layers"].rpartition("-")[2]) + 1))


def _site(row: "pd.Series[Any]") -> str:
    if not (layers := _layers(row)):
        return _NOUNS[row["part"]]
    span = f"layers {layers[0]} to {layers[-1]}" if len(layers) > 1 else f"layer {layers[0]}"
    return f"{_NOUNS[row['part']]} of {span}"


def _headline(
    place: DeltaGenerator, frame: pd.DataFrame, best: "pd.Series[Any]", form: str, host: str, donor: str
) -> None:
    action = f"Grafting {_site(best)} from {donor} into {host}{_PLACES[best['position']]}"
    text.headline(
        place,
        sentences.effect(action, form, best, best["random"], "change of that size"),
        aside=f"A random change of the same size gives {percent(best['random'])}, and {donor} itself gets "
        f"{percent(best['donor'])}. "
        + "No other graft here moves the accuracy more. " * (len(frame) > 1)
        + f"n = {best['n']:,}.",
    )


def _replies(view: View, row: "pd.Series[Any]") -> None:
    with cards.card("grafted", f"With {_site(row)}", glossary.HIT) as header:
        cell = view.given(parts=[row["part"]], layers=_layers(row), control=False, each=True)
        each = waiting.result(cell, "Grafting")
        after, before = sentences.share(row.to_dict()), percent(row["baseline"])
        summary = f"Accuracy is {after} with the graft, and {before} without."
        sharing.offer(header, "grafted-answers", each, views=[cell], summary=summary)
        st.caption(text.plain(summary))
        columns = ["subject", "answer", "baseline_output", "output", "hit"]
        cards.rows(each, columns, _HEIGHT, baseline_output="host", output="grafted")


def _by_position(view: View, layers: int) -> None:
    with cards.card("graft-tokens", "At which tokens, with every layer grafted", glossary.GRAFT_AT) as header:
        positions = ["subject", "last", "subject+last", "other", "all"]
        view = view.given(parts=["attention+mlp"], window=layers, positions=positions)
        frame = waiting.result(view, "Grafting")
        sharing.offer(
            header, "graft-tokens", frame, figure := figures.by_graft(frame), [view], "by_graft(frame)"
        )
        charts.show(figure, "graft-token-bars", _HEIGHT)


def _harm(view: View, spot: charts.Spot) -> None:
    with cards.card("graft-harm", "Where the harm is", glossary.HARM) as header:
        typed = st.text_area(
            "Text",
            height=68,
            placeholder="Type a text that the model should not get worse at. Until then, it is five ordinary "
            "paragraphs.",
            label_visibility="collapsed",
            **kept("graft.text", ""),
        )
        # The loss depends on neither the facts nor the interventions, so one fact will do.
        view = view.but(scope=_sampled(view.scope, 1).but(interventions=()))
        view = view.given(positions=["all"], harm_text=typed if typed and typed.strip() else None)
        frame = waiting.result(view, "Measuring the harm")
        if frame["text_loss"].isna().all():
            cards.note(
                "This model’s tokenizer lacks the words of ordinary text. Type a text that it can read."
            )
            return
        figure = figures.by_graft(frame, "text_loss")
        sharing.offer(
            header,
            "graft-harm",
            frame.filter(regex="layer|part|loss"),
            figure,
            [view],
            "by_graft(frame, 'text_loss')",
        )
        charts.show(figure, "graft-harm-curves", _HEIGHT - 30, spot, _choose)
        guessing = math.log(frame.attrs["vocabulary"])
        if frame["baseline_text_loss"].iloc[0] > guessing:
            cards.note(
                f"The host predicts this text worse than a uniform guess ({guessing:.1f} nats), so these "
                "changes say little. Type a text like those that it was trained on."
            )
