"""One measure over the checkpoints of a model's training."""

import pandas as pd
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import FactSet, Scope
from app.text import glossary, sentences
from app.ui import cards, charts, pickers, sharing, text, waiting
from interp import figures
from interp.base.errors import InputError
from interp.base.workspace import Workspace
from interp.figures.style import model_label, percent
from interp.store import trajectories
from interp.store.checkpoints import public_models, shipped_run

_EXAMPLE_FACTS = FactSet(model="demo/statements", split="evaluation")
_MEASURES = {"accuracy": "Accuracy", "similarity": "Similarity", "probe": "Probe", "patch": "Patch"}
_TITLES = {
    "accuracy": "Accuracy over training",
    "similarity": "The centred cosine over training",
    "probe": "A linear probe’s held-out accuracy over training",
    "patch": "Accuracy with one state replaced, over training",
}
_NOUNS = {"similarity": "the centred cosine", "probe": "a probe’s accuracy", "patch": "the patched accuracy"}


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    good, bad = pickers.telling_forms(scope)
    if example := bool(why := _why_no_checkpoints(scope)):
        cards.note(
            f"{why} So this is an example: a short run that teaches {_EXAMPLE_FACTS.model} the list form on "
            "half of its capitals, measured on the other half. Your own model needs the checkpoints of its "
            "run, a Trainer’s checkpoint folders, or revisions on the hub."
        )
        good, bad, (*_, last) = "statement", "list", shipped_run().values()
        scope = scope.but(model=last.name, base=None, facts=_EXAMPLE_FACTS, interventions=(), chat=None)
    with controls:
        facts, own = scope.facts.read(), ".example" * example
        measures = {"similarity": ""} | _MEASURES if example else _MEASURES  # the example opens on layers
        measure = pickers.choice("Measure", measures, f"steps.measure{own}", width=130)
        form = pickers.form("Ask as", f"steps.form{own}", bad, facts)
        second = None
        if measure != "probe":
            label = "State from" if measure == "patch" else "And as"
            second = pickers.form(label, f"steps.from{own}", good, facts)
        most = pickers.number(
            "Checkpoints", "steps.most", trajectories.USUAL, min_value=2, help=glossary.CHECKPOINTS, width=130
        )
    if measure == "probe" and not scope.facts.file:  # it needs a relation whose answers recur
        scope = scope.but(facts=scope.facts.but(relation=None, probed=True))
    view = scope.view("over_training", measure=measure, form=form, source_form=second, most=most)
    frame = waiting.result(view, "Going through the checkpoints")
    _headline(top, frame, measure, form, second, scope.model)
    with cards.card("steps", _TITLES[measure], glossary.CHECKPOINTS) as header:
        sharing.offer(header, "steps", frame, figure := figures.by_step(frame), [view], "by_step(frame)")
        charts.show(figure, "step-map", min(120 + 34 * len(figure.data[0].z), 720))
        cards.notes(frame)


def _why_no_checkpoints(scope: Scope) -> str:
    """Empty if there are some."""
    own = scope.checkpoint()
    hidden = Workspace.current().read_only and own not in public_models()
    try:
        return f"{scope.model} comes without earlier checkpoints." * (
            hidden or not trajectories.steps_to(own)
        )
    except InputError as error:  # the hub cannot be asked for its revisions
        return str(error)


def _headline(
    place: DeltaGenerator, frame: pd.DataFrame, measure: str, form: str, second: str | None, model: str
) -> None:
    """About the row of the figure that changes most from the first checkpoint to the last."""
    value = "cosine" if measure == "similarity" else "accuracy"
    own = frame[(frame["source"] == "same") & ~frame["trivial"]] if measure == "patch" else frame
    keys = [name for name in ("attribute", "layer") if name in own] or ["form"]
    rows = [one for _, one in own.dropna(subset=value).groupby(keys, sort=False)]
    if not rows:
        text.headline(place, "This model is too shallow: a patch is trivial at each of its layers.")
        return
    most = max(rows, key=lambda one: abs(one[value].iloc[-1] - one[value].iloc[0]))
    first, last = most.iloc[0], most.iloc[-1]
    number = "{:z.2f}".format if value == "cosine" else percent
    what = "the accuracy" if measure == "accuracy" else f"{_NOUNS[measure]} at layer {last['layer']}"
    what += f" for {last['attribute']}" if measure == "probe" else ""
    link = {"similarity": " and as ", "patch": " with a state from "}.get(measure)
    before, after = number(first[value]), number(last[value])
    text.headline(
        place,
        f"From step {first['step']:,} to step {last['step']:,}, asked as ",
        sentences.name(last["form"] if measure == "accuracy" else form),
        *((link, sentences.name(second)) if link and second else ()),
        f", {what} " + (f"stays at {after}." if before == after else f"goes from {before} to {after}."),
        aside=f"No other row changes more between these two checkpoints of {model_label(model)}. "
        f"n = {last['n']:,}.",
    )
