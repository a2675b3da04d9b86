"""One batch of the engine: padding, the key-value cache, and the hooks that edit and read."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from interp import operations
from interp.errors import InputError
from interp.interventions import Site
from interp.models import Model
from interp.rows import Edit, Outcome, Row

# Edits that one tensor operation can make, each with its row's place in the pass and its columns there.
_Group: TypeAlias = list[tuple[int, Sequence[int], Edit]]


class Batch:
    """Rows are padded on the left, so every prompt ends in the same column."""

    def __init__(self, model: Model, rows: Sequence[Row]) -> None:
        self.model, self.backend, self.rows = model, model.backend, rows
        self.length = max(len(row.tokens) for row in rows)
        self.pads = [self.length - len(row.tokens) for row in rows]
        padded = [(0,) * pad + row.tokens for pad, row in zip(self.pads, rows, strict=True)]
        self.tokens = self._tensor(padded)  # [row, column]
        self.mask = (self._tensor(range(self.length)) >= self._tensor(self.pads)[:, None]).long()
        self.active = list(range(len(rows)))  # the rows that `tokens` and `mask` still hold
        self.states: dict[tuple[int, Site], Tensor] = {}

    def run(self) -> list[Outcome]:
        start, cache = self._shared_start()
        logits, cache = self._forward(start, cache, read=True)
        if any(row.masks for row in self.rows):
            filled = [logits[i, -row.masks :] for i, row in enumerate(self.rows)]
            first = self._export(torch.stack([own[0] for own in filled]))
            decoded = [tuple(own.argmax(-1).tolist()) for own in filled]
        else:
            first, decoded = self._export(logits[:, -1]), self._decode(logits, cache)
        return [
            Outcome(first[i], [self._state(i, site) for site in row.reads], decoded[i])
            for i, row in enumerate(self.rows)
        ]

    def _shared_start(self) -> tuple[int, Any]:
        """Run the columns that no row touches once for each distinct prompt, and hand every row its cache."""
        start = min(pad + row.untouched for pad, row in zip(self.pads, self.rows, strict=True))
        if not self.backend.can_cache or start <= max(self.pads):
            return 0, None
        distinct, owners = (
            torch.cat([self.tokens[:, :start], self.mask[:, :start]], 1)
            .cpu()
            .unique(dim=0, return_inverse=True)
        )
        if len(distinct) == len(self.rows):
            return 0, None
        tokens, mask = distinct.to(self.backend.device).chunk(2, dim=1)
        _, cache = self.backend.forward(tokens, mask, {}, keep_cache=True)
        cache.reorder_cache(owners.to(self.backend.device))
        return start, cache

    def _decode(self, logits: Tensor, cache: Any) -> list[tuple[int, ...]]:
        decoded: list[tuple[int, ...]] = [()] * len(self.rows)
        while True:
            chosen, going = logits[:, -1].argmax(-1), []
            for place, (index, token) in enumerate(zip(self.active, chosen.tolist(), strict=True)):
                row = self.rows[index]
                if row.decode and token not in self.model.end_tokens:
                    decoded[index] += (token,)
                    if len(decoded[index]) < row.decode and not (row.settled and row.settled(decoded[index])):
                        going.append(place)
            if not going:
                return decoded
            kept = self._tensor(going)
            if cache is not None and len(going) < len(self.active):
                cache.reorder_cache(kept)
            self.active = [self.active[place] for place in going]
            self.tokens = torch.cat([self.tokens, chosen[:, None]], 1)[kept]
            self.mask = torch.nn.functional.pad(self.mask[kept], (0, 1), value=1)
            logits, cache = self._forward(0 if cache is None else self.tokens.shape[1] - 1, cache, read=False)
            self._require_finite(logits)

    def _forward(self, start: int, cache: Any, *, read: bool) -> tuple[Tensor, Any]:
        """Run the columns from `start` on; those before it are in the cache."""
        edits = self._edits(start)
        reads: dict[Site, list[int]] = defaultdict(list)
        for index, row in enumerate(self.rows if read else ()):
            for point in dict.fromkeys(map(_point, row.reads)):
                reads[point].append(index)

        def hook(point: Site, value: Tensor) -> Tensor:
            if point in edits:
                value = value.clone()  # the model may hold on to what it passed
                for group in edits[point]:
                    self._edit(value, group)
            if point in reads:
                self._read(point, value, reads[point], start)
            return value

        hooks = {point: partial(hook, point) for point in [*edits, *reads]}
        keep_cache = self.backend.can_cache and any(row.decode > 1 for row in self.rows)
        tokens, last = self.tokens[:, start:], max(1, *(row.masks for row in self.rows))
        return self.backend.forward(tokens, self.mask, hooks, cache, keep_cache=keep_cache, last=last)

    def _edits(self, start: int) -> dict[Site, list[_Group]]:
        """The edits that fall in this pass, by point; every row's first comes before any row's second."""
        groups: dict[tuple[Any, ...], _Group] = defaultdict(list)
        for place, index in enumerate(self.active):
            offset = self.pads[index] - start
            for rank, edit in enumerate(self.rows[index].edits):
                columns: Sequence[int] = range(max(offset, 0), self.tokens.shape[1] - start)
                if edit.positions is not None:
                    if start >= self.length:
                        continue  # already in the cache
                    columns = [offset + position for position in edit.positions]
                groups[rank, edit.site, edit.operation, id(edit.matrix)].append((place, columns, edit))
        by_point: dict[Site, list[_Group]] = defaultdict(list)
        for key in sorted(groups, key=lambda key: key[0]):
            by_point[_point(key[1])].append(groups[key])
        return by_point

    def _edit(self, value: Tensor, group: _Group) -> None:
        like = group[0][2]
        places = self._tensor([place for place, columns, _ in group for _ in columns])
        where = (
            places,
            self._tensor([c for _, columns, _ in group for c in columns]),
            self._channels(like.site),
        )
        vectors = torch.cat([edit.vector.expand(len(columns), -1) for _, columns, edit in group]).to(value)
        matrix = None if like.matrix is None else like.matrix.to(value)
        value[where] = operations.apply(like.operation, value[where], vectors, matrix)

    def _read(self, point: Site, value: Tensor, indices: list[int], start: int) -> None:
        single = {i: at for i in indices if (at := self.rows[i].read_at) is not None}
        if single:
            columns = [self.pads[i] + at - start for i, at in single.items()]
            states = self._export(value[self._tensor(list(single)), self._tensor(columns)])
            self.states.update(zip(((i, point) for i in single), states, strict=True))
        for index in set(indices) - single.keys():
            own = slice(self.pads[index], None)  # such a row lets no start be shared
            state = value[index, :, own, own] if point.component == "pattern" else value[index, own]
            self.states[index, point] = self._export(state.clone())

    def _state(self, index: int, site: Site) -> Tensor:
        state = self.states[index, _point(site)]
        return state if site.head is None else state[..., self._channels(site)]

    def _channels(self, site: Site) -> slice:
        width = self.backend.shape.head_width
        return slice(None) if site.head is None else slice(site.head * width, (site.head + 1) * width)

    def _tensor(self, numbers: Sequence[Any]) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self.backend.device)

    def _export(self, value: Tensor) -> Tensor:
        self._require_finite(value)
        return value.to("cpu", torch.promote_types(value.dtype, torch.float32))

    def _require_finite(self, value: Tensor) -> None:
        if not value.amax().isfinite():  # a NaN anywhere is the maximum; minus infinity masks a token
            cures = ["Check its weights"]
            cures += ["use a weaker intervention"] if any(row.edits for row in self.rows) else []
            cures += ["run it in float32"] if self.backend.dtype.itemsize < 4 else []
            raise InputError(
                f"{self.model.name} produced NaN or infinity in {self.model.dtype}. {', or '.join(cures)}."
            )


def _point(site: Site) -> Site:
    """The heads of a layer pass through one hook."""
    return site if site.head is None else Site(site.component, site.layer)
