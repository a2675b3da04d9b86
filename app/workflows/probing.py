"""P-probes and Q-probes for the pages and the command line: saved results, and jobs that make more."""

from pathlib import Path
from typing import Any

import pandas as pd

from app.compute import results
from app.compute.views import FactSet, Scope, View
from interp.base.errors import InputError
from interp.data.facts import Facts
from interp.specs.probe_settings import Kind, Variant, fitting, suited
from interp.store import probe_results
from training.recipes.probes import Probed, ProbeRecipe
from training.workers.status import Status, statuses


def facts_for(scope: Scope) -> FactSet:
    """A model's own facts are probed in every relation unless one is named, and with both their halves."""
    return scope.facts if scope.facts.file else scope.facts.but(probed=True)


def usual_variant(facts: Facts) -> Variant:
    return suited(len({fact.subject for fact in facts.selection}))


def view(scope: Scope, kind: Kind, **arguments: Any) -> View:
    if scope.interventions:
        raise InputError("This probe reads the model as it is. Take the interventions off.")
    scope = scope.but(facts=facts_for(scope))
    if (relation := scope.facts.relation) and (kind == "p" or not scope.facts.file):
        # The other relations mark the places that a P-probe reads, and a saved result has them all.
        scope, arguments["attributes"] = scope.but(facts=scope.facts.but(relation=None)), [relation]
    arguments["variant"] = arguments.get("variant") or usual_variant(scope.facts.read())
    arguments.setdefault("seed", 0)
    return (
        scope.view("p_probe", **arguments).given(by=None)
        if kind == "p"
        else scope.view("q_probe", **arguments)
    )


def _kind(asked: View) -> Kind:
    return "p" if asked.analysis == "p_probe" else "q"


def saved(asked: View, *, any_length: bool = False) -> pd.DataFrame | None:
    """What a job has saved for this request, or the cache holds. `any_length` takes any fit's length."""
    kind = _kind(asked)
    given = asked.arguments
    wanted = vars(fitting(kind, given["variant"], given.get("updates"), given.get("rank")))
    for frame in probe_results.saved(asked.scope.checkpoint(), asked.scope.facts.read(), kind):
        made = frame.attrs
        exact = (made["fitting"], made["seed"], made["dtype"]) == (wanted, given["seed"], asked.scope.dtype)
        exact &= made.get("quantize") == (asked.scope.quantize or asked.scope.checkpoint().quantization)
        rows = frame[frame["attribute"].isin(given.get("attributes") or frame["attribute"])]
        if made["variant"] == given["variant"] and (exact or any_length) and len(rows):
            return rows
    return results.known(results.key(asked))


def as_fitted(asked: View, frame: pd.DataFrame) -> View:
    """The request that gives a saved result again. Its fit may have had other settings than were asked."""
    made = frame.attrs
    quantize = None if asked.scope.checkpoint().quantization else made.get("quantize")
    return asked.but(scope=asked.scope.but(dtype=made["dtype"], quantize=quantize)).given(
        seed=made["seed"], updates=made["fitting"]["updates"], rank=made["fitting"]["rank"] or None
    )


def recipe(asked: View) -> ProbeRecipe:
    """The run that fits what a view asks for, on the same facts."""
    kind, scope = _kind(asked), asked.scope
    files = {"file": scope.facts.file, "taught": scope.facts.taught}
    absolute = {name: str(Path(file).expanduser().absolute()) for name, file in files.items() if file}
    probed = Probed(
        kinds=[kind],
        fact_set=scope.facts.but(**absolute),
        **scope.model_dump(include={"model", "base", "dtype", "quantize", "backend", "allow_pickle"}),
        variant=asked.arguments["variant"],
        updates=asked.arguments.get("updates"),
        rank=asked.arguments.get("rank"),
    )
    about = f"Of {scope.model}."
    return ProbeRecipe(name=f"{kind}-probe", description=about, seed=asked.arguments["seed"], probes=probed)


def latest_job(wanted: ProbeRecipe) -> Status | None:
    """A run spells its model's path out, so the model is told by the description."""
    ignored: dict[str, Any] = {"probes": {"model": True, "base": True, "fact_set": {"model"}}}
    fields = wanted.model_dump(exclude=ignored)
    return next(
        (one for one in statuses() if one.jobs and one.run.recipe.model_dump(exclude=ignored) == fields), None
    )
