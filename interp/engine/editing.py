"""The edits of one pass, gathered so that one tensor operation makes all those that are alike."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interp.engine import operations
from interp.engine.rows import Edit
from interp.specs.interventions import Site


def point_of(site: Site) -> Site:
    """The heads of a layer pass through one hook, and so do its neurons."""
    return site if site.head is None and site.neuron is None else Site(site.component, site.layer)


def part_of(site: Site, state: Tensor, heads: int) -> Tensor:
    """A site's share of what was read at its point."""
    if site.component == "pattern":
        return state if site.head is None else state[site.head]
    return state[..., _channels(site, state.shape[-1], heads)]


def _channels(site: Site, width: int, heads: int) -> slice:
    if site.head is not None:
        return slice(site.head * width // heads, (site.head + 1) * width // heads)
    return slice(None) if site.neuron is None else slice(site.neuron, site.neuron + 1)


def edit_pattern(edit: Edit, pattern: Float[Tensor, "head query key"], queries: Sequence[int]) -> None:
    """One row's, in place."""
    own = pattern if edit.site.head is None else pattern[edit.site.head]
    chosen = own[..., list(queries), :]
    edited = edit.function(chosen) if edit.function else operations.knock_out(chosen, edit.keys)
    own[..., list(queries), :] = edited


class Editor:
    """For every site but patterns."""

    def __init__(self, heads: int) -> None:
        self._heads = heads
        self._groups: dict[Site, dict[tuple[Any, ...], list[tuple[Sequence[int], Tensor, Edit]]]] = {}

    @property
    def points(self) -> Collection[Site]:
        return self._groups.keys()

    def add(self, rank: int, edit: Edit, places: Sequence[int], vector: Tensor | None = None) -> None:
        """`places` count the pass's tokens, and `rank` the edits of a row. `vector` replaces the edit's."""
        groups = self._groups.setdefault(point_of(edit.site), defaultdict(list))
        key = rank, edit.site, edit.operation, id(edit.matrix)
        groups[key].append((places, edit.vector if vector is None else vector, edit))

    def apply(
        self, point: Site, value: Float[Tensor, "batch position width"]
    ) -> Float[Tensor, "batch position width"]:
        """Every row's first edit comes before any row's second."""
        if not (groups := self._groups.get(point)):
            return value
        # A copy, since the model may hold on to what it passed.
        flat = rearrange(value, "batch position width -> (batch position) width").clone()
        for key in sorted(groups, key=lambda key: key[0]):
            group, like = groups[key], groups[key][0][2]
            places = torch.tensor([place for own, _, _ in group for place in own], device=flat.device)
            where = places.long(), _channels(like.site, flat.shape[-1], self._heads)
            if like.operation == "hook":  # row by row, or a function would see its batch
                states = flat[where].split([len(own) for own, _, _ in group])
                calls = zip((edit.function for _, _, edit in group), states, strict=True)
                flat[where] = torch.cat([function(state.clone()) for function, state in calls if function])
                continue
            assert like.operation != "knock_out"
            vectors = torch.cat([vector.expand(len(own), -1) for own, vector, _ in group]).to(flat)
            matrix = None if like.matrix is None else like.matrix.to(flat)
            flat[where] = operations.apply(like.operation, flat[where], vectors, matrix)
        return flat.view(value.shape)
