"""A run's arms beside each other, from the evaluations that it saved. Nothing here imports torch."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, get_args

import pandas as pd

from interp.checkpoints import Checkpoint
from interp.errors import InputError, require_choice
from training.metrics import saved_curves
from training.recipe import Recipe
from training.runs import Run
from training.statistics import paired

Metric: TypeAlias = Literal["accuracy", "pool_top1", "margin", "nll", "text_loss"]

_MOST_HARM = 0.05  # to statement accuracy, by the paper's rule


def finished(run: Run) -> Iterator[tuple[str, int, Checkpoint]]:
    """Each arm's finished models with their seeds, in the recipe's order."""
    for arm, chain in run.study.arms.items():
        for job in run.arms:
            if list(job.stages) == chain and run.is_done(job):
                yield arm, job.seed, Checkpoint(f"{run.id}/{job.name}", run.model(job))


def by_seed(run: Run, metric: Metric = "accuracy", relation: str | None = None) -> pd.DataFrame:
    """A row for each arm, seed and form, on the evaluation facts."""
    require_choice("metric", metric, get_args(Metric))
    rows = [
        {"arm": arm, "seed": seed, "form": form, "value": value}
        for arm, seed, checkpoint in finished(run)
        for form, value in _scores(checkpoint, metric, relation).items()
    ]
    if not rows:
        raise InputError(f"No arm of {run.id} is finished yet.")
    return pd.DataFrame(rows)


def compare(run: Run, metric: Metric = "accuracy", relation: str | None = None) -> pd.DataFrame:
    """For each form and arm, the mean over seeds, and the difference from the first arm, paired by seed."""
    scores, first = by_seed(run, metric, relation), next(iter(run.study.arms))
    recipe, rows = run.study, []
    spoilt = (
        _uninterpretable(recipe, by_seed(run, "accuracy", relation)) if isinstance(recipe, Recipe) else set()
    )
    for form, own in scores.groupby("form", sort=False):
        table = own.pivot_table("value", "seed", "arm", sort=False)
        for arm in table:
            differences = (table[arm] - table[first]).dropna().tolist() if first in table else []
            row: dict[str, Any] = {"form": form, "arm": arm, "mean": table[arm].mean()}
            rows.append(row | paired(differences) | {"seeds": int(table[arm].count())})
            rows[-1]["verdict"] = "uninterpretable" * (arm in spoilt)
    return pd.DataFrame(rows)


def _scores(checkpoint: Checkpoint, metric: Metric, relation: str | None) -> dict[str, float]:
    if metric == "text_loss":
        if (losses := saved_curves(checkpoint).query("metric == 'text_loss'")).empty:
            raise InputError("This run has no held-out text. Give its recipe a filler.source.")
        return {"held-out text": losses["value"].iloc[-1]}
    each, card = checkpoint.saved_evaluation(), checkpoint.card
    if each is None or card is None:
        raise InputError(f"{checkpoint.name} is damaged: its evaluation is missing.")
    if relation:
        require_choice("relation", relation, each["relation"].unique())
        each = each[each["relation"] == relation]
    if card.split == "target":
        each = each[each["subject"].isin({fact.subject for fact in checkpoint.facts(split="evaluation")})]
    if metric != "accuracy" and each["shared_first_token"].any():
        raise InputError(
            f"Some answers share their first token, so {metric} cannot tell them apart. Use accuracy."
        )
    means = (
        each["hit" if metric == "accuracy" else metric].astype(float).groupby(each["form"], sort=False).mean()
    )
    return {str(form): value for form, value in means.items()}


def _uninterpretable(recipe: Recipe, accuracies: pd.DataFrame) -> set[str]:
    """Shifted arms that, in any seed, move statement accuracy too far from their unshifted twin's."""
    table = accuracies[accuracies["form"] == "statement"].pivot_table("value", "seed", "arm")
    shifted = [arm for arm, chain in recipe.arms.items() if any(recipe.stage(name).shift for name in chain)]
    plain, found = [arm for arm in recipe.arms if arm not in shifted and arm in table], set()
    for arm in (arm for arm in shifted if arm in table and plain):
        twin = next((other for other in plain if recipe.arms[other][:-1] == recipe.arms[arm][:-1]), plain[0])
        if ((table[arm] - table[twin]).abs() > _MOST_HARM + 1e-9).any():
            found.add(arm)
    return found
