"""A line of the benchmark's table, and the clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from interp.base import hardware

T = TypeVar("T")

HEADER = (
    "| Work | Ours, s | Baseline, s | Ratio | Target | Of the machine's rate | Check |\n"
    "|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Line:
    """Times are in seconds. With a `baseline`, `target` is the least ratio; without, the most seconds."""

    work: str
    ours: float
    baseline: float | None = None
    target: float | None = None
    check: str = ""  # what was compared, and how close it came
    agrees: bool = True
    share: float | None = None  # of the rate at which the machine multiplies large matrices

    def row(self) -> str:
        if self.baseline is None:
            times, met = ["", ""], self.ours < (self.target or 0)
        else:
            ratio = self.baseline / self.ours
            times, met = [f"{self.baseline:.3g}", f"{ratio:.3g}×"], ratio >= (self.target or 0)
        wanted = f"{self.target:g}×" if self.baseline and self.target else f"under {self.target} s"
        verdict = f"{wanted}: {'met' if met else 'missed'}" if self.target else ""
        cells = [
            self.work,
            f"{self.ours:.3g}",
            *times,
            verdict,
            "" if self.share is None else f"{self.share:.0%}",
            "DISAGREES: " * (not self.agrees) + self.check,
        ]
        return f"| {' | '.join(cells)} |"


def timed(work: Callable[[], T], clock: Callable[[], float] | None = None) -> tuple[float, T]:
    """`work` must have its result on the host when it returns.

    On one thread of a CPU it is processor time by default, which leaves out the waits for other programs.
    """
    alone = torch.get_num_threads() == 1 and hardware.survey().devices[0] == hardware.CPU
    clock = clock or (time.process_time if alone else time.perf_counter)
    began = clock()
    found = work()
    return clock() - began, found
