"""The random control."""

import numpy as np
import torch
from torch import Tensor


def random_like(vectors: Tensor, *seeds: int) -> Tensor:
    """Vectors [..., width] of the same norms in random directions, the same on every device."""
    noise = torch.from_numpy(np.random.default_rng(seeds).standard_normal(tuple(vectors.shape))).to(vectors)
    norms: Tensor = vectors.norm(dim=-1, keepdim=True)
    return torch.nn.functional.normalize(noise, dim=-1) * norms
