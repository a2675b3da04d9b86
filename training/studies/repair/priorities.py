"""Which facts a repair asks about next: more often those that it still gets wrong."""

import random
from collections.abc import Sequence

import torch

_UNIFORM_EPOCHS = 2
_UNLEARNED = 2.0  # nats for a whole reply. A higher loss counts as no more, so no fact crowds out the rest
_LEARNED_WEIGHT, _NEWEST_SHARE = 0.1, 0.5


class Priorities:
    """A fact's turn comes by the time since its last one, times a weight that rises with its recent loss.

    `state` is all that it remembers. It is changed in place, and saved with the optimiser's.
    """

    def __init__(self, facts: int, seed: int) -> None:
        order = random.Random(seed).sample(range(facts), facts)
        self.losses = torch.full((facts,), _UNLEARNED, dtype=torch.float64)
        self.turns = torch.zeros(facts, dtype=torch.int64)
        self.last = -1 - torch.tensor(order, dtype=torch.int64)  # in questions since the start
        self.state = {"losses": self.losses, "turns": self.turns, "last": self.last}

    def due(self, count: int) -> list[tuple[int, int]]:
        """The next facts, each with how many turns it has had."""
        turns, last, found = self.turns.clone(), self.last.clone(), []
        weights = (_LEARNED_WEIGHT + self.losses / _UNLEARNED).clamp(max=1)
        for _ in range(count):
            now = int(turns.sum())
            fact = int(((now - last) * (weights if now >= _UNIFORM_EPOCHS * len(turns) else 1)).argmax())
            found.append((fact, int(turns[fact])))
            turns[fact] += 1
            last[fact] = now
        return found

    def record(self, facts: Sequence[int], losses: Sequence[float]) -> None:
        for fact, loss in zip(facts, losses, strict=True):
            self.losses[fact] += _NEWEST_SHARE * (min(loss, _UNLEARNED) - self.losses[fact])
            self.last[fact] = self.turns.sum()
            self.turns[fact] += 1
