"""Documents with each token shaded by its gain over the base, and with facts that can be clicked."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import streamlit as st

from app.text import sentences, shading
from app.ui import components, pickers

Style: TypeAlias = Literal["good", "mostly", "partly", "bad", "worse"]

PAGE = 60  # documents


def page_of(
    documents: Sequence[Mapping[str, Any]], facts: Mapping[str, Mapping[Any, Any]], key: str
) -> list[Mapping[str, Any]]:
    """The documents that the user has turned to. Each of `facts` is on some page."""
    every = shading.with_the_rest(documents, facts)
    pages = {at: f"{at + 1} to {min(at + PAGE, len(every))}" for at in range(0, len(every), PAGE)}
    first = pickers.choice("Documents shown", pages, key) if len(pages) > 1 else 0
    return every[first : first + PAGE]


def show(
    documents: Sequence[Mapping[str, Any]],
    states: Mapping[str, tuple[Style, str]],
    key: str,
    height: int,
    default: str,
) -> str:
    """Returns the id of the chosen fact. `states` has each fact's style and label, by its id."""

    def last_click() -> dict[str, Any]:
        return dict(st.session_state.get(key, {}).get("click") or {})

    def clicked() -> None:
        if fact := last_click().get("fact"):
            st.session_state[place] = fact

    chosen = pickers.clicked(place := f"{key}.chosen", states, default)
    drawn = [
        {"name": one["name"], "question": one["question"], "runs": shading.runs(one, states)}
        for one in documents
    ]
    data = {
        "documents": json.dumps(drawn),
        "chosen": chosen,
        "height": height,
        "heard": last_click().get("id"),
    }
    components.mount("documents", key, data, on_click_change=clicked)
    return chosen


def legend(states: Mapping[str, tuple[Style, str]], *, shaded: bool) -> None:
    own = list(states.values())
    kinds = sorted(set(own), key=lambda state: (get_args(Style).index(state[0]), state[1]))
    parts = [sentences.name(f"{own.count(state):,} {state[1]}", f"fact {state[0]}") for state in kinds]
    scale = f"likelier than in the base, up to {shading.FULL_SHADE:g} nats"
    parts += [sentences.name(scale, "gained"), sentences.name("less likely", "lost")] * shaded
    st.html(sentences.paragraph("legend", *parts))
