"""The one engine: it takes a whole sweep as rows, sizes the batches, and yields their outcomes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import psutil
import torch

from interp.batch import Batch
from interp.errors import InputError
from interp.models import Model
from interp.rows import Outcome, Row
from interp.watching import report

T = TypeVar("T")

_CPU_BYTES = 2**30  # a larger batch is no faster on a CPU, and a container may be allowed less than is free
# About a second of arithmetic: between batches, progress is shown and other threads get the model.
_CPU_FLOPS, _GPU_FLOPS = 5e10, 2e13


def run(model: Model, rows: Sequence[Row]) -> Iterator[list[tuple[int, Outcome]]]:
    """Yield each batch's outcomes with their rows' indices. The model is held only within a batch."""
    for row in rows:
        _require_room(model, row)
    done = 0
    for indices in _batches(model, rows):
        report(done, len(rows))
        with model.lock:
            outcomes = Batch(model, [rows[index] for index in indices]).run()
        done += len(indices)
        yield list(zip(indices, outcomes, strict=True))
    report(done, len(rows))


def collect(model: Model, rows: Sequence[Row], keep: Callable[[int, Outcome], T]) -> list[T]:
    """What `keep` takes from each row's outcome, in the rows' order. The rest is freed batch by batch."""
    kept = {index: keep(index, outcome) for batch in run(model, rows) for index, outcome in batch}
    return [kept[index] for index in range(len(rows))]


def memory_budget(device: torch.device) -> int:
    """The bytes that one batch may take."""
    host = psutil.virtual_memory().available // 4
    if device.type != "cuda":
        return min(host, _CPU_BYTES)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(host, (torch.cuda.mem_get_info(device)[0] + cached) // 2)


def _require_room(model: Model, row: Row) -> None:
    shape = model.backend.shape
    if shape.context and (excess := len(row.tokens) + max(row.decode - 1, 0) - shape.context) > 0:
        answer = f", and {row.decode} more are decoded" if row.decode else ""
        raise InputError(
            f"The prompt is too long: it has {len(row.tokens)} tokens{answer}, and {model.name} reads at "
            f"most {shape.context}. Shorten it by {excess} tokens."
        )
    model.require_embedded(row.tokens, "The prompt")


def _batches(model: Model, rows: Sequence[Row]) -> Iterator[list[int]]:
    """Short prompts first, and the rows of one prompt together, so that they can share its start."""
    backend = model.backend
    budget, most_flops = memory_budget(backend.device), _CPU_FLOPS if model.device == "cpu" else _GPU_FLOPS
    order = sorted(range(len(rows)), key=lambda i: (len(rows[i].tokens), rows[i].tokens, rows[i].untouched))
    batch: list[int] = []
    tokens = decode = reads = 0
    for index in order:
        row = rows[index]
        if batch:
            last = rows[batch[-1]]
            size = _row_bytes(model, len(row.tokens) + max(decode, row.decode), max(reads, len(row.reads)))
            if (
                (len(batch) + 1) * size > budget
                or 2 * backend.shape.parameters * tokens > most_flops
                or (not backend.can_pad and len(last.tokens) != len(row.tokens))
            ):
                yield batch
                batch, tokens, decode, reads = [], 0, 0, 0
        shared = row.untouched if batch and rows[batch[-1]].tokens == row.tokens else 0
        tokens += len(row.tokens) - shared + row.decode // 2  # most rows stop before their last token
        decode, reads = max(decode, row.decode), max(reads, len(row.reads))
        batch.append(index)
    if batch:
        yield batch


def _row_bytes(model: Model, length: int, reads: int) -> int:
    """An upper estimate: the cache and a copy of it, one block at work, the states read, and the logits."""
    shape = model.backend.shape
    cache = 3 * shape.layers * shape.heads * shape.head_width
    block = 24 * shape.width + 4 * shape.heads * length
    numbers = length * (cache + block + reads * shape.width) + 3 * shape.vocabulary
    return numbers * max(4, model.backend.dtype.itemsize)
