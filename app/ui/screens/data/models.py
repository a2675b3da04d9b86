"""Adding a model under a short name."""

from pathlib import PurePath
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import Scope
from app.text import glossary, sentences
from app.ui import cards, model_picker, state, text, waiting
from app.workflows import saved
from interp.base.errors import InputError, size
from interp.base.memory import free_bytes
from interp.store import added_models, shared_models
from interp.store.checkpoints import shipped_models

_SHARING = "Any browser that reaches this server can then explore the model, and the facts that came with it."


def show(scope: Scope, top: DeltaGenerator) -> None:
    left, right = st.columns([5, 6])
    with left, cards.card("add-model", "Add a model"):
        _form()
    with right, cards.card("models", "Your models"):
        for name in added_models.files():
            with cards.guard(name), st.container(horizontal=True, vertical_alignment="center"):
                if state.pressed(
                    ":material/close:", f"data.remove.{name}", help=glossary.FORGET, type="tertiary"
                ):
                    saved.remove("models", name)
                    model_picker.forget(name)
                if own := added_models.read(name):
                    st.html(
                        sentences.markup(
                            sentences.name(name), " ", own.source, f", from {own.base}" * bool(own.base)
                        )
                    )
        if not added_models.files():
            st.caption("None yet. Models that you train here appear in the sidebar by themselves.")
    with right, cards.card("shared", "Shared with visitors", _SHARING):
        _sharing()
    model = waiting.model(scope)
    count = model.backend.shape.parameters
    text.headline(
        top,
        sentences.name(scope.model),
        f" has {count / 1e6:,.1f} million parameters in {model.layers} layers of width {model.width}.",
        aside=f"It takes {size(model.size)} on {' and '.join(model.places)}, hooked by "
        f"{model.backend.name}. This machine has {size(free_bytes())} free.",
    )


def _sharing() -> None:
    now = list(shared_models.models())
    offered = [name for name in model_picker.names() if name not in {one.name for one in shipped_models()}]

    def changed() -> None:
        with cards.guard("data.sharing"):
            for name in set(now) ^ set(st.session_state["data.shared"]):
                (shared_models.remove if name in now else saved.share)(name)

    st.session_state["data.shared"] = now
    st.multiselect(
        "Shared models",
        list(dict.fromkeys([*offered, *now])),
        key="data.shared",
        on_change=changed,
        placeholder="None: visitors have only the shipped models",
        label_visibility="collapsed",
        select_all=False,
    )


def _form() -> None:
    def field(label: str, key: str, **more: Any) -> str:
        return (st.text_input(label, **more, **state.remembered(f"data.{key}")) or "").strip()

    source = field(
        "Where it is", "source", help=glossary.SOURCE, placeholder="NAME, NAME@REVISION or a folder"
    )
    base = field("Its base model", "base", help=glossary.ADAPTED, placeholder="optional")
    name = field("Call it", "name", placeholder=(usual := PurePath(source).name))
    pickle = st.toggle("Allow pickles", key="data.pickle", help=glossary.PICKLE)
    wanted = added_models.Added(source, base or None, pickle)
    if state.pressed("Add the model", "data.add-model", (wanted, name), type="primary"):
        if not source:
            raise InputError("Say where the model is: a Hugging Face name, or a folder on the server.")
        st.session_state["data.adding"] = wanted
    if st.session_state.get("data.adding") == wanted:  # it outlasts the question about a download
        name = saved.keep_model(wanted, name or usual)
        del st.session_state["data.adding"]
        state.choose({"model": name})
