"""Which device a model runs on, and what differs between the kinds of device."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from interp.base import hardware
from interp.base.footprint import AUTO

MPS_LOCK = threading.RLock()
_FIRST_WITH_BFLOAT16 = 8  # of NVIDIA's compute capabilities


def pick_device(device: str | None, dtype: str = "float32") -> torch.device:
    """The device that was named, by default a GPU when there is one that has this precision."""
    device = None if device == AUTO else device
    return torch.device("cpu" if device == "cpu" else hardware.survey().pick(device, dtype).name)


def notes(device: str | None) -> list[str]:
    """Why the default device is not this machine's GPU."""
    return [note] if device in (None, AUTO) and (note := hardware.survey().note) else []


def multiplies_bfloat16(device: torch.device) -> bool:
    """In hardware, and so about twice as fast as float32. Elsewhere it is emulated, and slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_BFLOAT16
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def computing(device: torch.device) -> AbstractContextManager[Any]:
    """Hold this for all work on a device, and before a model's own lock. Two threads on MPS crash torch."""
    return MPS_LOCK if device.type == "mps" else nullcontext()


def is_out_of_memory(error: BaseException) -> bool:
    """MPS has no class of error for it."""
    signs = "MPS backend out of memory", "Invalid buffer size"
    return isinstance(error, torch.OutOfMemoryError) or str(error).startswith(signs)


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the generators of the CPU and of this one device, and put their states back afterwards."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
