"""From the documents to a plan, and the button that starts it."""

from dataclasses import dataclass

import streamlit as st

from app.compute import model_cache, results
from app.compute.views import Scope
from app.text.quantities import duration
from app.ui import pickers, state, text, waiting
from app.ui.screens.diagnose import sources
from app.workflows import repairing
from training.runs.placement import Placement
from training.workers import control
from training.workers.repairing import seconds_needed

ABOUT = (
    "The model in the sidebar is diagnosed on its documents, and the findings decide what it is trained on. "
    "The repair is a copy: your model is not changed."
)
_REFUSALS = "Also teach it to say that it does not know a subject that it was never taught."
_CONTROL = "Also train a copy on the documents alone, to compare with. It doubles the time."


@dataclass
class _Asked:
    key: str = ""  # of the diagnosis that the user asked for last


def show(scope: Scope) -> None:
    with (row := pickers.row()):
        if (chosen := sources.pick()) is None:
            st.caption("Choose your model in the sidebar, and its documents here.", width="content")
            return
        refusals = pickers.toggle("Refusals", "repair.refusals", help=_REFUSALS)
        with_control = pickers.toggle("Control", "repair.control", True, help=_CONTROL)
    request = repairing.Request(scope, chosen, refusals, with_control)
    asked, key = state.of_tab(_Asked), results.key(request.diagnosis())
    if results.known(key) is None and asked.key != key:  # a diagnosis takes minutes, so it waits for a button
        if state.pressed("Diagnose and plan", "repair.plan", key, place=row, type="primary"):
            asked.key = key
            st.rerun(scope="app")
        return
    diagnosis = waiting.result(request.diagnosis(), "Writing the exam and diagnosing")
    cure, placement = request.cure(diagnosis), Placement.of(device=scope.device)
    if state.pressed(
        "Repair", "repair.begin", cure.recipe, place=row, type="primary", icon=":material/play_arrow:"
    ):
        model_cache.release_large()
        control.start(cure.recipe, placement)
        st.rerun(scope="app")
    with st.expander(
        f"The plan: about {duration(seconds_needed(cure.recipe, placement))}", not repairing.runs()
    ):
        st.markdown(text.plain(" ".join(repairing.findings(diagnosis))))
        st.markdown("\n".join(f"- {text.plain(step)}" for step in cure.steps))
