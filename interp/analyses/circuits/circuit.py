"""The circuit of a recall: the few parts that carry it, and how much of it they carry alone."""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.analyses.circuits import intervals, runs
from interp.analyses.circuits.edges import Node, edge_effects
from interp.analyses.circuits.effects import by_part, describe, mean_gap, parts_at, writers
from interp.analyses.circuits.recalls import Request, by_chunks, wholly_linked
from interp.analyses.circuits.token_roles import Columns
from interp.base.errors import InputError
from interp.base.progress import part
from interp.data.facts import Fact
from interp.data.forms import Form
from interp.data.pairs import Pair
from interp.data.scoring import Match
from interp.engine.batching import collect
from interp.engine.editing import point_of
from interp.engine.models import Model
from interp.engine.rows import Edit, Outcome
from interp.figures.style import percent
from interp.measure.pair_cases import NO_GAP, Case
from interp.specs.interventions import Intervention, Site
from interp.specs.parts import EMBEDDING, LOGITS, part_name

_SIZES = (2, 4, 6, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64)
_ENOUGH = 0.8  # faithfulness on the half that the circuit is chosen on
_STEPS = 5  # of integrated gradients
_DRAWS = 5  # random circuits
_EDGES, _WEAKEST = 2, 0.02  # for each part at most, and as a share of the gap
_RUNS = ("model", "empty", "circuit")


