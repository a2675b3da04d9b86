"""The one engine: it takes a whole sweep as rows, sizes the batches, and yields their outcomes."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import torch

from interp.base.errors import InputError
from interp.base.footprint import LARGE
from interp.base.memory import free_bytes, give_back
from interp.base.progress import report
from interp.engine import devices
from interp.engine.fast.route import FastBatch
from interp.engine.models import Model
from interp.engine.plain_route import PlainBatch
from interp.engine.rows import Outcome, Row

T = TypeVar("T")

_CPU_BYTES = 2**30  # or twice the weights; a larger batch is no faster on a CPU
# About a second of arithmetic: between batches, progress is shown and other threads get the model.
_CPU_FLOPS, _GPU_FLOPS = 5e10, 2e13
# The fast route holds up nobody. Each of its passes reads all the weights, however few rows still decode.
_LEAST_TOKENS = 4096
_OWN_SHARE = 8  # of a batch's work, to that of a long prompt which the next batch must compute again
# The models in a pass, each with its thread. nnsight calls hooks in a context of their own.
_BUSY: set[tuple[Model, int]] = set()


def run(model: Model, rows: Sequence[Row]) -> Iterator[list[tuple[int, Outcome]]]:
    """Yield each batch's outcomes with their rows' indices. The model is held only within a batch."""
    if (model, threading.get_ident()) in _BUSY:  # it would wait for its own lock
        raise InputError(
            "A hook or a metric cannot run the model that calls it. Compute what it needs first."
        )
    model._note_changed_copies()
    for row in rows:
        _require_room(model, row)
    fast = bool(model.blocks) and all(map(FastBatch.takes, rows))
    waiting, done = _batches(model, rows, fast)[::-1], 0
    while waiting:
        batch = [rows[index] for index in waiting[-1]]
        report(done, len(rows))
        try:
            outcomes = _run_batch(model, batch, fast, partial(_report_within, done, len(batch), len(rows)))
        except RuntimeError as error:  # another program may have taken what was free
            if not devices.is_out_of_memory(error):
                raise
            if len(indices := waiting.pop()) == 1:
                raise InputError(
                    f"{model.device} has too little memory free for one prompt of {len(batch[0].tokens)} "
                    "tokens. Free some, or choose bfloat16, a quantisation or another device."
                ) from error
            waiting += [indices[len(indices) // 2 :], indices[: len(indices) // 2]]
            continue
        if _is_sparing(model) and model.size >= LARGE:
            give_back()
        done += len(batch)
        yield list(zip(waiting.pop(), outcomes, strict=True))
    report(done, len(rows))


def collect(model: Model, rows: Sequence[Row], keep: Callable[[int, Outcome], T]) -> list[T]:
    """What `keep` takes from each row's outcome, in the rows' order. The rest is freed batch by batch."""
    kept = {index: keep(index, outcome) for batch in run(model, rows) for index, outcome in batch}
    return [kept[index] for index in range(len(rows))]


def memory_budget(model: Model) -> int:
    """The bytes that one batch may take."""
    host, backend = free_bytes() // 4, model.backend
    enough = max(
        _CPU_BYTES, 0 if _is_sparing(model) else 2 * backend.shape.parameters * backend.dtype.itemsize
    )
    gpus = [free_bytes(torch.device(place)) // 2 for place in model.places if place.startswith("cuda")]
    return min(host, *gpus or [enough])


def _is_sparing(model: Model) -> bool:
    """Whoever asks for such a model has little memory."""
    return bool(model.quantize) or model.is_split


def _run_batch(model: Model, rows: list[Row], fast: bool, tick: Callable[[float], None]) -> list[Outcome]:
    _BUSY.add(mine := (model, threading.get_ident()))
    try:
        with devices.computing(model.backend.device), torch.inference_mode(False):  # it allows no gradients
            if fast:
                return FastBatch(model, rows, tick).run()
            with model.lock:
                return PlainBatch(model, rows).run()
    finally:
        _BUSY.discard(mine)


def _report_within(before: int, size: int, total: int, share: float) -> None:
    report(before + min(int(share * size), size - 1), total)


def _require_room(model: Model, row: Row) -> None:
    shape = model.backend.shape
    if shape.context and (excess := len(row.tokens) + max(row.decode - 1, 0) - shape.context) > 0:
        answer = f", and {row.decode} more are decoded" if row.decode else ""
        raise InputError(
            f"The prompt is too long: it has {len(row.tokens)} tokens{answer}, and {model.name} reads at "
            f"most {shape.context}. Shorten it by {excess} tokens."
        )
    if row.scored_from is not None:
        model.require_causal("Scoring a text")
        if row.scored_from not in range(1, len(row.tokens) + 1):
            raise ValueError(f"scored_from is {row.scored_from}, in a row of {len(row.tokens)} tokens")
    model.require_embedded(row.tokens, "The prompt")


def _batches(model: Model, rows: Sequence[Row], fast: bool) -> list[list[int]]:
    """The rows of a prompt come together, as do prompts that start alike or, for padding, are as long."""
    backend = model.backend
    budget = memory_budget(model)
    most = (_CPU_FLOPS if model.device == "cpu" else _GPU_FLOPS) / (2 * backend.shape.parameters)
    route, most = (FastBatch, max(most, _LEAST_TOKENS)) if fast else (PlainBatch, most)
    order = sorted(
        range(len(rows)),
        key=lambda i: (rows[i].tokens,) if fast else (len(rows[i].tokens), rows[i].tokens, rows[i].untouched),
    )
    batches: list[list[int]] = []
    size, work, before = 0, 0.0, None
    for index in order:
        row = rows[index]
        needed, own, shared = route.cost(model, row, before)
        if before is None or (
            (size + needed if fast else max(size // len(batches[-1]), needed) * (len(batches[-1]) + 1))
            > budget
            or work > (max(most, _OWN_SHARE * len(row.tokens)) if fast and not shared else most)
            or not (fast or backend.can_pad or len(before.tokens) == len(row.tokens))
        ):
            batches.append([])
            size, work, (needed, own, shared) = 0, 0.0, route.cost(model, row, None)
        batches[-1].append(index)
        size, work, before = size + needed, work + own + shared, row
    return batches
