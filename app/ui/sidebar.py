"""What follows the user from page to page: the model, the facts and the stack of interventions."""

from typing import Literal

import streamlit as st

from app import shelf
from app.ui import fact_picker, glossary, model_picker, pickers, stack
from app.views import Scope
from interp.forms import Chat
from interp.scoring import Match

_PRECISIONS = {name: name for name in ("float32", "bfloat16", "float16", "float64")}
_RULES: dict[Match, str] = {"auto": "usual", "word": "word", "prefix": "prefix", "contains": "contains"}
_BACKENDS: dict[Literal["transformer-lens", "nnsight"], str] = {
    "transformer-lens": "TransformerLens",
    "nnsight": "nnsight",
}


def scope() -> Scope:
    """A model or facts that cannot be had raise an InputError, after the control that mends it."""
    with st.sidebar:
        model, tested = model_picker.pick()
        left, right = st.columns(2, gap="xsmall")
        with left:
            dtype = pickers.choice("Precision", _PRECISIONS, "dtype", "Whatever the file holds.", "stretch")
        with right:
            match = pickers.choice("Hit rule", _RULES, "match", glossary.MATCH, "stretch")
        with st.popover("Backend and chat", icon=":material/tune:", type="tertiary"):
            backend = pickers.switch("Backend", _BACKENDS, "backend", glossary.BACKEND)
            chat = _chat()
        if on := ["on nnsight"] * (backend == "nnsight") + ["in the chat template"] * bool(chat):
            st.caption(f"Asked {' and '.join(on)}.")
        chosen = Scope(
            model=model,
            facts=fact_picker.pick(tested),
            match=match,
            dtype=dtype,
            backend=backend,
            forms=tuple(shelf.forms().values()),
            chat=chat,
        )
        return chosen.but(interventions=stack.edit(chosen))


def _chat() -> Chat | None:
    if not st.toggle("Put every form into the chat template", key="chat", help=glossary.CHAT, **pickers.KEPT):
        return None
    system = st.text_area("System prompt", key="chat.system", height=68, **pickers.KEPT)
    return Chat(system or "", st.text_input("Start of the reply", key="chat.reply", **pickers.KEPT) or "")
