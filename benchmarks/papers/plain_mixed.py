"""Mixed training written again with none of recallscope's code, to tell a fault of ours from the setting.

The world is made of bare token numbers. A biography is a name and six pairs of a template and a value, and a
question is an attribute, a name and the answer. The network and the optimiser are transformers' and torch's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

_ATTRIBUTES, _POOL = 6, 20
_BIOGRAPHIES, _QUESTIONS = 12, 122  # in a step: as many questions to a fact as in the arm mixed-80
_QUESTIONS_WEIGHT = 0.8  # in the loss
_STEPS_FOR_A_PERSON, _WARMUP, _RATE = 3, 100, 3e-3


@dataclass(frozen=True)
class Trial:
    people: int = 250
    names: tuple[int, int, int] = (40, 40, 100)
    templates: int = 8
    layers: int = 3
    width: int = 64
    seeds: int = 1

    def run(self) -> Iterator[tuple[str, int, float]]:
        """A measure on the test half, the seed and the value."""
        for seed in range(self.seeds):
            biographies, questions, vocabulary = self.world(seed)
            taught, tested = questions.chunk(2)
            network = self._trained(biographies, taught, vocabulary, seed)
            answered = _predicted(network, tested)[:, -1].view(-1, _ATTRIBUTES).mean(0)
            recited = _predicted(network, biographies.chunk(2)[1])[:, 4::2]
            yield "question", seed, answered.mean().item()
            yield "question / birth date", seed, answered[0].item()
            yield "question / company city", seed, answered[-1].item()
            yield "recite", seed, recited.mean().item()

    def world(self, seed: int) -> tuple[Tensor, Tensor, int]:
        """A row for each biography and each question, both in the people's order, and the count of tokens."""
        random, shape = np.random.default_rng(seed), (self.people, _ATTRIBUTES)
        sizes = 2, _ATTRIBUTES, *self.names, _ATTRIBUTES * self.templates, _ATTRIBUTES * _POOL
        (start, colon), asking, *name_tokens, templates, values = np.split(
            np.arange(sum(sizes)), np.cumsum(sizes)[:-1]
        )
        parts = np.unravel_index(random.choice(math.prod(self.names), self.people, replace=False), self.names)
        names = np.stack([own[part] for own, part in zip(name_tokens, parts, strict=True)], 1)
        drawn = random.integers(_POOL, size=shape)
        drawn[:, -1] = random.integers(_POOL, size=_POOL)[drawn[:, -2]]  # the city follows from the employer
        told = values.reshape(_ATTRIBUTES, -1)[range(_ATTRIBUTES), drawn]
        worded = templates.reshape(_ATTRIBUTES, -1)[
            range(_ATTRIBUTES), random.integers(self.templates, size=shape)
        ]
        sentences = np.stack([worded, told], 2).reshape(self.people, -1)
        biographies = np.column_stack([np.full(self.people, start), names, sentences])
        questions = np.array(
            [[start, asking[k], *names[person], colon, told[person, k]] for person, k in np.ndindex(shape)]
        )
        return torch.from_numpy(biographies), torch.from_numpy(questions), sum(sizes)

    def _trained(self, biographies: Tensor, questions: Tensor, vocabulary: int, seed: int) -> Any:
        torch.manual_seed(seed)
        config = GPTNeoXConfig(
            vocab_size=vocabulary,
            hidden_size=self.width,
            intermediate_size=4 * self.width,
            num_hidden_layers=self.layers,
            num_attention_heads=self.width // 32,
            use_parallel_residual=False,
        )
        network, steps = GPTNeoXForCausalLM(config), _STEPS_FOR_A_PERSON * self.people
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, eps=1e-6, fused=True)
        for step in range(steps):
            fall = 0.55 + 0.45 * math.cos(math.pi * step / steps)
            optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / _WARMUP, fall)
            (_loss(network, biographies, _BIOGRAPHIES) * (1 - _QUESTIONS_WEIGHT)).backward()
            (_loss(network, questions, _QUESTIONS) * _QUESTIONS_WEIGHT).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return network


def _loss(network: Any, texts: Tensor, count: int) -> Any:
    rows = texts[torch.randint(len(texts), (count,))]
    logits = network(rows[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


@torch.no_grad()
def _predicted(network: Any, rows: Tensor) -> Tensor:
    """1 for each token after the first that is the network's first choice, and else 0."""
    right: Tensor = network(rows[:, :-1], use_cache=False).logits.argmax(-1) == rows[:, 1:]
    return right.float()
