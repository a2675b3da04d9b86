"""How much of the machine's rate of multiplying matrices some work reaches."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from benchmarks.timing import timed
from interp.engine import products
from interp.engine.devices import pick_device

_SIDE, _TRIES = 1536, 12


class _Counter(TorchDispatchMode):
    """torch's own formulas, with those of the CPU's kernels that it leaves out."""

    total = 0

    def __torch_dispatch__(self, function: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        found, name = function(*given, **(named or {})), str(function)
        if formula := flop_registry.get(function.overloadpacket):
            self.total += formula(*given, **(named or {}), out_val=found)
        elif "_linear_pointwise" in name:
            self.total += 2 * found.numel() * given[0].shape[-1]
        elif "flash_attention_for_cpu" in name:  # two products, or five in the backward pass
            query, key = given[1:3] if "backward" in name else given[:2]
            self.total += (10 if "backward" in name else 4) * query.numel() * key.shape[-2]
        return found


def operations(work: Callable[[], Any]) -> int:
    """Additions and multiplications in its matrix products."""
    with _Counter() as counter:  # type: ignore[no-untyped-call]
        work()
    total: int = counter.total
    return total


@cache
def rate(dtype: torch.dtype, threads: int) -> float:
    """Operations a second in a large product, at the best of several tries of the fastest library."""
    before, matrix = torch.get_num_threads(), torch.randn(_SIDE, _SIDE, dtype=dtype)
    torch.set_num_threads(threads)
    seconds = min(timed(lambda: products.times(matrix, matrix))[0] for _ in range(_TRIES))
    torch.set_num_threads(before)
    return 2 * _SIDE**3 / seconds


def share(work: Callable[[], Any], seconds: float, dtype: torch.dtype = torch.float32) -> float | None:
    """Of `work` that took `seconds`. It is run again, to be counted. None on a GPU."""
    if pick_device(None).type != "cpu":
        return None
    return operations(work) / seconds / rate(dtype, torch.get_num_threads())
