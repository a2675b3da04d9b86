"""How a network's weights are held: where, and in which precision. Those who only read them share a copy."""

from __future__ import annotations

import gc
import re
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from shutil import rmtree
from typing import Any, get_args

import torch

from interp.base import memory
from interp.base.errors import InputError, require_choice, size
from interp.base.footprint import AUTO, LARGE, Footprint, Quantization, as_bytes
from interp.engine import devices, quantization, splitting, weights
from interp.store.checkpoints import Checkpoint

_shared: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_kept: list[Any] = []


def release() -> None:
    """Give back the memory of the models that are no longer used, for another process to load one."""
    _kept.clear()
    gc.collect()
    torch.cuda.empty_cache()
    memory.give_back()


@dataclass(frozen=True)
class Holding:
    """With `limits`, which are bytes by device, the network is spread, and `device` is only the first one."""

    device: torch.device
    dtype: str = "float32"
    quantize: str | None = None
    limits: tuple[tuple[str, int], ...] | None = None

    @classmethod
    def of(
        cls,
        device: str | None,
        dtype: str = "float32",
        quantize: str | None = None,
        max_memory: Mapping[str, str | int] | None = None,
    ) -> Holding:
        """From the arguments of `load`."""
        require_choice("precision", dtype, weights.DTYPES)
        if quantize is not None:
            require_choice("quantisation", quantize, get_args(Quantization))
        if max_memory and device != AUTO:
            raise InputError(f"A limit on memory goes with the device {AUTO} (--device {AUTO}).")
        given = (max_memory or {}).items()  # accelerate names a GPU by its number
        limits = tuple(
            sorted((re.sub(r"^(?=\d+$)", "cuda:", str(name)), as_bytes(one)) for name, one in given)
        )
        return cls(devices.pick_device(device, dtype), dtype, quantize, limits if device == AUTO else None)

    def arguments(self) -> dict[str, Any]:
        """With which `load` holds another model in the same way."""
        place = {"device": AUTO, "max_memory": dict(self.limits or ())}
        own = {"device": str(self.device)} if self.limits is None else place
        return own | {"dtype": self.dtype, "quantize": self.quantize}

    def quantizes(self, checkpoint: Checkpoint) -> bool:
        return bool(self.quantize or checkpoint.quantization)

    def read(self, checkpoint: Checkpoint) -> Any:
        """A frozen network of the caller's own, before the folder's adapter is attached."""
        if stored := checkpoint.quantization:
            if self.quantize not in (None, stored):
                raise InputError(
                    f"{checkpoint.name} is already quantised as {stored}, and loads as it is. Do not ask for "
                    f"another quantisation (--quantize {self.quantize})."
                )
            quantization.require_usable(stored, self.dtype)
        options: dict[str, Any] = {"attn_implementation": "eager"}
        if self.quantize and not stored:
            quantization.require_usable(self.quantize, self.dtype)
            options |= quantization.options(self.quantize, weights.DTYPES[self.dtype])
        if self.limits is not None:
            return self._spread(checkpoint, options)
        if (needed := (needs := Footprint.of(checkpoint.weights)).bytes(self.dtype, self.quantize)) >= LARGE:
            gc.collect()  # a network refers to itself, so one that is no longer used may still be there
        if needed > (free := memory.free_bytes(self.device)):
            place = str(self.device) if self.device.type == "cuda" else "this machine"
            raise needs.refusal(checkpoint.name, self.dtype, self.quantize or stored, place, free)
        if self.device.type == "cuda" or self.quantizes(checkpoint):  # each weight goes straight there
            return weights.read_base(checkpoint, self.dtype, device_map=self.device, **options)
        return weights.read_base(checkpoint, self.dtype, **options).to(self.device)

    def shared(self, checkpoint: Checkpoint) -> Any:
        """As `read`, but the very network that another user may have. Change only a twin of it.

        It is there for as long as somebody refers to it, which a twin does not.
        """
        holder = checkpoint.adapter_base or checkpoint
        merged = bool(checkpoint.adapter_base and holder.adapter_files)  # the base's own adapter, into it
        key = self, holder.path.resolve(), holder.fingerprint, holder.allow_pickle, merged
        if (network := _shared.get(key)) is None:
            network = _shared[key] = self.read(checkpoint).requires_grad_(False)
        return network

    def keep(self, checkpoint: Checkpoint) -> None:
        """Hold on to its shared network, until another is kept or all are released."""
        _kept[:] = [self.shared(checkpoint)]

    def _spread(self, checkpoint: Checkpoint, options: dict[str, Any]) -> Any:
        room = splitting.limits(dict(self.limits or ()))
        if self.quantizes(checkpoint):  # transformers leaves unquantised what it keeps off the GPUs
            gpus = {name: one for name, one in room.items() if name != "cpu" and one}
            room = gpus or {"cpu": room.get("cpu", 0)}
            needed = Footprint.of(checkpoint.weights).bytes(self.dtype, self.quantize)
            if needed > sum(room.values()):
                raise InputError(
                    f"A quantised model must fit on the GPUs alone, or on the CPU alone. {checkpoint.name} "
                    f"takes {size(needed)}, and {' and '.join(room)} may hold {size(sum(room.values()))}. "
                    "Allow more (--max-memory DEVICE=SIZE), or spread a model that is not quantised."
                )
            if len(room) == 1:
                return replace(self, device=torch.device(*room), limits=None).read(checkpoint)
        folder = tempfile.mkdtemp(prefix="recallscope-")
        try:
            network = weights.read_base(checkpoint, self.dtype, **options, **splitting.options(room, folder))
        except BaseException:
            rmtree(folder, True)
            raise
        weakref.finalize(network, rmtree, folder, True)
        return network
