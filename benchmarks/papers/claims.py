"""A paper's claim beside our stored results, and the rule that says whether it holds."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from benchmarks.papers.experiments import RESULTS, experiments

HOLDS, IN_PART, FAILS, NOT_RUN = "holds", "holds in part", "does not hold", "not run"
WHOLE_GAP, PART_GAP = 2 / 3, 1 / 5  # of the published gap
NEAR, PART_NEAR = 0.1, 0.25
UNSTATED_GAP, SLACK = (
    0.3,
    0.05,
)  # where the paper gives no figure; by which a middle value may be out of order


@dataclass(frozen=True)
class Value:
    """One figure of a claim. `ours` has a value for each seed, or only their mean."""

    experiment: str
    published: float | None
    ours: Sequence[float]
    seeds: int

    @property
    def mean(self) -> float:
        return fmean(self.ours)


@dataclass(frozen=True)
class Claim:
    """Its values `rise`, are at the published `level`, or are the `same` as each other."""

    number: str
    says: str
    test: Literal["rise", "level", "same"]
    values: Sequence[Value]
    note: str = ""

    @property
    def verdict(self) -> str:
        if not all(one.ours for one in self.values):
            return NOT_RUN
        if self.test == "rise":
            return self._of_a_rise()
        means = [one.mean for one in self.values]
        if self.test == "same":
            apart = (max(means) - min(means)) / max(1, *means)
        else:
            apart = max(abs(one.mean - (one.published or 0)) for one in self.values)
        return HOLDS if round(apart, 6) <= NEAR else IN_PART if round(apart, 6) <= PART_NEAR else FAILS

    def _of_a_rise(self) -> str:
        """A single value is a gain, and rises from nothing."""
        first, last = self.values[0] if len(self.values) > 1 else Value("", 0, [0], 1), self.values[-1]
        stated = (
            UNSTATED_GAP
            if first.published is None or last.published is None
            else last.published - first.published
        )
        share = (last.mean - first.mean) / stated
        in_order = all(a.mean <= b.mean + SLACK for a, b in pairwise(self.values))
        if share >= WHOLE_GAP and in_order and min(last.ours) > max(first.ours):
            return HOLDS
        return IN_PART if share >= PART_GAP else FAILS


def claims(paper: str, folder: Path = RESULTS) -> list[Claim]:
    tables = tomllib.loads(Path(__file__).with_name(f"{paper}.toml").read_text(encoding="utf-8"))
    return [
        Claim(
            number,
            own["says"],
            own["test"],
            [value(one, folder) for one in own["values"]],
            own.get("note", ""),
        )
        for number, own in tables.items()
    ]


def value(stated: list[Any], folder: Path) -> Value:
    """From an experiment, an arm, a measure, and the published figure if there is one."""
    experiment, arm, measure, *published = stated
    rows = experiments()[experiment].results(folder)
    rows = rows[(rows["arm"] == arm) & (rows["measure"] == measure)]
    ends = [list(map(int, seed.split("-"))) for seed in rows["seed"]]
    seeds = sum(own[-1] - own[0] + 1 for own in ends)
    return Value(experiment, next(iter(published), None), rows["value"].tolist(), seeds)
