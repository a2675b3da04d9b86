"""What a model's weights take in each precision, and which precision fits. Nothing here imports torch."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal, TypeAlias

from safetensors import SafetensorError, safe_open

from interp.base.errors import InputError, size
from interp.base.memory import BYTES

Quantization: TypeAlias = Literal["int8", "nf4"]

AUTO = "auto"  # as a device: all of them, and the disk
LARGE = 10**9  # bytes of weights, from which a second copy is worth avoiding at some cost in time
_QUANTIZED_BYTES = {"int8": 1, "nf4": 1 / 2 + 4 / 64}  # nf4 has a float32 scale for every 64 weights
_NEVER_QUANTIZED = re.compile(r"embed|wte|wpe|lm_head|\.experts\.|lora_")
_PACKED = {"U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "I32": 4}
_HEADROOM = 1.15  # for a batch, in a precision that is recommended
_UNITS = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


class DoesNotFit(InputError):
    """`options` are the arguments of `load` with which the model does fit, and `offer` is their name."""

    def __init__(self, message: str, options: Mapping[str, str], offer: str) -> None:
        super().__init__(message)
        self.options, self.offer = options, offer


@dataclass(frozen=True)
class Footprint:
    """The parameters of the `linear` maps that bitsandbytes quantises, and the `other` ones.

    `packed` counts the bytes of those that are stored quantised.
    """

    linear: int = 0
    other: int = 0
    packed: int = 0

    @classmethod
    def of(cls, files: Iterable[Path]) -> Footprint:
        """From the files' headers. A pickle is taken to hold 32-bit numbers."""
        linear = other = packed = 0
        for path in files:
            if path.suffix != ".safetensors":
                linear += path.stat().st_size // 4
                continue
            with suppress(SafetensorError), safe_open(path, "numpy") as file:  # loading reports the damage
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    shape, kind = (part := file.get_slice(key)).get_shape(), part.get_dtype()
                    if kind in _PACKED:
                        packed += math.prod(shape) * _PACKED[kind]
                    elif len(shape) == 2 and not _NEVER_QUANTIZED.search(key):
                        linear += math.prod(shape)
                    else:
                        other += math.prod(shape)
        return cls(linear, other, packed)

    def bytes(self, dtype: str, quantize: str | None = None) -> int:
        each = _QUANTIZED_BYTES.get(quantize or "", BYTES[dtype])
        return round(self.linear * each) + self.other * BYTES[dtype] + self.packed

    def refusal(self, name: str, dtype: str, quantize: str | None, place: str, free: int) -> DoesNotFit:
        """It names the first precision that fits, from 16 bits down, or else spreading the model."""
        held = "weights" if self.packed else f"{self.linear + self.other:,} parameters"
        problem = (
            f"{name} does not fit: its {held} take {size(self.bytes(dtype, quantize))} in "
            f"{precision(dtype, quantize)}, and {place} has {size(free)} free."
        )
        half, full = (dtype, dtype) if BYTES[dtype] == 2 else ("bfloat16", "float32")
        choices = [(full, quantize), (half, quantize)]
        choices += [(own, kind) for kind in _QUANTIZED_BYTES for own in (full, half) if not self.packed]
        for headroom, (own, kind) in product((_HEADROOM, 1), choices):
            if headroom * (needed := self.bytes(own, kind)) <= free:
                options = {"dtype": own} | ({"quantize": kind} if kind and not self.packed else {})
                changed = options.items() - {("dtype", dtype), ("quantize", quantize)}
                flags = " ".join(f"--{option} {value}" for option, value in sorted(changed))
                offer = f"{precision(own, kind)}, which takes {size(needed)}"
                fits = "fits" if headroom > 1 else "just fits, with little room for a batch,"
                return DoesNotFit(
                    f"{problem} It {fits} in {offer} ({flags}).", options, f"Load it in {offer}"
                )
        if self.packed or quantize:
            return DoesNotFit(
                f"{problem} Free some memory, or spread it (--device {AUTO}): a quantised model over several "
                "GPUs, and any other over the CPU and the disk too.",
                {},
                "",
            )
        return DoesNotFit(
            f"{problem} Even in nf4 it takes {size(self.bytes(half, 'nf4'))}. Spread it over the GPUs, the "
            f"CPU and the disk, which is slower (--device {AUTO}).",
            {"device": AUTO},
            "Spread it over all devices and the disk",
        )


def precision(dtype: str, quantize: str | None) -> str:
    """In words, such as "float32" or "nf4 with float32"."""
    return f"{quantize} with {dtype}" if quantize else dtype


def as_bytes(given: str | float) -> int:
    """Of a size such as "20GB" or "512MiB". A number counts bytes."""
    text = str(given).strip().lower()
    if text == "0" or (type(given) in (int, float) and 0 <= float(given) < math.inf):
        return int(given)
    if not (found := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]+)", text)) or found[2] not in _UNITS:
        raise InputError(f"{given!r} is not a size. Write a number with its unit, such as 20GB or 512MiB.")
    return round(float(found[1]) * _UNITS[found[2]])
