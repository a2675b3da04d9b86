"""How much memory is free, and how much a model needs. The kernel would kill without warning."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from safetensors import SafetensorError, safe_open

from interp.base.errors import InputError, size

if TYPE_CHECKING:
    import torch

BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "float64": 8}
_RETURN_SECONDS = 0.5
_OWN_GROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By a cgroup's controller, which version 2 leaves empty: its limit's file, and the statistic of its use.
_LIMITS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_bytes(device: torch.device | None = None) -> int:
    """On a GPU, or else of the machine, within the limits of a container or of a Slurm job."""
    if device is not None and device.type == "cuda":
        from torch import cuda

        return cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_in_cgroups() -> Iterator[int]:
    """Under each limit on this process's group, or on a group above it. Cached files count as free."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for controller in _LIMITS.keys() & controllers.split(","):
            (limit, use), group = _LIMITS[controller], Path(path.lstrip("/"))
            for folder in (_CGROUPS / controller / one for one in (group, *group.parents)):
                with suppress(OSError, ValueError, KeyError):  # no limit, or a group that a container hides
                    most = int((folder / limit).read_text())
                    statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield max(most - int(statistics[use]), 0)


def give_back() -> None:
    """Return freed pages to the system. glibc keeps all those that lie below one that is in use."""
    with suppress(OSError, AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def giving_back() -> Iterator[None]:
    """For loading, which keeps a small result between any two large temporaries, so that none is reused."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(_RETURN_SECONDS):
            give_back()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def parameters(files: Iterable[Path]) -> int:
    """From the files' headers. A pickle is taken to hold 32-bit numbers."""
    total = 0
    for path in files:
        if path.suffix != ".safetensors":
            total += path.stat().st_size // 4
            continue
        with suppress(SafetensorError), safe_open(path, "numpy") as file:  # loading reports the damage
            total += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
    return total


def require_room(name: str, count: int, dtype: str, device: torch.device | None = None) -> None:
    """Weights reach a GPU through the machine's own memory, so both must have room."""
    needed = count * BYTES[dtype]
    for place in dict.fromkeys([None, device if device is not None and device.type == "cuda" else None]):
        if needed > (free := free_bytes(place)):
            half = f"In bfloat16 it needs {size(2 * count)} (--dtype bfloat16). " * (BYTES[dtype] > 2)
            raise InputError(
                f"{name} does not fit: its {count:,} parameters take {size(needed)} in {dtype}, and "
                f"{place or 'this machine'} has {size(free)} free. {half}Free some memory, or choose a "
                "smaller model."
            )
