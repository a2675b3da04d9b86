"""Shifting the context state during training, by the offsets between request forms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import interp
from interp import operations
from interp.facts import Facts
from interp.vectors import random_like
from training.corpus import Corpus
from training.networks import blocks
from training.recipe import Shift


class Shifter:
    """The offsets are measured once, on the model that the stage starts from."""

    def __init__(
        self, spec: Shift, start: Path, earlier: Facts, corpus: Corpus, seed: int, device: str
    ) -> None:
        model = interp.load(start, device=device)
        found = [
            interp.direction(model, earlier, toward=f, away=spec.away, layer=spec.layer) for f in spec.forms
        ]
        offsets = torch.tensor([direction.vector for direction in found])
        offsets = random_like(offsets, seed) if spec.random else offsets
        self.layer = spec.layer
        self.offsets = torch.cat([torch.zeros(1, model.width), offsets]).to(device)  # the first is no shift
        generator = np.random.default_rng([seed, spec.layer])
        drawn = generator.integers(len(self.offsets), size=corpus.cues.shape)
        if spec.fixed:
            drawn[corpus.cues] = generator.integers(len(self.offsets), size=corpus.lines.max() + 1)[
                corpus.lines
            ]
        self.choices = torch.from_numpy(drawn * corpus.cues)  # [update, row, position]

    @contextmanager
    def applied(self, network: Any, step: int) -> Iterator[None]:
        vectors = self.offsets[self.choices[step].to(self.offsets.device)]

        def add(_block: Any, _inputs: Any, output: Tensor | tuple[Tensor, ...]) -> Any:
            if isinstance(output, tuple):
                return operations.apply("add", output[0], vectors), *output[1:]
            return operations.apply("add", output, vectors)

        with blocks(network)[self.layer - 1].register_forward_hook(add):
            yield
