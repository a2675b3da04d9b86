"""Weights in 8 or 4 bits, through bitsandbytes. The arithmetic stays in the model's own precision."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from interp.base.errors import InputError
from interp.engine import products
from interp.store.checkpoints import quantization_in

_SLAB = 2**21  # weights that a CPU unpacks at a time; a whole map's pages would be faulted in at each use
_PACKED = 2**18  # and that it packs at a time, which takes several temporaries

# It asks for the package `kernels` whenever peft imports it, for a kernel that is not used here.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


def keep_off_the_hub() -> None:
    """If it finds the package `kernels`, bitsandbytes downloads and runs code as it is imported."""
    if "bitsandbytes" in sys.modules or not (find_spec("bitsandbytes") and find_spec("kernels")):
        return
    hidden, sys.modules["kernels"] = sys.modules.get("kernels"), None  # type: ignore[assignment]
    try:
        import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        sys.modules.update({"kernels": hidden} if hidden else {})


def options(kind: str, dtype: torch.dtype) -> dict[str, Any]:
    """For `from_pretrained`."""
    from transformers import BitsAndBytesConfig

    if kind == "int8":
        return {"quantization_config": BitsAndBytesConfig(load_in_8bit=True)}
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_compute_dtype=dtype)
    return {"quantization_config": config}


@contextmanager
def packing_in_slabs() -> Iterator[None]:
    """For loading in 4 bits. The blocks come out the same, in half the time on a CPU."""
    from bitsandbytes import functional

    whole = functional.quantize_4bit

    def quantize(weight: Tensor, **options: Any) -> tuple[Tensor, Any]:
        if not weight.is_cpu or options.get("compress_statistics"):
            return whole(weight, **options)  # type: ignore[no-any-return]
        packed, states = zip(*(whole(one, **options) for one in weight.flatten().split(_PACKED)), strict=True)
        states[0].absmax, states[0].shape = torch.cat([one.absmax for one in states]), weight.shape
        return torch.cat(packed), states[0]

    with mock.patch.object(functional, "quantize_4bit", quantize):
        yield


def require_usable(kind: str, dtype: str) -> None:
    if dtype == "float64":
        raise InputError(f"A model in {kind} cannot compute in float64. Choose float32.")
    if kind in ("int8", "nf4", "fp4") and not find_spec("bitsandbytes"):
        raise InputError(f"A model in {kind} needs the extra quantize: pip install '.[quantize]'.")


def cast_the_rest(network: Any, dtype: torch.dtype) -> None:
    """In a checkpoint that is saved quantised, transformers leaves the other weights' dtype as it is."""
    if any(map(is_quantized, network.modules())):
        for weight in network.parameters():
            if type(weight) is nn.Parameter and weight.is_floating_point():
                weight.data = weight.data.to(dtype)


def settle(network: Any) -> None:
    """Have each map unpack its weights and multiply as usual, whatever its file or the processor suggests.

    bitsandbytes would round the activations too: to 8 bits, except in the columns where some row of the batch
    has an outlier; and beside 4-bit weights to bfloat16, on a CPU that has it. Then a prompt's result would
    depend on the others in its batch, and a small edit would be lost.
    """
    for module in filter(is_quantized, network.modules()):
        if hasattr(module, "init_8bit_state"):
            module.init_8bit_state()
        else:
            module.weight.quant_state.dtype = network.dtype  # in which peft unpacks it
        name = "_old_forward" if hasattr(module, "_hf_hook") else "forward"  # accelerate's hook calls that
        setattr(module, name, partial(_forward, module))


def _forward(module: Any, rows: Tensor) -> Tensor:
    kind = rows.device.type
    rows = rows.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else rows
    found: Tensor = _Unpacking.apply(rows, module)  # type: ignore[no-untyped-call]
    return found if module.bias is None else found + module.bias.to(found.dtype)


