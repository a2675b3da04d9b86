"""Texts to run two models on, cut to fit their context."""

from collections.abc import Iterator

from interp.engine.models import Model
from interp.measure.likelihood import ordinary_text


def ordinary() -> list[str]:
    return ordinary_text().strip().split("\n\n")


def windows(count: int, *models: Model) -> Iterator[tuple[int, int, int]]:
    """Of so many tokens: where each window starts, the first token that it scores, and where it ends.

    Windows overlap by half, and together score every token but the first.
    """
    width, done = min(one.backend.shape.context or count for one in models), 1
    while done < count:
        start = 0 if done < width else done - width // 2
        yield start, done, (done := min(start + width, count))
