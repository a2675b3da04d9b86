"""The recipe of a study that pretrains new networks on biographies, and then asks them questions."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from training.recipes.augmentations import augmentation
from training.recipes.common import Probes, Scratch, Study, Table, Training

OWN_TOKENIZERS = ("words", "values")


def _is_augmentation(name: str) -> str:
    augmentation(name)
    return name


AugmentationName = Annotated[str, AfterValidator(_is_augmentation)]
Share = Annotated[float, Field(ge=0, le=1)]


class Network(Scratch):
    """`tokenizer` is one token to a word, that and one to each whole value, or a model's."""

    family: Literal["gpt-neox", "llama"] = "gpt-neox"
    masked: bool = False  # GBERT: full attention, trained by whole-word masking
    dropout: float = Field(default=0.0, ge=0, lt=1)
    tokenizer: str = Field(default="words", min_length=1)


class Names(Table):
    first: int = Field(default=400, ge=1, le=400)
    middle: int = Field(default=400, ge=1, le=400)
    last: int = Field(default=1000, ge=1, le=1000)


class Writer(Table):
    """The language model that writes bioR: a local one, or with `url` one behind an OpenAI-compatible API."""

    model: str = Field(min_length=1)
    url: str | None = Field(default=None, pattern=r"^https?://")
    key_variable: str | None = None  # the environment variable that holds the API's key
    tries: PositiveInt = 8  # samples for one entry
    follow_ups: NonNegativeInt = 0  # times that the writer is asked again for what a sample lacks
    temperature: float = Field(default=0.7, gt=0)
    most_tokens: PositiveInt = 120


class People(Table):
    kind: Literal["bioS", "bioR"]
    people: int = Field(default=1000, ge=4)
    celebrities: NonNegativeInt = 0
    names: Names = Names()
    pool: int | None = Field(default=None, ge=2)  # at most this many values of an attribute, days and years
    dates: int = Field(default=0, ge=0, le=10_000)  # so many whole dates; at 0 their parts are drawn apart
    templates: PositiveInt | None = None  # at most this many for an attribute
    writer: Writer | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if (names := math.prod(self.names.model_dump().values())) < self.people + self.celebrities:
            raise ValueError(f"its names make {names} full names, fewer than its people and celebrities")
        if (self.kind == "bioR") != bool(self.writer):
            raise ValueError("bioR needs a writer, such as writer.model = NAME, and bioS has none")
        return self


class Adapter(Table):
    """LoRA on queries and values, with an update of the embeddings. A checkpoint holds only this."""

    rank: PositiveInt
    embedding_rank: PositiveInt


class BioStage(Training):
    """A row holds only biographies, only questions or only general text."""

    biographies: AugmentationName | None = None
    celebrities: AugmentationName | None = None
    questions: Share = 0.0
    asked: Literal["train", "celebrities"] = "train"
    text: Share = 0.0
    packed: bool = True  # else one entry to a row
    lora: Adapter | None = None

    @model_validator(mode="after")
    def _fills_its_rows(self) -> Self:
        if self.questions + self.text > 1:
            raise ValueError("the shares questions and text add up to more than 1")
        if (self.questions + self.text < 1) != bool(self.biographies):
            raise ValueError("give either biographies, such as single, or questions = 1.0")
        if self.celebrities and not self.biographies:
            raise ValueError("celebrities go beside biographies; name an augmentation for those too")
        return self


class BioRecipe(Study[BioStage]):
    PATHS = ("model.tokenizer", "filler.source", "world.writer.model")

    model: Network
    world: People
    probes: Probes | None = None  # of each arm that ends on biographies

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if self.model.tokenizer == "values" and not (self.world.dates and self.world.kind == "bioS"):
            raise ValueError("the tokenizer values needs bioS, and world.dates to limit the birth dates")
        if self.model.masked and self.probes and "p" in self.probes.kinds:
            raise ValueError('a masked model has no P-probe; set probes.kinds = ["q"]')
        for arm, chain in self.arms.items():
            if not self.stages[chain[0]].biographies or self.stages[chain[0]].lora:
                raise ValueError(f"arms.{arm} must start with a stage of biographies, without lora")
        for name, stage in self.used.items():
            if (stage.celebrities or stage.asked == "celebrities") and not self.world.celebrities:
                raise ValueError(f"stages.{name} needs celebrities, but world.celebrities is 0")
            if stage.text and not (self.filler and self.filler.tokens):
                raise ValueError(f"stages.{name} has general text; give it a filler.source")
            shown = [augmentation(one) for one in (stage.biographies, stage.celebrities) if one]
            if self.world.writer and any(one.order != "fixed" for one in shown):
                raise ValueError(f"stages.{name}: bioR has single and multiN, optionally with +fullname")
        return self

    @classmethod
    def recognises(cls, tables: dict[str, Any]) -> bool:
        world = tables.get("world")
        return isinstance(world, dict) and str(world.get("kind")).lower() in ("bios", "bior")

    @property
    def used(self) -> dict[str, BioStage]:
        """The stages that an arm has; a recipe inherits others."""
        return {name: self.stages[name] for chain in self.arms.values() for name in chain}

    @property
    def source(self) -> tuple[str, bool] | None:
        return None if self.model.tokenizer in OWN_TOKENIZERS else (self.model.tokenizer, False)

    @property
    def starts_from(self) -> str:
        return self.model.description

    @property
    def base_needs_accelerator(self) -> bool:
        return bool(self.world.writer and not self.world.writer.url)

    @property
    def main_fields(self) -> dict[str, Any]:
        return {"world.people": self.world.people}

    def probes_after(self, stage: str) -> Probes | None:
        return self.probes if self.stages[stage].biographies else None

    def tested(self, stage: str) -> tuple[str | None, str]:
        return None, "test"

    def written_as(self, stages: tuple[str, ...] | list[str]) -> str:
        """The augmentation in which a model last met the people."""
        return next(found for name in reversed(stages) if (found := self.stages[name].biographies))
