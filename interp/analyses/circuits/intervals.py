"""95% intervals over the cases, by Student's t."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

# Fewer get no interval. Two or three facts are each other's foils, so they agree more than chance would.
FEWEST = 5


def reach(n: int) -> float:
    """How many standard errors an interval spans on either side of a mean of `n` cases."""
    return float(stdtrit(n - 1, 0.975)) if n >= FEWEST else math.nan


def ratio(top: ArrayLike, bottom: ArrayLike) -> tuple[float, float, float]:
    """That of two means over the same cases, and the ends of its interval, to first order."""
    above, below = np.asarray(top, float), np.asarray(bottom, float)
    share, n = float(above.mean() / below.mean()), len(above)
    error = math.sqrt(((above - share * below) ** 2).mean() / max(n - 1, 1)) / abs(float(below.mean()))
    return share, share - reach(n) * error, share + reach(n) * error
