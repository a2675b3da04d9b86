"""GPT-NeoX's attention for training on a CPU. transformers' own copies each query and key several times."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor


@contextmanager
def attending(network: Any) -> Iterator[None]:
    """Causally, with neither a mask nor a cache."""
    modules = [layer.attention for layer in network.gpt_neox.layers]
    for module in modules:
        module.forward = partial(_attend, module)
    try:
        yield
    finally:
        for module in modules:
            del module.forward


def _attend(
    module: Any, stream: Tensor, position_embeddings: tuple[Tensor, Tensor], **_: Any
) -> tuple[Tensor, None]:
    fused = module.query_key_value(stream)
    with torch.autocast("cpu", enabled=False):  # the backward pass is slower in bfloat16
        exact = fused.to(torch.promote_types(fused.dtype, torch.float32))
        query, key, value = _Rotated.apply(exact, *position_embeddings, module.head_size)  # type: ignore[no-untyped-call]
        dropout = module.attention_dropout * module.training
        heads = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, dropout_p=dropout, is_causal=True, scale=module.scaling
        )
    return module.dense(heads.transpose(1, 2).flatten(2).to(fused.dtype)), None


class _Rotated(torch.autograd.Function):
    """From the fused map's output to the query, the key and the value. Keys are centred, as in `attention`.

    Few coordinates of a head turn, and torch is slow on narrow slices. So whole rows are multiplied: by their
    cosines, and shifted either way by their sines, with ones and zeros for the other coordinates.
    """

    @staticmethod
    def forward(context: Any, fused: Tensor, cos: Tensor, sin: Tensor, width: int) -> tuple[Tensor, ...]:
        half, heads = cos.shape[-1] // 2, fused.shape[-1] // (3 * width)
        cosines = fused.new_ones(*cos.shape[:2], heads, 3, width)
        sines, centre = torch.zeros_like(cosines), fused.new_zeros(len(fused), 1, heads, 3, width)
        cosines[..., :2, : 2 * half] = cos[:, :, None, None]
        sines[..., :2, :half] = sin[:, :, None, None, :half]
        centre[..., 1, :] = -fused[:, :1].view_as(centre)[..., 1, :]
        context.cosines, context.sines, context.half = cosines.flatten(2), sines.flatten(2)[..., :-half], half
        turned = torch.addcmul(centre.flatten(2), fused, context.cosines)
        _add_sines(turned, fused, context.sines, half, 1)
        return turned.view(*fused.shape[:2], heads, 3, width).permute(3, 0, 2, 1, 4).unbind()

    @staticmethod
    def backward(context: Any, *parts: Tensor) -> tuple[Tensor | None, ...]:
        fused = torch.stack([one.transpose(1, 2) for one in parts], 3).flatten(2)
        _add_sines(turned := fused * context.cosines, fused, context.sines, context.half, -1)
        return turned, None, None, None


def _add_sines(turned: Tensor, fused: Tensor, sines: Tensor, half: int, direction: int) -> None:
    turned[..., :-half].addcmul_(fused[..., half:], sines, value=-direction)
    turned[..., half:].addcmul_(fused[..., :-half], sines, value=direction)
