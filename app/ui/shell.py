"""What surrounds every page: the navigation, the sidebar and the style."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from app import loaded
from app.ui import cards, model_picker, sidebar
from app.ui.screens import directions, patch, probes, retrieval, similarity, train
from app.views import Scope
from interp.workspace import Workspace, shipped

ANALYSES: dict[str, tuple[Callable[[Scope], None], str]] = {
    "Retrieval": (retrieval.show, ":material/fact_check:"),
    "Patch": (patch.show, ":material/swap_horiz:"),
    "Directions": (directions.show, ":material/north_east:"),
    "Similarity": (similarity.show, ":material/join_inner:"),
    "Probes": (probes.show, ":material/troubleshoot:"),
}


def run() -> None:
    assets = shipped("assets")
    st.set_page_config(page_icon=assets / "icon.svg", layout="wide", initial_sidebar_state=270)
    st.logo(assets / "logo.svg", icon_image=assets / "icon.svg")
    st.html(assets / "style.css")
    pages = {
        title: st.Page(partial(analysis, show), title=title, icon=icon, url_path=title.lower())
        for title, (show, icon) in ANALYSES.items()
    }
    if not Workspace.current().read_only:
        pages["Train"] = st.Page(training, title="Train", icon=":material/model_training:", url_path="train")
    page = st.navigation(list(pages.values()), position="top")
    if wanted := st.session_state.pop(model_picker.WANTED_PAGE, None):
        st.switch_page(pages[wanted])
    st.set_page_config(page_title=f"{page.title} · recallscope")
    page.run()
    loaded.warm_up()


def analysis(show: Callable[[Scope], None]) -> None:
    with cards.guard("page"):
        show(sidebar.scope())


def training() -> None:
    with cards.guard("page"):
        train.show()
