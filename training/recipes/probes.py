"""The recipe of a run that trains nothing, and only probes a model."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from interp.base.footprint import Quantization
from interp.data.facts import Facts
from interp.store.fact_choice import FactSet
from training.recipes.common import Header, Probes


class Probed(Probes):
    """The facts of a file, or else those that came with the model. `fact_set` offers every other choice."""

    model: str = Field(min_length=1)
    base: str | None = None
    dtype: Literal["float32", "bfloat16", "float16", "float64"] = "float32"
    quantize: Quantization | None = None
    backend: Literal["transformer-lens", "nnsight"] = "transformer-lens"
    allow_pickle: bool = False
    facts: str | None = None
    encoding: str = "utf-8"
    relation: str | None = None
    fact_set: FactSet | None = None

    @model_validator(mode="after")
    def _chooses_facts_once(self) -> Self:
        if self.fact_set and (self.facts or self.relation):
            raise ValueError("fact_set takes the place of facts and relation; give one or the other")
        return self

    def read_facts(self) -> Facts:
        chosen = self.fact_set or FactSet(
            file=self.facts or "", encoding=self.encoding, relation=self.relation
        )
        return chosen.but(model=chosen.model or self.model, probed=True).read()


class ProbeRecipe(Header):
    PATHS = tuple(
        f"probes.{key}"
        for key in ("model", "base", "facts", "fact_set.file", "fact_set.taught", "fact_set.model")
    )

    probes: Probed

    @model_validator(mode="after")
    def _has_one_seed(self) -> Self:
        if self.seeds > 1:
            raise ValueError("a run of probes has one seed; start another with --set seed=N")
        return self

    @classmethod
    def recognises(cls, tables: dict[str, Any]) -> bool:
        return "probes" in tables and "stages" not in tables

    @property
    def arms(self) -> dict[str, list[str]]:
        return {}

    @property
    def source(self) -> tuple[str, bool]:
        return self.probes.model, True
