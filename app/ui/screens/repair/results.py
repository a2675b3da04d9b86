"""A repair's curves and table, each fact before and after, and the two models side by side."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import Scope
from app.text import sentences
from app.ui import cards, charts, fragments, repair_table, state, text, waiting
from app.ui.screens.diagnose import document_view
from app.ui.screens.diagnose.document_view import Style
from app.workflows import repairing
from interp.base.errors import counted
from interp.figures.repair_curves import validation_curves
from training.recipes.jobs import BASE
from training.runs.folder import Run
from training.studies.repair.material import Material
from training.studies.repair.outcome import Outcome
from training.workers.repairing import repaired_model

_CURVES = {"answers": "Answers", "knowledge": "General knowledge", "drift": "Drift from the base"}
_ABOUT_CURVES = (
    "Measured during training, on other wordings and prompts than the table has. Answers is the share of the "
    "validation questions answered. General knowledge is the share that it answers of some easy questions "
    "that the base answers. Drift is its divergence from the base on everyday requests, in nats per token. "
    "A star marks the step that was kept."
)
_ABOUT_TABLE = (
    "The repair never trained on these wordings, and they did not decide when it stopped. The control "
    "trained on the documents alone."
)
_STATES: dict[tuple[bool, bool], tuple[Style, str]] = {
    (False, True): ("good", "now answered"),
    (True, True): ("mostly", "answered before too"),
    (False, False): ("partly", "still missed"),
    (True, False): ("worse", "lost"),
}
_HEIGHT, _DOCUMENTS_HEIGHT, _REPLY_TOKENS = 190, 380, 48


def show(outcome: Outcome, top: DeltaGenerator, *, example: bool = False) -> None:
    first, *rest = outcome.table.attrs["summary"]
    origin = (
        "This is a saved repair of a LoRA fine-tune on invented documents."
        if example
        else f"This is a repair of {outcome.table.attrs['model']}."
    )
    text.headline(top, first, aside=" ".join([origin, *rest]))
    curves_and_table(outcome)
    if len(outcome.answers):
        fragments.part(lambda: _facts(outcome))
    cards.notes(outcome.table)


def curves_and_table(outcome: Outcome) -> None:
    left, right = st.columns([11, 9])
    with left, cards.card("repair-curves", "As it trains", _ABOUT_CURVES) as header:
        cards.download(header, outcome.curves, "repair-curves")
        metrics = [name for name in _CURVES if name in set(outcome.curves["metric"])]
        for column, metric in zip(st.columns(len(metrics)), metrics, strict=True):
            with column:
                st.caption(_CURVES[metric])
                charts.show(
                    validation_curves(outcome.curves, metric, share=metric != "drift"),
                    f"repair-{metric}",
                    _HEIGHT,
                )
    with right, cards.card("repair-table", "Before and after", _ABOUT_TABLE) as header:
        repair_table.from_documents(outcome.table, header)


def _facts(outcome: Outcome) -> None:
    facts = {str(row["fact"]): row for row in outcome.answers.to_dict("records")}
    states = {name: _STATES[row["hit_before"], row["hit_after"]] for name, row in facts.items()}
    left, right = st.columns([11, 9])
    with (
        left,
        cards.card("repair-facts", "Each fact", "Click an underlined answer for its replies.") as header,
    ):
        cards.download(header, outcome.answers, "repair-facts")
        document_view.legend(states, shaded=False)
        shown = document_view.page_of(outcome.documents, facts, "repair.page")
        marked = (fact for one in shown for fact, *_ in one["facts"] if fact in facts)
        default = next(marked, next(iter(facts)))
        chosen = document_view.show(shown, states, "repair.fact", _DOCUMENTS_HEIGHT, default)
    fact = facts[chosen]
    with right, cards.card("repair-replies", f"{fact['subject']}: {fact['answer']}", None, states[chosen][1]):
        st.html("".join(_exchange(fact, when) for when in ("before", "after")))


def _exchange(fact: dict[Any, Any], when: str) -> str:
    verdict = "right" if fact[f"hit_{when}"] else "wrong"
    return sentences.paragraph(
        f"exchange {verdict}",
        sentences.name(f"{when.capitalize()} the repair: {verdict}", "kind"),
        sentences.name(fact["question"], "prompt"),
        sentences.name(fact[f"reply_{when}"] or "(nothing)", "reply"),
    )


def download(run: Run, place: DeltaGenerator) -> None:
    place.download_button(
        "Download the repaired model",
        lambda: repairing.zipped(run),
        f"{run.id}.zip",
        "application/zip",
        on_click="ignore",
        type="primary",
        icon=":material/download:",
        help=text.plain(f"An adapter on the original base, or a model. It is in {repaired_model(run)}."),
    )


def ask(run: Run, scope: Scope) -> None:
    about = f"Both models reply greedily, with up to {counted(_REPLY_TOKENS, 'token')}."
    with cards.card("repair-ask", "Ask both", about):
        material = Material.read(run.model(BASE))
        hint = material.exam[0].questions[-1].text
        if not (
            typed := (
                st.text_input("Your question", placeholder=hint, **state.kept("repair.ask", "")) or ""
            ).strip()
        ):
            return
        models = {"Before the repair": run.model(BASE), "After the repair": repaired_model(run)}
        scopes = [scope.but(model=str(path), base=None, interventions=()) for path in models.values()]
        views = [one.view("complete", prompts=material.put(typed), tokens=_REPLY_TOKENS) for one in scopes]
        for column, name, frame in zip(st.columns(2), models, waiting.many(views, "Asking"), strict=True):
            reply = frame["output"].iloc[0] or "(nothing)"
            column.html(
                sentences.paragraph("exchange", sentences.name(name, "kind"), sentences.name(reply, "reply"))
            )
