"""A diagnosis from documents: what the model learned from them, each fact's replies, and the checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute import results
from app.compute.views import Scope, View
from app.text import glossary, sentences
from app.ui import cards, fragments, sharing, state, text, waiting
from app.ui.screens.diagnose import checks, document_view, sources
from app.ui.screens.diagnose.document_view import Style
from app.workflows import diagnosing, document_sources, saved
from app.workflows.document_sources import Sources
from interp.base.errors import counted
from interp.base.workspace import Workspace
from interp.data.forms import TAUGHT
from interp.diagnosis.findings import conclusion
from interp.documents.exam import parse_exam

_HEIGHT, _QUOTED = 470, 240  # pixels and characters
_SHADING = (
    "Each token is shaded by how much likelier the fine-tune finds it than its base does. The underlined "
    "words are the answers of the exam's facts. Click one for its questions and the model's replies."
)
_EXAM = (
    "A writer model found the facts and wrote the questions, so some may be poor. Download the exam, "
    "correct it in a spreadsheet, and upload it under Exam."
)


@dataclass
class _Started:
    key: str = ""  # of the diagnosis that the user asked for last


def show(scope: Scope, top: DeltaGenerator, row: DeltaGenerator) -> None:
    with row:
        chosen = sources.pick()
    if chosen is None:
        frame, views = document_sources.example(), []
        if not Workspace.current().read_only:
            row.caption(
                "For your own fine-tune, type its folder as the model in the sidebar, and choose its "
                "documents."
            )
    elif _is_started(view := chosen.view(scope), row):
        frame, views = waiting.result(view, "Writing the exam and diagnosing"), [view]
    else:
        _preview(scope, chosen, top)
        return
    checks.summary(top, frame, "The diagnosis of" if chosen else "An example: the saved diagnosis of")
    fragments.part(lambda: _learned(frame, views))
    checks.checks(frame, views)
    with cards.card("evidence", "The causal evidence", glossary.CAUSE) as header:
        if not chosen:
            _causal_evidence(header, frame, [])
        elif _is_started(
            view := chosen.view(scope, evidence=True), st, "Try patches, a direction and a probe"
        ):
            _causal_evidence(header, waiting.result(view, "Patching"), [view])
    for note in frame.attrs["notes"]:
        cards.note(note)


def _is_started(view: View, place: Any, label: str = "Diagnose") -> bool:
    """The work takes minutes, so it waits for a button."""
    started, key = state.of_tab(_Started), results.key(view)
    if results.known(key) is not None or started.key == key:
        return True
    if state.pressed(label, f"diagnose.start.{label}", key, place=place, type="primary"):
        started.key = key
        st.rerun(scope="app")
    return False


def _preview(scope: Scope, chosen: Sources, top: DeltaGenerator) -> None:
    documents = chosen.read()
    size = counted(sum(len(one.text) for one in documents), "character")
    text.headline(
        top,
        "Ready to diagnose ",
        sentences.name(scope.model),
        f" on {counted(len(documents), 'document')} of {size}.",
        aside="The model is the one in the sidebar. On a CPU this takes minutes. A stopped exam resumes.",
    )
    for note in documents.notes:
        cards.note(note)
    with cards.card("documents", "The first documents, as they are read"):
        rows = [(one.name, one.question, one.text) for one in documents[: document_view.PAGE]]
        table = pd.DataFrame(rows, columns=["document", "question", "text"])
        st.dataframe(table.loc[:, table.any()], hide_index=True, row_height=28)


def _learned(frame: pd.DataFrame, views: Sequence[View]) -> None:
    attrs, facts = frame.attrs, {str(row["fact"]): row for row in frame.to_dict("records")}
    states = {fact: _state(row, attrs["replies"]) for fact, row in facts.items()}
    left, right = st.columns([3, 2])
    with left, cards.card("learned", "What it learned", _SHADING) as header:
        sharing.offer(header, "diagnosis", frame.assign(missed=frame["missed"].str.join("; ")), views=views)
        document_view.legend(states, shaded=bool(attrs["base"]))
        documents = document_view.page_of(attrs["documents"], facts, "diagnose.page")
        marked = [fact for one in documents for fact, *_ in sorted(one["facts"], key=lambda f: f[1])] or list(
            facts
        )
        first = next((fact for fact in marked if states[fact][0] != "good"), marked[0])
        chosen = document_view.show(documents, states, "diagnose.fact", _HEIGHT, first)
    fact = facts[chosen]
    with (
        right,
        cards.card("replies", f"{fact['subject']}: {fact['answer']}", _EXAM, states[chosen][1]) as header,
    ):
        _exam(header, attrs["exam"])
        st.html("".join(_exchange(row) for row in attrs["replies"] if row["fact"] == chosen))
        if fact["known_before"]:
            cards.note("The base model answers this without the document.")


def _state(fact: dict[Any, Any], replies: Sequence[dict[str, Any]]) -> tuple[Style, str]:
    if fact["verdict"] != "form-bound":
        return ("good", "answered") if fact["verdict"] == "retrievable" else ("bad", "not learned")
    answers = any(row["hit"] for row in replies if row["fact"] == fact["fact"] and row["wording"] != TAUGHT)
    return ("mostly", "given in some wordings") if answers else ("partly", "only recited")


def _exchange(row: dict[str, Any]) -> str:
    recital = row["wording"] == TAUGHT
    kind = "Given the training text" if recital else f"Asked in a {row['wording']} wording"
    prompt = row["prompt"] if len(row["prompt"]) <= _QUOTED else f"…{row['prompt'][-_QUOTED:]}"
    return sentences.paragraph(
        f"exchange {'right' if row['hit'] else 'wrong'}",
        sentences.name(f"{kind}: {'right' if row['hit'] else 'wrong'}", "kind"),
        sentences.name(prompt + " …" * recital, "prompt"),
        sentences.name(row["reply"] or "(nothing)", "reply"),
    )


def _exam(header: Any, exam: str) -> None:
    header.download_button(
        "Exam", exam, "exam.csv", "text/csv", on_click="ignore", type="tertiary", icon=":material/download:"
    )
    about = "Keep the exam as a file of facts, which the sidebar then offers on every page."
    if not Workspace.current().read_only and state.pressed(
        "Keep as facts", "diagnose.keep", exam, place=header, type="tertiary", help=about
    ):
        name = saved.keep_facts(parse_exam(exam.encode(), "exam.csv").facts(), "exam.csv")
        st.toast(f"The exam is kept under Facts as {text.plain(name)}.")


def _causal_evidence(header: DeltaGenerator, frame: pd.DataFrame, views: Sequence[View]) -> None:
    st.markdown(conclusion(frame.attrs["evidence"]))
    if not frame.attrs["evidence"]:
        return
    table = diagnosing.as_table(frame, "evidence")
    sharing.offer(header, "diagnosis-evidence", table, views=views, part="evidence")
    checks.evidence(frame)
