"""The fast route: a batch that computes only what its edits can change, on the network's own blocks.

All tokens of a pass lie in one row, without padding, and the row grows from layer to layer as edited runs
join it. Only attention has to know which belong together. Nothing is kept on the network, so threads need no
lock.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from einops import einsum, rearrange, repeat
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.editing import Editor, part_of, point_of
from interp.engine.fast.blocks import RUNNING
from interp.engine.fast.plan import Plan, Span, depth
from interp.engine.models import Model
from interp.engine.outputs import metric_gradients, token_scores, wanted_logits
from interp.engine.rows import NOTHING, OPERANDS, Edit, Outcome, Readings, Row
from interp.specs.interventions import Site

_CACHED = 2**20  # numbers gathered at a time, so that attention finds them in a CPU's cache
_LONG_START, _POOL = 96, 12  # tokens that decoding rows have in common; rows that then gather them together


class FastBatch:
    """`tick` hears, between blocks, what share of the first pass is done. It may raise to stop the work."""

    def __init__(self, model: Model, rows: Sequence[Row], tick: Callable[[float], None]) -> None:
        assert model.blocks
        self.model, self.blocks, self.rows, self.tick = model, model.blocks, rows, tick
        self.plan, backend = Plan(rows), model.backend
        # A decoded token has at most one slot of its own and half of a base's.
        room = len(self.plan.joins) + sum(max(row.decode - 1, 0) for row in rows) * 3 // 2 + 1
        # Heads that share their keys and values get copies, if one head's may be edited.
        self.opened = any(row.touches_operands for row in rows)
        key_heads = model.heads if self.opened else self.blocks.key_heads
        shape = model.layers, room, 2, key_heads, backend.shape.head_width
        self.cache = torch.empty(shape, dtype=backend.dtype, device=backend.device)  # keys and values

    @staticmethod
    def takes(row: Row) -> bool:
        """It never holds an attention pattern as a tensor, but works out one query's on request."""
        return not (
            ((row.metric or row.read_at is None) and any(site.component == "pattern" for site in row.reads))
            or any(edit.function and edit.site.component == "pattern" for edit in row.edits)
        )

    @staticmethod
    def cost(model: Model, row: Row, before: Row | None) -> tuple[int, float, float]:
        """After the row `before` in a batch: bytes, and whole passes of a token for itself and its prompt."""
        assert model.blocks
        shape, length = model.backend.shape, len(row.tokens)
        common = zip(row.tokens, before.tokens if before else (), strict=False)
        clean = length - next(
            (i for i, (a, b) in enumerate(common) if a != b), len(before.tokens) if before else 0
        )
        clean, old = max(clean, 0), before.edits if before and before.tokens == row.tokens else ()
        new = [edit for edit in row.edits if edit not in old] or row.edits
        edited = length - min((edit.first for edit in row.edits), default=length)
        share = 1 - min((depth(edit.site) for edit in new), default=0) / shape.layers
        key_heads = shape.heads if row.touches_operands else model.blocks.key_heads
        keys, whole = 2 * key_heads * shape.head_width, length + row.decode
        read = sum(model.backend.layout.widths.get(point_of(site), shape.width) for site in row.reads)
        block = 24 * shape.width + 4 * shape.heads * whole
        if row.metric:  # every block's activations are kept for the backward pass
            clean, edited, share = min(clean, row.untouched), length - row.untouched, 2
            block, read = (2 * block + whole * keys // max(edited, 1)) * shape.layers, 3 * read
        numbers = (
            (clean + edited + 1.5 * row.decode) * shape.layers * keys
            + (clean + edited + 1) * block
            + 6 * whole * keys * (model.device != "cpu")  # a CPU gathers a few rows at a time
            + read * (length - row.read_from if row.read_at is None else 1) * 2
            + 3 * shape.vocabulary * (row.gives_logits or row.decode > 0 or bool(row.metric))
        )
        return int(numbers * max(4, model.backend.dtype.itemsize)), (edited + row.decode / 4) * share, clean

    @torch.no_grad()
    def run(self) -> list[Outcome]:
        rows, model = self.rows, self.model
        active = [index for index, row in enumerate(rows) if row.gives_logits or row.decode or row.metric]
        first = _Pass(self, reading=True)
        with torch.set_grad_enabled(bool(first.differentiated)):
            logits = first.run(active, self.tick)
        gradients, logits = first.gradients([rows[index] for index in active], logits), logits.detach()
        exported = wanted_logits(model, rows, active, logits)
        decoded: list[tuple[int, ...]] = [()] * len(rows)
        while active:
            going = {}
            for index, token in zip(active, logits.argmax(-1).tolist(), strict=True):
                decoded[index], goes_on = rows[index].after(decoded[index], token, model.end_tokens)
                if goes_on:
                    going[index] = token
            if active := list(going):
                self.plan.extend(going)
                logits = _Pass(self, reading=False).run(active, lambda _: self.tick(1.0))
                model.require_finite(logits, rows)

        def parts(readings: Readings, index: int) -> list[Tensor]:
            return [part_of(site, readings[index, point_of(site)], model.heads) for site in rows[index].reads]

        return [
            Outcome(
                exported.get(i, NOTHING),
                parts(first.states, i),
                decoded[i],
                *first.scores[i],
                parts(gradients, i) if row.metric else [],
            )
            for i, row in enumerate(rows)
        ]


class _Pass:
    """The plan's pending tokens, through the blocks. A token's *place* is its index in the pass's row."""

    def __init__(self, batch: FastBatch, *, reading: bool) -> None:
        self.batch, self.layer, plan = batch, 0, batch.plan
        self.device, layers = batch.model.backend.device, batch.model.layers
        spans, plan.pending = sorted(plan.pending, key=lambda one: one.run.join), []
        starts = [0, *accumulate(len(one.tokens) for one in spans)]
        joins = [one.run.join for one in spans]
        self.counts = [starts[bisect_right(joins, layer)] for layer in range(layers + 1)]
        slots = np.array([slot for one in spans for slot in one.run.slots[one.first :]])
        self.slots = self._tensor(slots)
        self.tokens = self._tensor([token for one in spans for token in one.tokens])
        self.positions = self._tensor([p for one in spans for p in range(one.first, len(one.run.slots))])
        # By layer and slot, the slot that stands in for it there: itself once it has joined, else a base's.
        standing, own_joins, bases = np.arange(len(plan.joins)), np.array(plan.joins), np.array(plan.bases)
        by_layer = []
        for layer in range(layers, -1, -1):
            while (late := own_joins[standing] > layer).any():
                standing = np.where(late, bases[standing], standing)
            by_layer.append(standing)
        self.standing = self._tensor(np.stack(by_layer[::-1]))
        self.place = torch.zeros_like(self.standing[0])
        self.place[self.slots] = torch.arange(len(slots), device=self.device)
        self.editor = Editor(batch.model.heads)
        self.knockouts: dict[int, list[tuple[Sequence[int], Edit]]] = defaultdict(list)  # by layer
        alike: dict[tuple[int, int], list[tuple[Span, int]]] = defaultdict(list)
        for span, start in zip(spans, starts, strict=False):
            self._add_edits(span, start)
            size = (len(span.tokens) + 2).bit_length(), (len(span.run.slots) // 32).bit_length()
            alike[size if len(span.tokens) > 1 else (0, size[1])].append((span, start))
        self.groups = [_SpanGroup(own, self.device, pooled=not self.knockouts) for own in alike.values()]
        self.readers: dict[Site, list[int]] = defaultdict(list)
        self.predicting: list[int] = []  # slots
        for index, row in enumerate(batch.rows if reading else ()):
            self.predicting += [plan.runs[index].slots[position] for position in row.predicting]
            for point in dict.fromkeys(map(point_of, row.reads)):
                self.readers[point].append(index)
        self.differentiated = {point_of(s) for row in batch.rows if reading and row.metric for s in row.reads}
        self.zeros: dict[Site, Tensor] = {}  # added at those points; the gradient at them is the point's
        self.states: Readings = {}
        self.needed: Tensor | None = None
        self.scores = [(NOTHING, NOTHING)] * len(batch.rows)

    def run(self, scored: list[int], tick: Callable[[float], None]) -> Float[Tensor, "row vocabulary"]:
        """The logits at the last token of the `scored` rows. It ends at the last layer that is needed."""
        blocks, model = self.batch.blocks, self.batch.model
        read = max((point.layer for point in self.readers), default=0)
        top = model.layers if scored or self.predicting else read
        last = [self.batch.plan.runs[index].slots[-1] for index in scored]
        if read < top and not any(_looks_around(edit, top) for row in self.batch.rows for edit in row.edits):
            needed = self._places(self._tensor(last + self.predicting), top - 1).unique()
            self.needed = needed if len(needed) < self.counts[top - 1] else None
        stream, rotary = blocks.embed(self.tokens, self.positions)
        stream, done = self.visit(Site("residual", 0), stream[:, : self.counts[0]]), 0
        entered = RUNNING.set(self)
        try:
            for self.layer, block in enumerate(blocks.blocks[:top], 1):
                count, grown = self.counts[self.layer - 1 : self.layer + 1]
                encodings = [part[:, :count] for part in rotary[self.layer - 1]]
                stream = block(stream, **{"position_embeddings": encodings} if encodings else {})
                if grown > count:
                    joining = stream[:, self._places(self.slots[count:grown], self.layer - 1)]
                    stream = torch.cat([stream, joining], 1)
                stream = self.visit(Site("residual", self.layer), stream)
                tick((done := done + count) / sum(self.counts[:top]))
        finally:
            RUNNING.reset(entered)
        if (final := Site("final", model.layers)) in self.readers:
            self.visit(final, blocks.norm(stream))
        if self.predicting:
            states = stream[0, self.place[self._tensor(self.predicting)]].detach()
            self.scores = token_scores(model, self.batch.rows, states, blocks.unembed)
        return blocks.unembed(stream[0, self.place[self._tensor(last)]])

    def attend(
        self, *parts: Float[Tensor, "place head width"], scaling: float, window: int | None, cap: float | None
    ) -> Float[Tensor, "1 place head width"]:
        """The parts are the query, the key and the value."""
        home, parts = parts[0].device, tuple(one.to(self.device) for one in parts)  # perhaps of another GPU
        query, key, value = map(self._operand, OPERANDS, parts) if self.batch.opened else parts
        cache, slots = self.batch.cache[self.layer - 1], self.slots[: len(query)]
        cache[slots, 0], cache[slots, 1] = key.detach(), value.detach()
        if key.requires_grad or value.requires_grad:
            cache = cache.index_put((slots,), torch.stack([key, value], 1))
        heads = torch.empty_like(query, memory_format=torch.contiguous_format)
        standing, hidden = self.standing[self.layer - 1], self._knocked_out(len(query))
        attention = _Attention(self.layer, query, cache, standing, hidden, scaling, window, cap)
        for group in self.groups:
            group.attend(attention, heads)
        self._read_patterns(attention)
        side_by_side = rearrange(heads, "place head width -> 1 place (head width)")
        return self.visit(Site("head", self.layer), side_by_side).view(1, *heads.shape).to(home)

    def visit(self, point: Site, value: Float[Tensor, "1 place width"]) -> Float[Tensor, "1 place width"]:
        if point not in self.readers and point not in self.editor.points:
            return value
        home, value = value.device, self.editor.apply(point, value.to(self.device))
        if point in self.readers:
            self.states |= self._read(point, value.detach())
        if point in self.differentiated:
            self.zeros[point] = torch.zeros_like(value, requires_grad=True)
            value = value + self.zeros[point]
        return value.to(home)

    def gradients(self, scored: Sequence[Row], logits: Float[Tensor, "row vocabulary"]) -> Readings:
        found = metric_gradients(scored, logits, self.zeros) if self.zeros else {}
        return {key: one for point, own in found.items() for key, one in self._read(point, own).items()}

    def _read(self, point: Site, value: Float[Tensor, "1 place width"]) -> Readings:
        rows, runs, indices = self.batch.rows, self.batch.plan.runs, self.readers[point]
        slots = [
            runs[i].slots[rows[i].read_from :] if (at := rows[i].read_at) is None else [runs[i].slots[at]]
            for i in indices
        ]
        places = self._places(self._tensor([slot for own in slots for slot in own]), depth(point))
        states = self.batch.model.export(value[0, places], rows).split(list(map(len, slots)))
        return {
            (index, point): state if rows[index].read_at is None else state[0]
            for index, state in zip(indices, states, strict=True)
        }

    @torch.no_grad()
    def _read_patterns(self, attention: "_Attention") -> None:
        rows, point = self.batch.rows, Site("pattern", self.layer)
        for index in self.readers.get(point, ()):
            slots, at = self._tensor(self.batch.plan.runs[index].slots), rows[index].read_at or 0
            places = self._places(slots[at : at + 1], depth(point))[None]
            behind = at - torch.arange(len(slots), device=self.device)[None, None, None]
            query, key, _, seen = attention.gather(slots[None], places, behind)
            pattern = attention.pattern(query, key, seen)[0, :, 0]
            self.states[index, point] = self.batch.model.export(pattern, rows)

    def _operand(self, component: Any, value: Float[Tensor, "place head width"]) -> Tensor:
        heads = self.batch.model.heads
        whole = repeat(value, "place shared width -> 1 place (shared n width)", n=heads // value.shape[1])
        return self.visit(Site(component, self.layer), whole)[0].reshape(len(value), heads, value.shape[2])

    def _add_edits(self, span: Span, start: int) -> None:
        """Those below the run's join, or before its own tokens, are its base's to make."""
        first = span.first
        for rank, edit in enumerate(span.run.edits):
            if depth(edit.site) < span.run.join:
                continue
            places: Sequence[int] = range(start, start + len(span.tokens))
            part = None
            if edit.positions is not None:
                if not (own := [i for i, position in enumerate(edit.positions) if position >= first]):
                    continue
                places = [start + edit.positions[i] - first for i in own]
                part = edit.vector[own] if edit.vector.ndim > 1 and len(own) < len(edit.vector) else None
            if edit.operation == "knock_out":
                self.knockouts[edit.site.layer].append((places, edit))
            else:
                self.editor.add(rank, edit, places, part)

    def _knocked_out(self, count: int) -> Bool[Tensor, "place head key"] | None:
        if self.layer not in self.knockouts:
            return None
        longest = max(group.slots.shape[1] for group in self.groups)
        hidden = np.zeros((count, self.batch.model.heads, longest), dtype=bool)
        for places, edit in self.knockouts[self.layer]:
            heads = slice(None) if edit.site.head is None else edit.site.head
            hidden[np.array(places)[:, None], heads, list(edit.keys)] = True
        return torch.from_numpy(hidden).to(self.device)

    def _places(self, slots: Tensor, layer: int) -> Tensor:
        return self.place[self.standing[layer, slots]]

    def _tensor(self, numbers: Any) -> Tensor:
        return torch.from_numpy(np.asarray(numbers, dtype=np.int64)).to(self.device)


def _looks_around(edit: Edit, layer: int) -> bool:
    """Whether it needs the layer's MLP to run on every token."""
    return edit.site.layer == layer and (bool(edit.function) or edit.site.component == "neuron")


@dataclass(frozen=True)
class _Attention:
    """What one layer's attention works on."""

    layer: int
    query: Float[Tensor, "place head width"]
    cache: Float[Tensor, "slot 2 key_head width"]
    standing: Int[Tensor, " slot"]
    knocked_out: Bool[Tensor, "place head key"] | None
    scaling: float
    window: int | None
    cap: float | None

    def gather(
        self,
        slots: Int[Tensor, "span key"],
        places: Int[Tensor, "span query"],
        behind: Int[Tensor, "span 1 query key"],
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The arguments of `mix`."""
        keys = slots.shape[1]
        seen = (behind >= 0) & (behind < self.window) if self.window else behind >= 0
        if self.knocked_out is not None:
            hidden = self.knocked_out[places][..., :keys]
            seen = seen & ~rearrange(hidden, "span query head key -> span head query key")
        own = self.cache.index_select(0, self.standing[slots].flatten())
        key, value = rearrange(own, "(span key) part head width -> part span head key width", key=keys)
        query = rearrange(self.query[places], "span query head width -> span head query width")
        return query, key, value, seen

    def mix(
        self,
        query: Float[Tensor, "span head query width"],
        key: Float[Tensor, "span key_head key width"],
        value: Float[Tensor, "span key_head key width"],
        seen: Bool[Tensor, "span heads_or_1 query key"],
    ) -> Float[Tensor, "span head query width"]:
        if not self.cap and self.knocked_out is None:
            return torch.nn.functional.scaled_dot_product_attention(
                query, key, value, seen, scale=self.scaling, enable_gqa=True
            )
        # torch's own has no cap, and its kernels differ on a query that sees no key.
        return self.pattern(query, key, seen).to(value.dtype) @ _for_each_head(value, query.shape[1])

    def pattern(self, query: Tensor, key: Tensor, seen: Tensor) -> Float[Tensor, "span head query key"]:
        key = _for_each_head(key, query.shape[1])
        scores = einsum(query, key, "... query width, ... key width -> ... query key") * self.scaling
        scores = (scores / self.cap).tanh() * self.cap if self.cap else scores
        exact = torch.promote_types(scores.dtype, torch.float32)
        return scores.masked_fill(~seen, -torch.inf).softmax(-1, dtype=exact).masked_fill(~seen, 0)


def _for_each_head(shared: Float[Tensor, "span key_head key width"], heads: int) -> Tensor:
    return repeat(shared, "span shared key width -> span (shared n) key width", n=heads // shared.shape[1])


class _SpanGroup:
    """Spans of about one size, in the order in which they join. Each is padded by repeating its end."""

    def __init__(self, spans: Sequence[tuple[Span, int]], device: torch.device, *, pooled: bool) -> None:
        """Where `pooled`, a key's index need not be its position."""
        self.joins = [one.run.join for one, _ in spans]
        longest = max(len(one.run.slots) for one, _ in spans)
        slots = np.array([(own := one.run.slots) + own[-1:] * (longest - len(own)) for one, _ in spans])
        sizes = np.array([(start, one.first, len(one.tokens)) for one, start in spans])
        steps = np.minimum(np.arange(sizes[:, 2].max()), sizes[:, 2:] - 1)
        # [span, key], [span, query], and how far each key is behind each query, [span, 1, query, key]
        parts = slots, sizes[:, :1] + steps, (sizes[:, 1:2] + steps)[:, None, :, None] - np.arange(longest)
        is_decoding = steps.shape[1] == 1 and not any(self.joins)
        if pooled and is_decoding and (slots == slots[0]).all(0).sum() >= _LONG_START:
            parts = _pooled(*parts)
            self.joins = self.joins[: len(parts[0])]
        self.slots, self.places, self.behind = (torch.from_numpy(part).to(device) for part in parts)

    def attend(self, attention: _Attention, out: Float[Tensor, "place head width"]) -> None:
        cache, keys = attention.cache, self.slots.shape[1]
        count = bisect_right(self.joins, attention.layer - 1)
        step = max(_CACHED // (keys * cache[0].numel()) if cache.is_cpu else count, 1)
        for part in (slice(start, min(start + step, count)) for start in range(0, count, step)):
            places = self.places[part]
            mixed = attention.mix(*attention.gather(self.slots[part], places, self.behind[part]))
            mixed = rearrange(mixed, "span head query width -> span query head width")
            if mixed.requires_grad:  # a repeated end would get its gradient once more
                is_new = places.diff(dim=1, prepend=places[:, :1] - 1) > 0
                mixed = mixed.where(is_new[..., None, None], mixed.detach())
            out[places] = mixed


def _pooled(slots: NDArray[Any], places: NDArray[Any], behind: NDArray[Any]) -> tuple[Any, Any, Any]:
    """Spans of one token become the queries of a few spans, which hold each key only once.

    Gathering a long prompt's keys for every row would take longer than the row's own arithmetic.
    """
    size = math.ceil(len(slots) / (count := math.ceil(len(slots) / _POOL)))
    pools = np.minimum(np.arange(count * size), len(slots) - 1).reshape(count, size)
    keys = [np.unique(slots[pool]) for pool in pools]
    longest = max(map(len, keys))
    together = np.full((count, 1, size, longest), -1)
    for index, pool in enumerate(pools):
        for query, span in enumerate(pool):
            seen = behind[span, 0, 0] >= 0
            together[index, 0, query, keys[index].searchsorted(slots[span, seen])] = behind[span, 0, 0, seen]
    padded = np.array([np.pad(own, (0, longest - len(own)), "edge") for own in keys])
    return padded, places[pools, 0], together
