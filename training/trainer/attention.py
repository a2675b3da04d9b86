"""Cheaper attention for the rows that training uses. A network whose attention is not plain keeps its own."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from einops import rearrange
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from training.trainer import neox

_FAMILIES = ("gpt_neox", "gpt2", "llama", "mistral", "qwen2", "qwen3")  # those whose attention is plain
_BIASED = ("gpt_neox", "qwen2")  # whose keys have a bias, which training can make very large
_CAUSAL, _SPARSE = "recallscope-causal", "recallscope-sparse"
_BLOCK = 32  # queries


@contextmanager
def unmasked(network: Any) -> Iterator[None]:
    """Causal attention without a mask, for rows that are padded only on the right.

    Otherwise transformers reads the positions to look for packed texts, which waits for a GPU; and in a CUDA
    graph, where it cannot, it builds a dense mask, which rules out flash attention. It makes no mask for an
    implementation that is not its own.
    """
    with _using(network, _CAUSAL):
        config = network.config
        is_plain_neox = config.model_type == "gpt_neox" and config._attn_implementation == _CAUSAL
        with neox.attending(network) if is_plain_neox and network.device.type == "cpu" else nullcontext():
            yield


def sparse(network: Any) -> AbstractContextManager[None]:
    """For one row with a four-dimensional mask that hides most of it. It pays only on a CPU."""
    return _using(network, _SPARSE if network.device.type == "cpu" else _CAUSAL)


def as_now(network: Any) -> AbstractContextManager[None]:
    """For computing a part of the present pass again later."""
    return _using(network, network.config._attn_implementation)


@contextmanager
def _using(network: Any, implementation: str) -> Iterator[None]:
    before = (config := network.config)._attn_implementation
    plain = config.model_type in _FAMILIES and getattr(config, "is_causal", True)
    if before == "sdpa" and plain and not getattr(config, "sliding_window", None):
        config._attn_implementation = implementation
    try:
        yield
    finally:
        config._attn_implementation = before


def _centred(module: Any, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Any:
    """Taking one key off all of them moves a query's scores alike, which the softmax does not notice.

    The fused kernel computes the scores again in its backward pass, with other rounding. Pythia's keys share
    so large a part that its scores pass 10,000, and the gradient would be off by a third.
    """
    if torch.is_grad_enabled() and module.config.model_type in _BIASED:
        key = key - key[:, :, :1].detach()
    return sdpa_attention_forward(module, query, key, *rest, **options)


def _by_blocks(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """Each block of queries becomes a row of a batch, with only the keys that one of them sees."""
    length = query.shape[2]
    queries = torch.arange(length + -length % _BLOCK).clamp(max=length - 1).view(-1, _BLOCK)
    masks = mask[0, 0][queries]  # [block, query, key]
    seen = masks.amax(1) == 0
    keys = seen.byte().argsort(descending=True, stable=True)[:, : int(seen.sum(1).max())]
    parts = (
        rearrange(part[0].index_select(1, own.flatten()), "head (b place) d -> b head place d", b=len(own))
        for part, own in ((query, queries), (key, keys), (value, keys))
    )
    masks = masks.take_along_dim(keys[:, None], 2)[:, None]
    with torch.autocast("cpu", enabled=False):  # the backward pass is slower in bfloat16
        found, _ = _centred(module, *(one.float() for one in (*parts, masks)), **options)
    return found.flatten(0, 1)[None, :length].to(value.dtype), None


AttentionInterface.register(_CAUSAL, _centred)
AttentionInterface.register(_SPARSE, _by_blocks)
