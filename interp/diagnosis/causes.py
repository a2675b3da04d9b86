"""Why does a form miss facts that another form gets: are they not retrieved, or not stored on the subject?"""

from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interp.analyses.patching import other_facts
from interp.analyses.storage_probes import q_probe
from interp.base.errors import InputError
from interp.data.facts import Facts
from interp.data.forms import Form
from interp.data.scoring import Match, accuracy
from interp.engine.binding import read
from interp.engine.models import Model
from interp.measure.questions import ask, fill
from interp.measure.sweep import Trial, best, sweep
from interp.specs.interventions import Site
from interp.specs.probe_tasks import probed_attributes

OTHER, DIRECTION = "another fact's state", "a direction"
LEAST_MISSES, _LEAST_OF_A_RELATION = 8, 5  # facts
_MOST_LAYERS, _MOST_CHOSEN_ON, _MOST_SCORED, _STRENGTHS = 8, 24, 100, (1.0, 2.0)
# Shares of the way from guessing to every fact. The last bounds the interval of a probe that finds nothing.
_BROUGHT_BACK, _NOTHING, _NOT_MUCH = 0.4, 0.2, 0.4
_LEAST_PROBED, _MOST_RELATIONS, _PROBE_UPDATES = 30, 3, 100


def telling_layers(model: Model) -> list[int]:
    """Evenly spread, without the two trivial ones."""
    return sorted(
        {int(k) for k in np.linspace(1, model.layers - 1, _MOST_LAYERS).round()} - {0, model.layers}
    )


def bring_back(
    model: Model, facts: Facts, missed: Facts, form: Form, source: Form, match: Match, seed: int
) -> list[dict[str, Any]]:
    """A row for each intervention that carries no answer, at the layer chosen on half of the `missed` facts.

    It is scored on the other half, beside a random vector of the same norm and the commonest answer's share.
    """
    subjects = {fact.subject for fact in missed}
    if len(missed) < LEAST_MISSES or len(subjects) < 2 or not (layers := telling_layers(model)):
        return []
    halves = _unsplit(missed).halves(seed)
    chosen_on, scored = halves[0].sample(_MOST_CHOSEN_ON, seed), halves[1].sample(_MOST_SCORED, seed)
    sites = [Site("residual", layer) for layer in layers]

    def states(own: Facts, wording: Form) -> Float[Tensor, "layer fact width"]:
        found = read(model, fill(model, own, wording), sites, "last")
        return rearrange(found, "fact layer width -> layer fact width")

    differences = states(chosen_on, source).mean(1) - states(chosen_on, form).mean(1)

    def trials(name: str, own: Facts) -> list[Trial]:
        if name == OTHER:
            donors = states(other_facts(own, facts, seed), source)
            return [Trial({}, site, "replace", vectors) for site, vectors in zip(sites, donors, strict=True)]
        along = list(zip(sites, differences, strict=True))
        return [Trial({}, site, "add", vector, strength) for strength in _STRENGTHS for site, vector in along]

    varied, chance, rows = len({fact.answer for fact in facts}) > 1, _guessing(facts, scored), []
    for name in [OTHER] * varied + [DIRECTION]:
        index, _ = best(model, ask(model, chosen_on, form, match), trials(name, chosen_on))
        trial = trials(name, scored)[index]
        hits = sweep(model, ask(model, scored, form, match), [trial, trial.control(seed)])["hit"].tolist()
        own, control = hits[: len(scored)], hits[len(scored) :]
        labels = {"intervention": name, "form": form.name, "layer": trial.site.layer}
        row: dict[str, Any] = labels | {"strength": trial.strength} | accuracy(own)
        floor = max(chance, random := sum(control) / len(control))
        works = row["low"] > floor and _way(row["accuracy"], floor) >= _BROUGHT_BACK
        rows.append(row | {"random": random, "chance": chance, "brings_back": works})
    return rows


def probe_subjects(model: Model, facts: Facts, bound: Facts, seed: int) -> dict[str, Any]:
    """A short Q-probe on the relations with the most `bound` facts. Where it cannot tell, `why` says so."""
    facts = _unsplit(facts)
    try:
        if len({fact.subject for fact in facts}) < 2 * _LEAST_PROBED:
            return {"why": f"it needs {2 * _LEAST_PROBED} subjects or more"}
        counts, possible = Counter(fact.relation for fact in bound), probed_attributes(facts, seed)[0]
    except InputError:
        return {"why": "it needs answers that several subjects share"}
    if not (probed := [name for name, _ in counts.most_common() if name in possible][:_MOST_RELATIONS]):
        return {"why": "it needs answers that several subjects share"}
    rows = q_probe(model, facts, variant="small", attributes=probed, updates=_PROBE_UPDATES, seed=seed)
    rows = rows.drop_duplicates("attribute")
    right, count = round((rows["accuracy"] * rows["n"]).sum()), int(rows["n"].sum())
    found = accuracy([True] * right + [False] * (count - right))
    baseline = float((rows["baseline"] * rows["n"]).sum() / count)
    nothing = _way(found["accuracy"], baseline) < _NOTHING and _way(found["high"], baseline) < _NOT_MUCH
    return found | {"baseline": baseline, "relations": probed, "finds_nothing": nothing}


def _unsplit(facts: Facts) -> Facts:
    """The misses may all lie in one of a set's own halves."""
    return Facts(replace(fact, split="") for fact in facts)


def _guessing(facts: Facts, scored: Facts) -> float:
    """What it would get to give each relation's commonest answer.

    Rare relations, of which an exam has many, count as one: the only answer of a relation is no guess.
    """
    sizes = Counter(fact.relation for fact in facts)
    groups = {relation: relation if size >= _LEAST_OF_A_RELATION else "" for relation, size in sizes.items()}
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for fact in facts:
        answers[groups[fact.relation]][fact.answer] += 1
    own = [answers[groups[fact.relation]] for fact in scored]
    return fmean(max(one.values()) / one.total() for one in own)


def _way(share: float, floor: float) -> float:
    return (share - floor) / (1 - floor) if floor < 1 else 0.0
