"""The processes that train one job together. Each takes a part of every batch, and all make the same update.

A process that has joined no others is a team of one.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, distributed

_PATIENCE = timedelta(days=1)  # the others wait while the first measures and scores
_BUCKET = 2**24  # numbers that are sent together


@contextmanager
def joined(meeting: Path, own_rank: int, members: int, device: torch.device) -> Iterator[None]:
    """They find each other through a new file, `meeting`."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    store = distributed.FileStore(str(meeting), members)  # type: ignore[attr-defined]
    distributed.init_process_group(backend, store=store, rank=own_rank, world_size=members, timeout=_PATIENCE)
    yield
    distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def as_the_first_says(answer: bool = False) -> bool:
    """Every process must call it. Only the first one's answer counts."""
    distributed.broadcast(told := torch.tensor(int(answer)), 0)
    return bool(told)


def add_up(loss: Tensor, weights: Iterable[Tensor]) -> Tensor:
    """Give each process the sum of all their gradients. Returns the sum of their losses."""
    if size() == 1:
        return loss
    trained = [weight for weight in weights if weight.requires_grad]
    counts = torch.tensor([weight.grad is not None for weight in trained], dtype=torch.int32)
    distributed.all_reduce(counts)  # a weight that no process used keeps no gradient, as it would alone
    bucket, held = [total := loss.detach().float().clone()], 0
    for weight in (weight for weight, count in zip(trained, counts.tolist(), strict=True) if count):
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        if held > _BUCKET:
            _add_up(bucket)
            bucket, held = [], 0
        bucket.append(weight.grad)
        held += weight.numel()
    _add_up(bucket)
    return total


def _add_up(tensors: list[Tensor]) -> None:
    distributed.all_reduce(flat := torch.cat([one.flatten().float() for one in tensors]))
    for one, total in zip(tensors, flat.split([one.numel() for one in tensors]), strict=True):
        one.copy_(total.view_as(one))
