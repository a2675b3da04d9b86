"""A run as a study: its arms beside each other, and its analyses, over all its seeds."""

from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app import studies
from app.ui import cards, pickers, text, waiting
from interp.figures.seeds import by_seed
from training import comparison
from training.bios.people import ATTRIBUTES
from training.recipe import Recipe
from training.runs import Run

_HEIGHT = 340
_SHOWN = {
    "accuracy": "Accuracy",
    "pool_top1": "Pool top-1",
    "margin": "Margin",
    "nll": "First-token NLL",
    "text_loss": "Held-out text loss",
    "patch": "Patching",
    "restore": "Restoring vectors",
    "similarity": "Centred cosine",
}
_ABOUT = (
    "On the evaluation facts. Arms are paired by seed: low and high bound the 95% t interval of the "
    "difference, and p is the exact two-sided sign-flip test. A shift that moves statement accuracy by more "
    "than 0.05 in any seed is uninterpretable."
)


def show(run: Run) -> None:
    top, recipe = st.empty(), run.study
    offered = {
        name: title
        for name, title in _SHOWN.items()
        if isinstance(recipe, Recipe) or name not in studies.AXES
    }
    with cards.card("study", f"{run.id} over its seeds", _ABOUT) as header:
        header.button(
            "Back to the runs",
            icon=":material/arrow_back:",
            on_click=st.session_state.pop,
            args=["train.study"],
        )
        with pickers.row():
            shown: Any = pickers.choice("Show", offered, "study.shown", width=190)
            relation = None
            if not isinstance(recipe, Recipe):
                attributes = {"": "all"} | {name: name for name in ATTRIBUTES}
                relation = pickers.choice("Attribute", attributes, "study.attribute") or None
            elif recipe.world.kind == "five-relations":
                relation = pickers.choice(
                    "Relation", {name: name for name in recipe.world.relations}, "study.relation"
                )
            arm = None
            if shown in ("patch", "restore"):
                arm = pickers.choice("Arm", {name: name for name in run.recipe.arms}, f"study.arm.{run.id}")
            if not run.is_finished:
                st.button(
                    "Refresh", icon=":material/refresh:", help="Take in the seeds that have finished since."
                )
        if shown in studies.AXES:
            seeds = studies.over_seeds(
                run, shown, lambda views: waiting.many(views, "Analysing"), arm, relation
            )
            table = studies.summary(seeds, shown)
            cards.chart(by_seed(seeds, table, *studies.AXES[shown]), "study-figure", _HEIGHT)
        else:
            table = _arms(top, run, shown, relation)
        cards.download(header, table, "study")
        numbers = {
            str(name): st.column_config.NumberColumn(format="%.3f") for name in table.select_dtypes("float")
        }
        st.dataframe(table, hide_index=True, row_height=28, column_config=numbers, placeholder="")


def _arms(top: DeltaGenerator, run: Run, metric: comparison.Metric, relation: str | None) -> pd.DataFrame:
    table, seeds = comparison.compare(run, metric, relation), comparison.by_seed(run, metric, relation)
    if metric == "accuracy":
        table = studies.with_published(table, run, relation)
    first = next(iter(run.recipe.arms))
    if len(rivals := table[(table["arm"] != first) & (table["verdict"] == "")].dropna(subset="difference")):
        best = rivals.iloc[int(rivals["difference"].abs().argmax())]
        text.headline(
            top,
            *(
                "On ",
                text.name(best["form"]),
                ", ",
                text.name(best["arm"]),
                " differs from ",
                text.name(first),
            ),
            f" by {best['difference']:+.3f}, upwards in {best['positive']} of {best['pairs']} seeds.",
            aside=f"The largest difference of {len(rivals)}. "
            f"Its p is {best['p']:.3g}, not corrected for that choice.",
        )
    many = table["arm"].nunique() > table["form"].nunique()
    x, series = ("arm", "form") if many else ("form", "arm")
    cards.chart(by_seed(seeds, table, x, series, metric), "study-figure", _HEIGHT)
    return table
