"""Beside each figure: its CSV, and a dialog to pin it, link to it, or take it as code or an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from app.compute.views import View
from app.export import findings, links, report
from app.export.snapshots import Shown
from app.ui import cards, fragments, runtime, screens, sidebar, state, text, waiting
from app.workflows import saved
from interp.base.workspace import Workspace
from interp.store import shared_models
from interp.store.checkpoints import public_models

_WANTED = "share.wanted"
_LONGEST_CODE = 20_000  # characters that are drawn


@dataclass
class _Offers:
    """The page's headline is about the first figure that it offers."""

    first: str = ""
    frame: pd.DataFrame | None = None
    views: list[View] = field(default_factory=list)
    wanted: Shown | None = None
    note: str = ""


def leading() -> pd.DataFrame | None:
    """The numbers of the page's first figure."""
    return state.of_run(_Offers).frame


def offer(
    place: Any,
    name: str,
    frame: pd.DataFrame,
    figure: go.Figure | None = None,
    views: Sequence[View] = (),
    call: str = "",
    *,
    title: str = "",
    part: str = "",
    csv: bool = True,
    query: str = "",
    summary: str = "",
) -> None:
    """See `Shown`. The CSV has the whole frame, and a finding only the rows that `query` leaves in view."""
    if csv:
        cards.download(place, frame, name)
    about = "Share: pin it, copy its link, copy it as Python, or save it as SVG or PNG"
    want = st.session_state.update
    pressed = place.button(
        ":material/ios_share:", f"share.{name}", about, want, [{_WANTED: name}], type="tertiary"
    )
    if pressed and runtime.is_fragment_run():
        st.rerun(scope="app")
    offers = state.of_run(_Offers)
    offers.views += views
    if not offers.first:
        offers.first, offers.frame = name, frame
    if st.session_state.get(_WANTED) == name:
        own, method = cards.current()
        seen = frame.query(query).reset_index(drop=True) if query else frame
        offers.wanted = Shown(title or own, seen, figure, views, call, method, part, query)
        offers.note = summary or st.session_state.get(text.HEADLINE, "") * (name == offers.first)


def captioned(
    caption: str,
    name: str,
    frame: pd.DataFrame,
    figure: go.Figure,
    views: Sequence[View],
    call: str,
    help: str | None = None,
) -> None:
    """For one of several figures in a card."""
    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    row.caption(caption, help=help)
    offer(row, name, frame, figure, views, call, title=f"{cards.current()[0]}: {caption}", csv=False)


def open_wanted() -> None:
    """At the end of the page, when its headline and its link are known."""
    if (name := st.session_state.pop(_WANTED, None)) and (shown := state.of_run(_Offers).wanted):
        _dialog(shown, name, uuid4().hex)


@fragments.dialog("Share", width="large")
def _dialog(shown: Shown, name: str, opened: str) -> None:
    """`opened` is new each time, or the fields would come back with another figure's text."""
    owner, picture = not Workspace.current().read_only, shown.picture
    titles = [*["Pin"] * owner, "Link", "Copy as Python", *["SVG and PNG"] * bool(picture)]
    tabs = dict(zip(titles, st.tabs(titles), strict=True))
    page, code = state.current()
    with tabs["Link"]:
        st.code(f"{st.context.url}?{links.PARAMETER}={code}", None, wrap_lines=True, height=150)
        if owner:
            _reach(page)
    with tabs["Copy as Python"], cards.guard("share.code"):
        source = shown.code if owner else shown.code.replace(str(Workspace.current().root), "WORKSPACE")
        if len(source) <= _LONGEST_CODE:
            st.code(source, height=380)
        else:
            st.caption("The code holds its numbers, and is too long to show here.")
        st.download_button("Download", source, f"{name}.py", icon=":material/download:", on_click="ignore")
    if picture:
        with tabs["SVG and PNG"]:
            st.iframe(report.image_panel(picture, name), height=510)
    if owner:
        with tabs["Pin"], cards.guard("share.pin"):
            _pin(shown, page, code, opened, "" if page == "Train" else state.of_run(_Offers).note)


def _reach(page: str) -> None:
    """Whether visitors can open the link. That depends on all that the page uses, not on one figure."""
    views, scope = [*state.of_run(_Offers).views, *waiting.asked()], sidebar.unchanged()
    if screens.pages()[page].owner_only or any(view.saved or view.scope.facts.taught for view in views):
        st.warning(
            "Only you can open it, since it needs files of yours. For others, pin it and send the report."
        )
        return
    named = {scope.model, *(name for view in views for name in view.models)}
    models = sorted(named - {*(one.name for one in public_models()), *shared_models.models()})
    files = {scope.facts.file, *(view.scope.facts.file for view in views)}
    facts = [
        n for n, file in saved.fact_files().items() if str(file) in files and n not in saved.shared_facts()
    ]
    if not (private := [*(f"the model {name}" for name in models), *(f"the facts {name}" for name in facts)]):
        st.caption("It opens for visitors too. It holds no token.")
        return

    def share() -> None:
        with cards.guard("share.reach"):
            for name in models:
                saved.share(name)
            for name in facts:
                saved.share_facts(name)

    st.warning(text.plain(f"Visitors cannot open it yet. It needs {' and '.join(private)}."))
    about = "Any browser that reaches this server can then use them. The Data page takes that back."
    st.button("Share with visitors", help=about, icon=":material/group:", on_click=share)


def _pin(shown: Shown, page: str, link: str, opened: str, usual_note: str) -> None:
    model = shown.views[0].scope.model if len(shown.views) == 1 else ""
    with st.form(f"share.form.{opened}", border=False):
        title = st.text_input("Title", f"{model}: " * (model not in shown.title) + shown.title)
        note = st.text_area("Note", usual_note, height=130)
        about = "They go into the report. The analysis runs again, to decode every answer in full."
        each = bool(shown.per_fact) and st.checkbox("Keep the outputs for each fact", True, help=about)
        if not st.form_submit_button("Pin it", key="once.pin", type="primary", icon=":material/keep:"):
            return
    exhibit = shown.exhibit((lambda views: waiting.many(views, "Collecting the outputs")) if each else None)
    own = findings.About(title=title.strip() or shown.title, note=note, page=page, link=link)
    findings.pin(findings.Finding(about=own, exhibit=exhibit))
    st.toast("Pinned. It is on the Findings page.", icon=":material/keep:")
    st.rerun()
