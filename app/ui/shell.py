"""What surrounds every page: the navigation, the sidebar and the style."""

from collections.abc import Callable

import streamlit as st

from app import loaded
from app.ui import cards, model_picker, sidebar, text
from app.ui.screens import (
    biographies,
    data,
    diagnose,
    directions,
    patch,
    probes,
    retrieval,
    similarity,
    train,
)
from app.views import FactSet, Scope
from interp.workspace import Workspace, shipped

ANALYSES: dict[str, tuple[Callable[[Scope], None], str]] = {
    "Retrieval": (retrieval.show, ":material/fact_check:"),
    "Patch": (patch.show, ":material/swap_horiz:"),
    "Directions": (directions.show, ":material/north_east:"),
    "Similarity": (similarity.show, ":material/join_inner:"),
    "Probes": (probes.show, ":material/troubleshoot:"),
    "Biographies": (biographies.show, ":material/menu_book:"),
    "Diagnose": (diagnose.show, ":material/stethoscope:"),
}


def run() -> None:
    assets = shipped("assets")
    st.set_page_config(page_icon=assets / "icon.svg", layout="wide", initial_sidebar_state=270)
    st.logo(assets / "logo.svg", icon_image=assets / "icon.svg")
    st.html(assets / "style.css")
    icons = {title: icon for title, (_, icon) in ANALYSES.items()}
    if not Workspace.current().read_only:
        icons |= {"Train": ":material/model_training:", "Data": ":material/database:"}
    pages = {
        title: st.Page(
            lambda: body(), title=title, icon=icon, url_path=title.lower(), default=title == "Retrieval"
        )
        for title, icon in icons.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    if wanted := st.session_state.pop(model_picker.WANTED_PAGE, None):
        st.switch_page(pages[wanted])
    st.set_page_config(page_title=f"{page.title} · recallscope")
    with cards.guard("page"):
        body = prepare(page.title)
        page.run()
    loaded.warm_up()


def _data() -> Callable[[], None]:
    """It also opens when the model or the facts in hand do not, since this is where they are mended."""
    scope = Scope(model=model_picker.FIRST_MODEL, facts=FactSet(model=model_picker.FIRST_MODEL))
    with cards.guard("sidebar"):
        scope = sidebar.scope()
    return lambda: data.show(scope)


def prepare(title: str) -> Callable[[], None]:
    """Draws the sidebar, and returns the page's body. A control inside a page would be new on each."""
    if title == "Train":
        return train.show
    if title == "Data":
        return _data()
    scope = sidebar.scope()

    def body() -> None:
        banner = st.empty()
        if scope.interventions:
            banner.html(text.markup("Under ", *(text.name(one, "under") for one in scope.interventions)))
        ANALYSES[title][0](scope)

    return body
