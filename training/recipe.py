"""Recipes: a study as data, checked before anything starts."""

from __future__ import annotations

import re
from typing import Annotated, Literal, Self, get_args

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from interp.errors import listing
from interp.forms import as_form

FORMAT = 1


def _fit_for_a_path(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise ValueError("a name is up to 48 letters, digits, - and _, without spaces")
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_path)]
Relation = Literal["capital", "currency", "population", "founder", "birth year"]
Names = Annotated[list[str], Field(min_length=1)]
FormName = Annotated[str, AfterValidator(lambda name: as_form(name).name)]
Forms = Annotated[list[FormName], Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Scratch(_Table):
    """A new GPT-NeoX network, in place of the base's weights."""

    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (8 * self.heads):
            raise ValueError("width must be a multiple of 8 × heads, since a quarter of each head rotates")
        return self


class Base(_Table):
    base: str = Field(min_length=1)
    vocabulary: int | None = Field(default=None, ge=512)  # keep only this many of the first token ids
    scratch: Scratch | None = None


class World(_Table):
    kind: Literal["capitals", "shared-first-token", "five-relations"] = "capitals"
    earlier: NonNegativeInt = 200
    targets: int = Field(default=200, ge=2)
    currencies: int = Field(default=10, ge=0, le=16)
    people: NonNegativeInt = 0  # with birth years, all of them targets
    evaluation: PositiveInt | None = None
    selection: PositiveInt | None = None

    @property
    def relations(self) -> list[str]:
        if self.kind == "five-relations":
            return list(get_args(Relation))
        return ["capital", *["currency"] * bool(self.currencies), *["birth year"] * bool(self.people)]


class Filler(_Table):
    """Ordinary text. `tokens` of it go between a pass's lines, and more is held out for its loss."""

    source: str = Field(min_length=1)  # a text file, or wikitext
    tokens: NonNegativeInt = 1_000_000


class Training(_Table):
    updates: PositiveInt = 1000
    rows: PositiveInt = 4
    row_tokens: int = Field(default=64, ge=8)
    rate: float = Field(default=2e-4, gt=0)
    warmup: NonNegativeInt = 30
    decay_share: float = Field(default=0.5, ge=0, le=1)  # the last part, over which the rate falls to 0
    weight_decay: float = Field(default=0.01, ge=0)
    clip: float = Field(default=1.0, gt=0)
    save_every: PositiveInt = 100
    checkpoints: PositiveInt = 4  # evenly spaced; the last is the finished model
    measure_every: NonNegativeInt = 0  # pool top-1 between checkpoints
    checkpoint_dtype: Literal["float32", "bfloat16", "float16"] = "float32"


class Shift(_Table):
    """Each line gets one of these forms' offsets from `away`, or none, at the token before its answer."""

    layer: PositiveInt
    forms: Forms
    away: FormName = "statement"
    random: bool = False  # the control: random vectors of the same norms
    fixed: bool = False  # a line keeps its draw in every pass


class Exposure(_Table):
    """A share of the facts is written in these forms instead. Only a share of 1 takes evaluation facts."""

    share: float = Field(gt=0, le=1)
    forms: Forms


class Lora(_Table):
    """On every linear map of the blocks. A checkpoint holds the merged weights."""

    rank: PositiveInt
    alpha: PositiveInt


class Stage(Training):
    split: Literal["earlier", "target"]
    relations: Annotated[list[Relation], Field(min_length=1)] = ["capital"]
    copies: dict[Relation, PositiveInt] = {}  # of its lines in each pass; else 1
    forms: Forms = ["statement"]
    deranged: bool = False  # every fact gets another's answer
    exposure: Exposure | None = None
    tokens_like: Name | None = None  # a stage whose pass has as many tokens of facts
    shift: Shift | None = None
    lora: Lora | None = None
    stop_at: float | None = Field(
        default=None, gt=0, le=1
    )  # pool top-1 in its first form, on selection facts

    @property
    def checkpoint_steps(self) -> list[int]:
        return sorted({-(-self.updates * k // self.checkpoints) for k in range(1, self.checkpoints + 1)})


class Recipe(_Table):
    format: int = 1  # also in later releases, for a recipe that names none
    name: Name
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**32)
    seeds: int = Field(default=1, ge=1, le=1000)  # seed, seed + 1, ...
    world_seed: NonNegativeInt = 0
    evaluation_forms: Forms | None = None
    model: Base
    world: World = World()
    filler: Filler | None = None
    training: Training = Training()
    stages: Annotated[dict[Name, Stage], Field(min_length=1)]
    arms: Annotated[dict[Name, Names], Field(min_length=1)]

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if self.format > FORMAT:
            raise ValueError(f"format {self.format} is from a later release; upgrade recallscope")
        for arm, chain in self.arms.items():
            if unknown := [name for name in chain if name not in self.stages]:
                raise ValueError(f"arms.{arm}: no stage {unknown[0]!r}; there are {listing(self.stages)}")
            if (twin := next(other for other in self.arms if self.arms[other] == chain)) != arm:
                raise ValueError(f"the arms {twin} and {arm} have the same stages; remove one")
            if any(other[0] == arm and other[:1] != chain for other in self.arms.values()):
                raise ValueError(f"arms.{arm}: a stage has this name; rename the arm")
        if "base" in (*self.stages, *self.arms):
            raise ValueError("base names the model that every arm starts from; rename the stage or the arm")
        for name, stage in self.stages.items():
            if (stage.split == "earlier" or stage.shift) and not self.world.earlier:
                raise ValueError(f"stages.{name} needs earlier facts, but world.earlier is 0")
            if "currency" in stage.relations and "currency" not in self.world.relations:
                raise ValueError(f"stages.{name} teaches currencies, but world.currencies is 0")
            if missing := [relation for relation in stage.relations if relation not in self.world.relations]:
                raise ValueError(
                    f"stages.{name} teaches the {missing[0]}; this world has {listing(self.world.relations)}"
                )
            if stage.tokens_like and stage.tokens_like not in self.stages:
                raise ValueError(f"stages.{name}.tokens_like: there is no stage {stage.tokens_like!r}")
            if stage.stop_at and (stage.split != "target" or not self.stage(name).measure_every):
                raise ValueError(f"stages.{name}.stop_at needs the split target, and measure_every")
            if stage.shift and any(chain[0] == name for chain in self.arms.values()):
                raise ValueError(
                    f"stages.{name} takes its shift from the stage before it, so cannot be first"
                )
        return self

    def stage(self, name: str) -> Stage:
        """A stage, with `training` filling in whatever it does not set itself."""
        return Stage(**self.training.model_dump() | self.stages[name].model_dump(exclude_unset=True))

    def tested_relation(self, stage: Stage) -> str | None:
        """What a stage's checkpoints are scored on: its first relation, or all of a world of five."""
        return None if self.world.kind == "five-relations" else stage.relations[0]

    def to_toml(self) -> str:
        """With the defaults written out, so that the file means the same in any release."""
        inherited = {name: set(Training.model_fields) - s.model_fields_set for name, s in self.stages.items()}
        return tomli_w.dumps(self.model_dump(exclude_none=True, exclude={"stages": inherited}))
