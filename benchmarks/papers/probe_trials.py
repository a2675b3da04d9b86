"""The Q-probe fitted on other people than usual, to see why it reads nothing of a minority."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import interp
from training.recipes.augmentations import augmentation
from training.studies.bios.people import Person
from training.studies.bios.world import read_world


@cache  # a run's measures are gathered anew whenever one of its jobs ends
def trials(folder: Path, updates: int | None = None) -> dict[str, float]:
    """Mean accuracy at an attribute's first token, on people that the probe was not fitted on."""
    world, model = read_world(folder), interp.load(folder)

    def accuracy(fitted: Sequence[Person], scored: Sequence[Person]) -> float:
        people = [replace(one, split="train") for one in fitted]
        people += [replace(one, split="test") for one in scored]
        frame = interp.q_probe(model, world.facts(augmentation("single"), people), updates=updates)
        return float(frame.query("target == 'first token'")["accuracy"].mean())

    train, test, famous = (world.of(split) for split in ("train", "test", "celebrities"))
    if not famous:
        return {"q-probe fitted on half as many": accuracy(train[: len(train) // 2], test)}
    half = len(famous) // 2
    return {
        "q-probe among celebrities": accuracy(famous[:half], famous[half:]),
        "q-probe fitted on half the celebrities": accuracy(famous[:half], test),
        "q-probe fitted on celebrities": accuracy(famous, test),
    }
