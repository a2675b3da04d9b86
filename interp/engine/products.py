"""Linear maps in float32 on a CPU, through oneDNN where that is faster than the BLAS that torch calls."""

from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

_ONE_DNN = getattr(torch.ops.mkldnn, "_linear_pointwise", None)  # what torch.compile calls; not in all builds


@cache
def has_wider_kernels() -> bool:
    """On AMD's processors MKL keeps to AVX2, while oneDNN uses AVX-512.

    It is told from the processor and not by a timing, so that a resumed run rounds as it did before.
    """
    with suppress(OSError):
        if torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
            return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return False


def use_one_dnn(network: nn.Module, narrowest: int) -> None:
    """In the plain linear maps that have at least so many inputs and outputs."""
    for module in network.modules() if _ONE_DNN else ():
        if (
            type(module) is nn.Linear
            and "forward" not in vars(module)
            and min(module.weight.shape) >= narrowest
        ):
            module.forward = partial(_linear, module)  # type: ignore[method-assign]


def times(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`, for a caller that needs no gradient of it."""
    plain = rows.is_cpu and rows.dtype == torch.float32 and rows.numel()
    return _product(rows, weight) if plain and _ONE_DNN and has_wider_kernels() else rows @ weight.T


def _linear(module: nn.Linear, rows: Tensor) -> Tensor:
    plain = rows.is_cpu and rows.dtype == module.weight.dtype == torch.float32
    if plain and rows.numel() and not torch.is_autocast_enabled("cpu"):
        found: Tensor = _Linear.apply(rows, module.weight, module.bias)  # type: ignore[no-untyped-call]
        return found
    return nn.functional.linear(rows, module.weight, module.bias)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    assert _ONE_DNN
    found: Tensor = _ONE_DNN(rows, weight, bias, "none", [], "")
    return found


def _outer(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`. oneDNN copies a first factor that is transposed, so turning them round may pay."""
    (rows, wide), narrow = left.shape, right.shape[1]
    if rows * wide > (rows + wide) * narrow:
        return _product(right.T, left.T).T.contiguous()
    return _product(left.T, right.T)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows if weight.requires_grad else None, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), flat = context.saved_tensors, gradient.reshape(-1, gradient.shape[-1])
        of_rows, of_weight, of_bias = context.needs_input_grad
        return (
            _product(gradient, weight.T) if of_rows else None,
            _outer(flat, rows.reshape(len(flat), -1)) if of_weight else None,
            flat.sum(0) if of_bias else None,
        )
