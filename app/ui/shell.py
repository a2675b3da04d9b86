"""What surrounds every page: the navigation, the sidebar and the style."""

from collections.abc import Callable

import streamlit as st

from app import loaded
from app.ui import cards, model_picker, sidebar, text
from app.ui.screens import biographies, directions, patch, probes, retrieval, similarity, train
from app.views import Scope
from interp.workspace import Workspace, shipped

ANALYSES: dict[str, tuple[Callable[[Scope], None], str]] = {
    "Retrieval": (retrieval.show, ":material/fact_check:"),
    "Patch": (patch.show, ":material/swap_horiz:"),
    "Directions": (directions.show, ":material/north_east:"),
    "Similarity": (similarity.show, ":material/join_inner:"),
    "Probes": (probes.show, ":material/troubleshoot:"),
    "Biographies": (biographies.show, ":material/menu_book:"),
}


def run() -> None:
    assets = shipped("assets")
    st.set_page_config(page_icon=assets / "icon.svg", layout="wide", initial_sidebar_state=270)
    st.logo(assets / "logo.svg", icon_image=assets / "icon.svg")
    st.html(assets / "style.css")
    icons = {title: icon for title, (_, icon) in ANALYSES.items()}
    if not Workspace.current().read_only:
        icons["Train"] = ":material/model_training:"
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


def prepare(title: str) -> Callable[[], None]:
    """Draws the sidebar, and returns the page's body. A control inside a page would be new on each."""
    if title == "Train":
        return train.show
    scope = sidebar.scope()

    def body() -> None:
        banner = st.empty()
        if scope.interventions:
            banner.html(text.markup("Under ", *(text.name(one, "under") for one in scope.interventions)))
        ANALYSES[title][0](scope)

    return body
