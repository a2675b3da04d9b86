"""The recipe of a run that trains nothing, and only probes a model."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from interp.checkpoints import find
from interp.facts import Facts, read_facts
from training.settings import Header, Probes


class Probed(Probes):
    """The facts of a file, or else those that came with the model."""

    model: str = Field(min_length=1)
    facts: str | None = None
    encoding: str = "utf-8"
    relation: str | None = None

    def read_facts(self) -> Facts:
        if self.facts:
            return read_facts(self.facts, encoding=self.encoding).where(relation=self.relation)
        return find(self.model, weights=False).probed_facts(self.relation)


class ProbeRecipe(Header):
    probes: Probed

    @model_validator(mode="after")
    def _has_one_seed(self) -> Self:
        if self.seeds > 1:
            raise ValueError("a run of probes has one seed; start another with --set seed=N")
        return self

    @property
    def arms(self) -> dict[str, list[str]]:
        return {}

    @property
    def source(self) -> tuple[str, bool]:
        return self.probes.model, True
