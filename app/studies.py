"""A study's analyses over all its seeds, and the paper's values for its arms."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import pandas as pd

from app.views import FactSet, Scope, View
from interp import published
from interp.errors import InputError, require_choice
from training.comparison import finished
from training.recipe import Recipe
from training.runs import Run

Study: TypeAlias = Literal["patch", "restore", "similarity"]

# For each analysis: what its figure has along the axis, what tells its series apart, and the number.
AXES: dict[Study, tuple[str, str, str]] = {
    "patch": ("layer", "source", "accuracy"),
    "restore": ("condition", "form", "accuracy"),
    "similarity": ("layer", "arm", "cosine"),
}
_SOURCES = ["same", "other", "relation", "subject-free", "random"]
# The paper's experiment, arm and condition, for the arms of the built-in recipes that it names otherwise.
_ARMS = {
    "shifted": ("shift", "shifted", ""),
    "random-shift": ("shift", "random-shift", ""),
    "wrong-answers": ("earlier-training", "wrong-answers", ""),
    "other-relation": ("earlier-training", "other-relation", ""),
    "paraphrases-5": ("exposure", "statements", "5% paraphrases"),
    "longer": ("more-training", "statements", "4800 updates"),
    "slower": ("more-training", "statements", "rate 1e-5"),
    **{f"exposure-{share}": ("exposure", "statements", f"{share}%") for share in (1, 5, 20, 100)},
    **{f"lora-{arm}": ("two-stage", arm, "lora") for arm in ("statements", "five-forms")},
}


def over_seeds(
    run: Run,
    study: Study,
    compute: Callable[[Sequence[View]], list[pd.DataFrame]],
    arm: str | None = None,
    relation: str | None = None,
) -> pd.DataFrame:
    """The analysis of the list form in each finished model: of the first arm, or of all for similarity."""
    if not isinstance(run.study, Recipe):
        raise InputError(f"These analyses are of the list form, and {run.id} is a study of biographies.")
    if arm:
        require_choice("arm", arm, run.recipe.arms)
    arms = [arm] if arm else list(run.recipe.arms)[: None if study == "similarity" else 1]
    if not (models := [found for found in finished(run) if found[0] in arms]):
        raise InputError(f"No model of the arm {arms[0]} is finished yet.")
    views = []
    for _, _, checkpoint in models:
        scope = Scope(model=checkpoint.name, facts=FactSet(model=checkpoint.name, relation=relation))
        scored = scope.but(facts=scope.facts.but(split="evaluation"))
        if study == "patch":
            views.append(
                scored.view("patch", form="list", source_form="statement", sources=_SOURCES, only_known=True)
            )
        elif study == "restore":
            views.append(scope.view("restore", form="list"))
        else:
            views.append(scored.view("similarity", form="statement", other_form="list"))
    x, series, number = AXES[study]
    parts = [f.assign(arm=name, seed=seed) for f, (name, seed, _) in zip(compute(views), models, strict=True)]
    frame = pd.concat(parts, ignore_index=True).rename(columns={number: "value"}).dropna(subset="value")
    marks = [name for name in ("trivial", "uninterpretable") if name in frame]
    return frame[list(dict.fromkeys(["arm", "seed", x, series, "value", *marks]))]


def summary(frame: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The mean and the range over seeds. A mark in any seed marks the row."""
    groups = frame.groupby(list(dict.fromkeys(["arm", *AXES[study][:2]])), sort=False)
    table = groups["value"].agg(mean="mean", least="min", most="max", seeds="count")
    marks = {name: groups[name].any() for name in ("trivial", "uninterpretable") if name in frame}
    return pd.DataFrame(table.assign(**marks)).reset_index()


def with_published(table: pd.DataFrame, run: Run, relation: str | None = None) -> pd.DataFrame:
    """Adds Pythia-410M's accuracy in the paper, where recipe and arm have the built-in names."""
    recipe, values = run.recipe, published.values(model="pythia-410m")
    known = values.set_index(["experiment", "arm", "condition", "form"])["value"].to_dict()
    world = {
        "forms": "",
        "forms-arms": "",
        "forms-years": "birth-years",
        "forms-shared": "shared-first-token",
    }

    def value(arm: str, form: str) -> float | None:
        if recipe.name == "forms-relations":
            return known.get(("five-relations", arm, relation, form))
        if recipe.name not in world:
            return None
        experiment, name, condition = _ARMS.get(arm, ("two-stage", arm, ""))
        key = name, condition or world[recipe.name], form
        return known.get((experiment, *key), known.get(("shift", *key)))

    return table.assign(
        published=pd.Series(map(value, table["arm"], table["form"]), table.index, dtype=float)
    )
