"""The parts that write to the stream, and the table of their mean effects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analyses.circuits import intervals
from interp.base.errors import InputError
from interp.engine.models import Model
from interp.measure.pair_cases import NO_GAP, SMALL_GAP
from interp.specs.interventions import Site
from interp.specs.parts import EMBEDDING, part_name


def writers(model: Model) -> list[Site]:
    """Each layer's heads and its MLP, in the order in which they run. Attention without heads is one part."""
    with_heads = {site.layer for site in model.sites("head")}
    return [
        site
        for layer in range(1, model.layers + 1)
        for site in (Site("head" if layer in with_heads else "attention", layer), Site("mlp", layer))
    ]


def outputs(model: Model) -> list[Site]:
    """What each layer's attention and MLP add to the stream."""
    return [site for k in range(1, model.layers + 1) for site in (Site("attention", k), Site("mlp", k))]


def neuron_sites(model: Model, wanted: int) -> list[Site]:
    """A mixture of experts has none."""
    if wanted < 0:
        raise InputError(f"{wanted} neurons cannot be listed. Ask for 0 or more.")
    return [site for site in model.backend.layout.widths if site.component == "neuron" and wanted]


def parts_at(model: Model, site: Site) -> list[Site]:
    """Those of a writer."""
    return [site._replace(head=head) for head in range(model.heads)] if site.component == "head" else [site]


def by_part(model: Model, site: Site, terms: Float[Tensor, "... width"]) -> Float[Tensor, "... part"]:
    """The sum of the terms that belong to each of the site's heads or neurons, or else of all."""
    if site.component == "neuron":
        return terms
    return torch.unflatten(terms, -1, (model.heads if site.component == "head" else 1, -1)).sum(-1)


def describe(site: Site) -> dict[str, object]:
    component = "embedding" if site == EMBEDDING else site.component
    return {"component": component, "name": part_name(site), "layer": site.layer}


def mean_gap(gaps: Sequence[float], notes: list[str]) -> float:
    """By how much the clean run's logit difference exceeds the corrupt run's."""
    if abs(gap := sum(gaps) / len(gaps)) <= NO_GAP:
        raise InputError(
            "The clean and the corrupt runs score the same, so there is no gap to explain. Change a prompt, "
            "or switch off an intervention."
        )
    if gap < SMALL_GAP:
        notes.append(
            f"The clean runs are {'hardly' if gap > 0 else 'no'} better than the corrupt ones (by "
            f"{gap:.2g} logits), so shares of that gap mean little."
        )
    return gap


class Tally:
    """The mean and the spread over the cases of each part's effect, without keeping the cases."""

    def __init__(self) -> None:
        self.n = 0
        self._sums: dict[Site | str, Float[Tensor, "2 part"]] = {}

    def add(self, effects: Mapping[Site, Tensor] | Mapping[Site | str, Tensor]) -> None:
        """One case's, as `by_part` gives them. A string names a row that is no part."""
        self.n += 1
        for key, own in effects.items():
            exact = own.double().reshape(-1)
            self._sums[key] = torch.stack([exact, exact**2]) + self._sums.get(key, 0)

    def frame(self, neurons: int = 0, unit: float = 1.0) -> pd.DataFrame:
        """In the order of the first case. Of the neurons only the strongest, which come last."""
        rows, strongest = list[dict[str, Any]](), list[dict[str, Any]]()
        for key, sums in self._sums.items():
            is_neuron = isinstance(key, Site) and key.component == "neuron"
            chosen = sums[0].abs().argsort(descending=True, stable=True)[:neurons] if is_neuron else None
            (strongest if is_neuron else rows).extend(self._rows(key, sums, chosen, unit))
        strongest.sort(key=lambda row: -abs(row["effect"]))
        return pd.DataFrame(rows + strongest[:neurons]).astype({"layer": "Int64"}).assign(n=self.n)

    def _rows(
        self, key: Site | str, sums: Tensor, chosen: Tensor | None, unit: float
    ) -> Iterator[dict[str, object]]:
        means, squares = sums / self.n
        errors = ((squares - means**2).clamp(min=0) / max(self.n - 1, 1)).sqrt()
        halves = intervals.reach(self.n) * errors / abs(unit)
        for index in range(len(means)) if chosen is None else chosen.tolist():
            if isinstance(key, str):
                about: dict[str, object] = {"component": key, "name": key, "layer": None}
            elif key.component == "head" and key.head is None:
                about = describe(key._replace(head=index))
            else:
                about = describe(key._replace(neuron=index) if key.component == "neuron" else key)
            effect, half = means[index].item() / unit, halves[index].item()
            yield about | {"effect": effect, "low": effect - half, "high": effect + half}