class _Unpacking(torch.autograd.Function):
    """The backward pass unpacks the weights again, so the graph keeps none."""

    @staticmethod
    def forward(context: Any, rows: Tensor, module: Any) -> Tensor:
        context.module, found = module, rows.new_empty(*rows.shape[:-1], module.out_features)
        for outputs, slab in _slabs(module, rows.dtype):
            found[..., outputs] = products.times(rows, slab)
            del slab  # so that the next takes its place in the heap
        return found

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        exact = torch.promote_types(gradient.dtype, torch.float32)
        total = gradient.new_zeros(*gradient.shape[:-1], context.module.in_features, dtype=exact)
        for outputs, slab in _slabs(context.module, gradient.dtype):
            total += products.times(gradient[..., outputs], slab.T)
            del slab
        return total.to(gradient.dtype), None


def _slabs(module: Any, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
    """Some of a map's outputs, with their weights unpacked."""
    from bitsandbytes import functional

    packed, height, width = module.weight.data, module.out_features, module.in_features
    step = max(_SLAB // width, 1) if packed.is_cpu else height
    if not (state := getattr(module.weight, "quant_state", None)):
        for own in (slice(start, start + step) for start in range(0, height, step)):
            yield own, packed[own].to(dtype).mul_(module.state.SCB[own, None] / 127)
        return
    packed, scales, block = packed.view(torch.uint8).view(-1, 1), state.absmax, state.blocksize
    if state.nested:  # the scales are quantised too
        scales = functional.dequantize_blockwise(scales, state.state2).float() + state.offset
    step += -step % (block // math.gcd(block, width))  # so that a slab starts with a block
    for start in range(0, height, step):
        shape, first = torch.Size([min(step, height - start), width]), start * width
        own_scales = scales[first // block : math.ceil((first + shape.numel()) / block)]
        part = functional.QuantState(own_scales, shape, state.code, block, state.quant_type, dtype)
        own_bytes = packed[first // 2 : math.ceil((first + shape.numel()) / 2)]
        yield slice(start, start + step), functional.dequantize_4bit(own_bytes, part)


def is_quantized(module: nn.Module) -> bool:
    return type(module).__module__.startswith("bitsandbytes.")


def rounded_apart(one: nn.Module, other: nn.Module) -> bool:
    """Whether either map is quantised, and they are not the same weights under any adapter."""
    maps: list[Any] = [getattr(own, "base_layer", own) for own in (one, other)]
    if not any(map(is_quantized, maps)):
        return False
    first, second = (own.weight.data for own in maps)
    return not (all(map(is_quantized, maps)) and torch.equal(first, second.to(first.device)))


def bytes_of(network: Any) -> int:
    """Of the weights, with the scales of those in 4 bits."""
    weights = list(network.parameters())
    return sum(one.nbytes for one in (*weights, *(one.absmax for one in weights if hasattr(one, "absmax"))))


def kind_of(network: Any) -> str | None:
    """As `Checkpoint.quantization`, for a network in memory."""
    settings = getattr(network.config, "quantization_config", None)
    return quantization_in(settings.to_dict() if hasattr(settings, "to_dict") else settings)  # type: ignore[union-attr]


def unpacked(module: Any, dtype: torch.dtype) -> nn.Module:
    """A plain copy of a quantised map, with a LoRA merged in if one is on it. Any other module as it is."""
    from peft.utils.integrations import dequantize_module_weight

    if not is_quantized(base := getattr(module, "base_layer", module)):
        return module  # type: ignore[no-any-return]
    weight = dequantize_module_weight(base).to(dtype)
    if base is not module:
        if not hasattr(module, "lora_A") or module.lora_variant or any(module.lora_bias.values()):
            raise InputError("On quantised weights, only a plain LoRA can be read as a change to them.")
        weight = weight + sum(map(module.get_delta_weight, module.lora_A))
    plain = nn.Linear(base.in_features, base.out_features, bias=False, device="meta")
    plain.weight = nn.Parameter(weight, False)
    plain.bias = None if base.bias is None else nn.Parameter(base.bias.to(dtype, copy=True), False)  # type: ignore[assignment]
    return plain
