"""The two runs of each case, read where a patch can change something."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from interp.base.progress import part
from interp.engine.batching import collect
from interp.engine.editing import part_of, point_of
from interp.engine.models import Model
from interp.engine.rows import Edit, Outcome, Row
from interp.measure.pair_cases import Case
from interp.specs.interventions import Site
from interp.specs.parts import EMBEDDING

States = dict[Site, Float[Tensor, "position width"]]  # at the case's `positions`, or at their partners


@dataclass(frozen=True)
class Run:
    """With the logit difference. `slopes` are its gradients at the states."""

    difference: float
    states: States
    slopes: States

    def state(self, model: Model, site: Site) -> Tensor:
        return part_of(site, self.states[point_of(site)], model.heads)


@dataclass(frozen=True)
class _Reading:
    case: Case
    row: Row
    places: Sequence[int]


def sources(model: Model, cases: Sequence[Case], sites: Sequence[Site]) -> list[Run]:
    return [run for (run,) in _read(model, [[_source(case)] for case in cases], sites)]


def targets(model: Model, cases: Sequence[Case], sites: Sequence[Site]) -> list[Run]:
    readings = [[_Reading(case, case.row(case.target), case.positions)] for case in cases]
    return [run for (run,) in _read(model, readings, sites)]


def with_slopes(
    model: Model, cases: Sequence[Case], sites: Sequence[Site], steps: int
) -> list[tuple[Run, Run]]:
    """The source and the target run. With one step, the gradients are those in the target run.

    With more, they are the mean over as many runs, whose embeddings lie evenly between the two runs'.
    """
    if steps == 1:
        return _in_one_step(model, cases, sites)
    runs = []
    for number, read in enumerate((sources, targets)):
        with part(number / 2 / (steps + 1), (number + 1) / 2 / (steps + 1)):
            runs.append(read(model, cases, [EMBEDDING, *sites]))
    pairs = list(zip(*runs, strict=True))
    for step in range(steps):
        between = (
            torch.lerp(b.states[EMBEDDING], a.states[EMBEDDING], (step + 0.5) / steps) for a, b in pairs
        )
        sloped = [
            [_sloped(case, put(case, EMBEDDING, own))] for case, own in zip(cases, between, strict=True)
        ]
        with part((step + 1) / (steps + 1), (step + 2) / (steps + 1)):
            found = _read(model, sloped, sites)
        for (_, target), (run,) in zip(pairs, found, strict=True):
            for site, slope in run.slopes.items():
                target.slopes[site] = slope / steps + target.slopes.get(site, 0)
    return pairs


def put(
    case: Case, site: Site, states: Float[Tensor, "position width"], only: Sequence[int] | None = None
) -> Edit:
    """At the case's `positions`, or `only` at those with these indices among them."""
    if only is None:
        return Edit(site, case.positions, "replace", states)
    return Edit(site, tuple(case.positions[index] for index in only), "replace", states[list(only)])


def differences(
    model: Model, cases: Sequence[Case], patches: Sequence[Sequence[Sequence[Edit]]]
) -> Float[Tensor, "case patch"]:
    """The logit difference in each case's target run under each of its patches."""
    rows = [case.row(case.target, *edits) for case, own in zip(cases, patches, strict=True) for edits in own]
    each = len(rows) // len(cases)
    found = collect(
        model, rows, lambda index, outcome: cases[index // each].difference(outcome.logits).item()
    )
    return torch.tensor(found, dtype=torch.float64).view(len(cases), each)


def _in_one_step(model: Model, cases: Sequence[Case], sites: Sequence[Site]) -> list[tuple[Run, Run]]:
    """Among facts, most source runs are another case's target run, and are read from that."""
    groups = [[_sloped(case)] for case in cases]
    plain = {own.row.tokens: index for index, (own,) in enumerate(groups) if not own.row.edits}
    places = []  # of each source run: its group, and its place in that
    for source in map(_source, cases):
        index = len(groups) if source.row.edits else plain.setdefault(source.row.tokens, len(groups))
        if index == len(groups):
            groups.append([])
        places.append((index, len(groups[index])))
        groups[index].append(source)
    with part(0, 3 / 4):  # apart, or the others would go through the backward pass too
        found = _read(model, groups[: len(cases)], sites)
    with part(3 / 4, 1):
        found += _read(model, groups[len(cases) :], sites)
    return [(found[group][place], found[index][0]) for index, (group, place) in enumerate(places)]


def _source(case: Case) -> _Reading:
    return _Reading(case, case.row(case.source), [case.links[position] for position in case.positions])


def _sloped(case: Case, *patch: Edit) -> _Reading:
    return _Reading(case, replace(case.row(case.target, *patch), metric=case.difference), case.positions)


def _read(model: Model, groups: Sequence[Sequence[_Reading]], sites: Sequence[Site]) -> list[list[Run]]:
    """A group is read from the row of its first."""
    points = tuple(dict.fromkeys(map(point_of, sites)))
    rows = [
        replace(group[0].row, reads=points, read_from=min(min(one.places) for one in group))
        for group in groups
    ]

    def run(reading: _Reading, start: int, outcome: Outcome) -> Run:
        own = torch.tensor(reading.places) - start
        states, slopes = (
            {point: one[own] for point, one in zip(points, found, strict=False)}
            for found in (outcome.states, outcome.gradients if reading.row.metric else ())
        )
        return Run(reading.case.difference(outcome.logits).item(), states, slopes)

    return collect(
        model, rows, lambda i, outcome: [run(one, rows[i].read_from, outcome) for one in groups[i]]
    )
