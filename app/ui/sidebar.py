"""What follows the user from page to page: the model, the facts and the stack of interventions."""

import os
from dataclasses import dataclass
from typing import Literal

import streamlit as st

from app.compute.views import FactSet, Scope
from app.text import glossary
from app.ui import DEVICE_VARIABLE, cards, fact_picker, model_picker, pickers, precisions, stack, state, text
from app.ui.state import kept
from interp.base import hardware
from interp.base.footprint import AUTO
from interp.base.workspace import READ_ONLY_VARIABLE, Workspace
from interp.data.forms import Chat
from interp.data.scoring import Match

_VISITOR = (
    "You are a visitor. To be the owner, open the link with the token that `recallscope serve` printed."
)
_READ_ONLY = "Everybody is a visitor on this server. To use your own models, run `recallscope serve`."
_PRECISIONS = "float32", "bfloat16", "float16", "float64"
_RULES: dict[Match, str] = {"auto": "usual", "word": "word", "prefix": "prefix", "contains": "contains"}
_BACKENDS: dict[Literal["transformer-lens", "nnsight"], str] = {
    "transformer-lens": "TransformerLens",
    "nnsight": "nnsight",
}
_FIRST = Scope(model=model_picker.FIRST_MODEL, facts=FactSet(model=model_picker.FIRST_MODEL))


@dataclass
class _Last:
    scope: Scope = _FIRST


def visitor_line() -> str:
    return _READ_ONLY if os.environ.get(READ_ONLY_VARIABLE) else _VISITOR


def scope() -> Scope:
    """A model or facts that cannot be had raise an InputError, after the control that mends it."""
    with st.sidebar:
        if Workspace.current().read_only:
            st.caption(visitor_line())
        model, tested = model_picker.pick()
        device, dtypes = _device()
        left, right = st.columns(2, gap="xsmall")
        with left:
            precision = precisions.pick(dtypes)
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
            device=device,
            backend=backend,
            forms=tuple(pickers.saved_forms().values()),
            chat=chat,
            **precision,
        )
        last = state.of_tab(_Last).scope = chosen.but(interventions=stack.edit(chosen))
    return last


def forgiving() -> Scope:
    """For the page where a model or facts are mended, which must open even when they do not."""
    st.session_state.pop(pickers.LINKED_FORMS, None)  # or they would hide an edit that is made there
    with cards.guard("sidebar"):
        return scope()
    return _FIRST


def unchanged() -> Scope:
    """For a page without these controls: what was chosen last."""
    return state.of_tab(_Last).scope


def _device() -> tuple[str | None, list[str]]:
    """None stands for the machine's default. With it come the precisions that the device has."""
    served, found = os.environ.get(DEVICE_VARIABLE), hardware.present_so_far() or hardware.Hardware()
    found = hardware.present(served) if served not in (None, "cpu", AUTO) else found
    spread = hardware.Device(name=AUTO, label="all, and the disk")
    offered = len(found.devices) > 1 or AUTO in (served, st.session_state.get("device"))
    every = [*found.devices, *[spread] * offered]
    devices = {one.name: one for one in sorted(every, key=lambda one: one.name != served)}
    name, place = next(iter(devices)), st.container()
    if found.note:
        place.caption(text.plain(found.note))
    if len(devices) > 1 and not Workspace.current().read_only:
        name = place.selectbox(
            "Device",
            list(devices),
            format_func=lambda name: f"{name}: {devices[name].label}",
            help=glossary.DEVICE,
            **state.remembered("device"),
        )
    usual = name == found.devices[0].name and not served
    return None if usual else name, [one for one in _PRECISIONS if one in devices[name].precisions]


def _chat() -> Chat | None:
    if not pickers.toggle("Put every form into the chat template", "chat", help=glossary.CHAT):
        return None
    system = st.text_area("System prompt", height=68, **kept("chat.system", ""))
    return Chat(system or "", st.text_input("Start of the reply", **kept("chat.reply", "")) or "")
