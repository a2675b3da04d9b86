"""Whether a network still computes what it did, after it was merged or wrapped."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from interp.engine.splitting import main_device

_LENGTH = 12
# As a share of the largest logit. Rounding alone stays well below it.
_TOLERANCE = {torch.bfloat16: 0.15, torch.float16: 0.05}
_FULL_PRECISION = 5e-4


def probe_tokens(network: Any) -> tuple[int, ...]:
    """Spread over the vocabulary, short of its end, where a multimodal model keeps its placeholders."""
    config = network.config.get_text_config()
    length = min(_LENGTH, getattr(config, "max_position_embeddings", None) or _LENGTH)
    return tuple((index + 1) * config.vocab_size // (length + 2) for index in range(length))


@torch.no_grad()
def probe_logits(network: Any, forward: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """[position, vocabulary] on the CPU: of the network, or of a `forward` that stands in for it."""
    tokens = torch.tensor([probe_tokens(network)], device=main_device(network))
    logits: Tensor = forward(tokens) if forward else network(input_ids=tokens).logits
    return logits[0].cpu().float()


def differ(expected: Tensor, found: Tensor, dtype: torch.dtype) -> bool:
    """By more than rounding in that precision explains."""
    largest = expected.nan_to_num(0, 0, 0).abs().max().item()
    allowed = _TOLERANCE.get(dtype, _FULL_PRECISION) * largest
    return expected.shape != found.shape or not torch.allclose(expected, found.float(), 0, allowed, True)
