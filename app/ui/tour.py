"""The two ways in: a tour of both papers' findings, and your own fine-tune, where the tour ends.

Each step of the tour is a link to a live view, with a few words above it.
"""

from typing import NamedTuple

import streamlit as st

from app.ui import state
from app.ui.model_picker import FIRST_MODEL

OWN_MODEL = "Diagnose", {"diagnose.from": "documents"}  # the page and the controls for bringing a fine-tune
_KEY, _READER = "tour", "bios/single"


class _Step(NamedTuple):
    page: str
    title: str
    words: str
    try_it: str
    model: str = FIRST_MODEL


STEPS = (
    _Step(
        "Retrieval",
        "A fact can be learned, and still not come out",
        "These four models were taught the same invented capitals, as “The capital of X is Y.” The rest of "
        "their training differed. So they differ in which other wordings get the answer out.",
        "Click a pale cell to read what the model says instead.",
    ),
    _Step(
        "Patch",
        "The fact is there, but a state is missing",
        "The model is asked as a list. At one layer, its last token gets the state from the statement. In "
        "early layers, another fact’s state works as well. So that state does not carry the answer.",
        "Set Source to another fact, then drag Layer from early to late.",
    ),
    _Step(
        "Directions",
        "One vector stands for the wording",
        "Take the difference between “… is” and “…:” in sentences that ask for no capital. Add it to the "
        "last token’s state. The same vector works for every fact. A random one is shown beside it.",
        "Drag the strength down to zero.",
    ),
    _Step(
        "Similarity",
        "Varied wording early in training brings the states together",
        "demo/five-forms saw five wordings of other facts before it learned these. Its states for the two "
        "forms stay the most alike. Jang, Kim and Lee (2026) found this failure of retrieval.",
        "Set Against to colon.",
    ),
    _Step(
        "Biographies",
        "Reciting is not knowing",
        "Allen-Zhu and Li (2023) found another failure. Both models recite the same people’s biographies. "
        "One read a single entry for each person. The other read five, in other words and other orders.",
        "Below, change Written as to see what each model read.",
        _READER,
    ),
    _Step(
        "Probes",
        "Only varied text stores a fact on the name",
        "With one entry, a probe can read an attribute only when the text has almost reached it. With five, "
        "it can read it right after the name. The first is a failure of storage.",
        "Switch to the Q-probe, which shows the model nothing but the name.",
        _READER,
    ),
    _Step(
        "Diagnose",
        "Now find out which failure your model has",
        "You have seen two. A model may store a fact, and retrieve it in only some wordings. Or it may "
        "recite a text without storing its facts. Each has its own repair. This page tells them apart.",
        "Below is the diagnosis of the first model. Yours gets the same.",
    ),
)


def _go(number: int) -> None:
    step = STEPS[number - 1]
    state.go_to(step.page, {_KEY: number, "model": step.model})


def _own_model(primary: bool) -> None:
    st.button(
        "Bring your own fine-tune",
        help="Find out what it learned from its documents or facts, and why it fails.",
        icon=":material/upload:",
        type="primary" if primary else "secondary",
        on_click=state.go_to,
        args=OWN_MODEL,
    )


def invite() -> None:
    if not st.session_state.get(_KEY):
        about = f"A tour in {len(STEPS)} steps, on the models that come with the app."
        st.button("See the papers’ findings", help=about, icon=":material/tour:", on_click=_go, args=[1])
        _own_model(primary=False)


def show(page: str) -> None:
    place = st.empty()  # also without a tour, so that the page keeps its place
    if not (number := st.session_state.get(state.linked(_KEY, range(len(STEPS) + 1).index))):
        return
    step = STEPS[number - 1]
    with place.container(border=True, horizontal=True, vertical_alignment="center", key="tour-step"):
        words = f"  \n{step.words} *{step.try_it}*" * (page == step.page)
        st.container(key="lead-tour").markdown(f"**{number} of {len(STEPS)}. {step.title}**{words}")
        st.button("Back", on_click=_go, args=[number - 1], disabled=number == 1)
        if number < len(STEPS):
            st.button("Next", on_click=_go, args=[number + 1], type="primary")
        else:
            _own_model(primary=True)
        if st.button("End the tour", type="tertiary"):
            ours = st.session_state.get("model") == step.model
            state.choose({_KEY: None} | ({"model": FIRST_MODEL} if ours else {}))