def circuit(
    model: Model,
    facts: Iterable[Fact] | None = None,
    form: str | Form | None = None,
    *,
    pairs: Pair | Sequence[Pair] | None = None,
    size: int | None = None,
    only_known: bool = False,
    known_in: str | Form | None = None,
    most: int | None = None,
    interventions: Sequence[Intervention] = (),
    match: Match = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Find the parts that tell the answer from the foil on half of the facts, and score them on the rest.

    A part is a head or an MLP at one `token`: a role for facts, and a place from the end for pairs. Facts are
    made into pairs as by `fact_pairs`. The circuit is the `size` parts with the largest attribution, by
    integrated gradients. By default it is the smallest, up to 64, that is 80% faithful on the first half.
    `known_in` keeps the facts that another form gets right, so that two circuits can rest on the same ones.

    To score it, every other head and MLP gets its state from the corrupt run. `faithfulness` is the share
    that remains of the logit difference, from 0 with all parts replaced to 1 with none. `random` is the mean
    of five random circuits with as many heads and MLPs. `attrs["scores"]` has an interval, the logit
    differences, how often the answer is the top token, and which token most often comes `instead`.

    There are rows for the `embedding`, the parts, and the strongest direct edges from a `sender` to a
    receiver or the logits. `effect` estimates the logit difference that is lost without the part or edge.
    """
    if size is not None and size < 1:
        raise InputError(f"A circuit of {size} parts is empty. Ask for 1 or more.")
    request = Request(model, facts, form, pairs, only_known, most, interventions, match, seed, known_in)
    chosen_on, held_out = ([wholly_linked(case) for case in half] for half in request.halves())
    columns = Columns(model, chosen_on + held_out, by_role=pairs is None)
    with part(0, 0.25):
        effects, gap = _attributions(model, chosen_on, columns, request.notes)
    inputs = [node for node in effects if node.site == EMBEDDING]
    ranked = sorted((node for node in effects if node not in inputs), key=lambda node: -abs(effects[node]))
    if size is None:
        with part(0.25, 0.45):
            size = _least_size(model, chosen_on, columns, ranked, request.notes)
    kept = ranked[:size]
    with part(0.45, 0.6):
        drawn = [_random_like(kept, ranked, random.Random(f"{seed} {draw}")) for draw in range(_DRAWS)]
        differences, said = _outcomes(model, held_out, columns, [kept, *drawn])
    mean_gap((differences[:, 0] - differences[:, 1]).tolist(), request.notes)
    scores = _scores(differences) | _top_tokens(model, held_out, said)
    with part(0.6, 1):
        edges = edge_effects(model, chosen_on, columns, inputs + kept, _STEPS)
    strongest = sorted(edges, key=lambda edge: -abs(edges[edge]))[: _EDGES * len(kept)]
    rows = [_place(node, columns) | {"effect": effects[node]} for node in inputs + kept]
    rows += [
        _edge(*e, columns) | {"effect": edges[e]} for e in strongest if abs(edges[e]) > _WEAKEST * abs(gap)
    ]
    frame = pd.DataFrame(rows, columns=[*rows[0], "sender", "sender_token", "receiver"])
    frame = frame.fillna(dict.fromkeys(frame.columns[-3:], "")).astype({"layer": "Int64"})
    frame = frame.astype(dict.fromkeys(frame.columns[-3:], str))
    frame = frame.assign(faithfulness=scores["faithfulness"], random=scores["random"], n=len(held_out))
    sizes = {"size": len(kept), "candidates": len(ranked), "chosen_on": len(chosen_on)}
    return request.stamped(frame, scores=scores, tokens=columns.described, layers=model.layers, **sizes)


def _attributions(
    model: Model, cases: Sequence[Case], columns: Columns, notes: list[str]
) -> tuple[dict[Node, float], float]:
    """Of each part and token that has any, in logits; and the mean gap."""
    sites = [EMBEDDING, *writers(model)]
    sums = {site: torch.zeros(len(columns.described), len(parts_at(model, site))).double() for site in sites}

    def attribute(chunk: Sequence[Case]) -> list[float]:
        found = runs.with_slopes(model, chunk, sites, _STEPS)
        for case, (corrupt, clean) in zip(chunk, found, strict=True):
            own = torch.tensor(columns.of(case))
            for site in sites:
                terms = (clean.states[site] - corrupt.states[site]) * clean.slopes[site]
                sums[site].index_add_(0, own, by_part(model, site, terms).double())
        return [clean.difference - corrupt.difference for corrupt, clean in found]

    gap = mean_gap(by_chunks(model, cases, sites, attribute), notes)
    effects = {
        Node(one, column): total / len(cases)
        for site in sites
        for column, totals in enumerate(sums[site].tolist())
        for one, total in zip(parts_at(model, site), totals, strict=True)
        if abs(total) > NO_GAP * len(cases)
    }
    return effects, gap


def _least_size(
    model: Model, cases: Sequence[Case], columns: Columns, ranked: Sequence[Node], notes: list[str]
) -> int:
    sizes = list(dict.fromkeys(min(size, len(ranked)) for size in _SIZES))
    differences, _ = _outcomes(model, cases, columns, [ranked[:size] for size in sizes])
    for size, share in zip(sizes, _faithfulness(differences).tolist(), strict=True):
        if share >= _ENOUGH:
            return size
    notes.append(f"No circuit of up to {_SIZES[-1]} parts is {percent(_ENOUGH)} faithful. Try a larger size.")
    return _SIZES[-1]


def _random_like(kept: Sequence[Node], every: Sequence[Node], generator: random.Random) -> list[Node]:
    counts = Counter(node.site.component for node in kept)
    pools = {kind: [node for node in every if node.site.component == kind] for kind in counts}
    return [node for kind in sorted(counts) for node in generator.sample(pools[kind], counts[kind])]


def _outcomes(
    model: Model, cases: Sequence[Case], columns: Columns, circuits: Sequence[Collection[Node]]
) -> tuple[Float[Tensor, "case run"], Int[Tensor, "case run"]]:
    """The logit difference and the top token: of the whole model, the empty circuit, and each circuit."""
    sites = writers(model)
    masks = [_masks(model, len(columns.described), own) for own in [(), *circuits]]

    def run(chunk: Sequence[Case]) -> list[list[float]]:
        rows, owners = [], []
        with part(0, 0.1):
            corrupt = runs.sources(model, chunk, sites)
        for case, source in zip(chunk, corrupt, strict=True):
            own = columns.of(case)
            patches = [[_ablation(case, s, source.states[s], m.get(s), own) for s in sites] for m in masks]
            rows += [case.row("clean", *edits) for edits in [[], *patches]]
            owners += [case] * (len(masks) + 1)

        def score(index: int, outcome: Outcome) -> list[float]:
            case, logits = owners[index], outcome.logits
            return [case.difference(logits).item(), logits.argmax().item()]

        with part(0.1, 1):
            return collect(model, rows, score)

    found = torch.tensor(by_chunks(model, cases, sites, run), dtype=torch.float64).view(len(cases), -1, 2)
    return found[..., 0], found[..., 1].long()


def _masks(model: Model, columns: int, nodes: Iterable[Node]) -> dict[Site, Tensor]:
    """[column, part], true in the circuit, for the sites that have a part in it."""
    masks: dict[Site, Tensor] = {}
    for site, column in nodes:
        point = point_of(site)
        empty = torch.zeros(columns, len(parts_at(model, point)), dtype=torch.bool)
        masks.setdefault(point, empty)[column, site.head or 0] = True
    return masks


def _ablation(case: Case, site: Site, corrupt: Tensor, mask: Tensor | None, columns: list[int]) -> Edit:
    if mask is None:
        return runs.put(case, site, corrupt)
    live = mask[columns].repeat_interleave(corrupt.shape[1] // mask.shape[1], 1)
    return Edit(site, case.positions, "hook", function=partial(_only, live, corrupt))


def _only(live: Tensor, corrupt: Tensor, state: Tensor) -> Tensor:
    return state.where(live.to(state.device), corrupt.to(state))


def _faithfulness(differences: Float[Tensor, "case run"]) -> Float[Tensor, " circuit"]:
    means = differences.mean(0)
    return (means[2:] - means[1]) / (means[0] - means[1])


def _scores(differences: Float[Tensor, "case run"]) -> dict[str, Any]:
    """The first circuit is the one that was found."""
    whole, empty, found = differences[:, :3].T.numpy()
    faithfulness, low, high = intervals.ratio(found - empty, whole - empty)
    return {
        "faithfulness": faithfulness,
        "low": None if math.isnan(low) else low,
        "high": None if math.isnan(high) else high,
        "random": _faithfulness(differences)[1:].mean().item(),
        "logit_difference": dict(zip(_RUNS, differences.mean(0).tolist(), strict=False)),
    }


def _top_tokens(model: Model, cases: Sequence[Case], said: Int[Tensor, "case run"]) -> dict[str, Any]:
    """How often it is the answer, and which other token the whole model gives most often."""
    right = said == torch.tensor([case.answer for case in cases])[:, None]
    wrong = Counter(said[~right[:, 0], 0].tolist()).most_common(1)
    instead = [{"token": model.tokenizer.pieces((token,))[0], "share": n / len(cases)} for token, n in wrong]
    shares = dict(zip(_RUNS, right.double().mean(0).tolist(), strict=False))
    return {"top_token": shares, "instead": instead[0] if instead else None}


def _place(node: Node, columns: Columns) -> dict[str, Any]:
    return describe(node.site) | {"token": columns.described[node.column]["name"]}


def _edge(sender: Node, receiver: Node | None, columns: Columns) -> dict[str, Any]:
    """It has the layer and the token of its receiver."""
    start, last = _place(sender, columns), columns.described[-1]["name"]
    end = _place(receiver, columns) if receiver else {"name": LOGITS, "layer": None, "token": last}
    ends = {"sender": part_name(sender.site), "sender_token": start["token"], "receiver": end["name"]}
    return end | ends | {"component": "edge", "name": f"{start['name']} → {end['name']}"}
