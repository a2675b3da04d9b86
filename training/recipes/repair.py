"""The recipe of a run that teaches a model to answer questions about documents."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, field_validator, model_validator

from interp.base.footprint import Quantization
from interp.data.readers.document_layouts import Split
from interp.store.fact_choice import FactSet
from training.recipes.common import Study, Table, Training
from training.recipes.forms import Lora
from training.recipes.tuning import Start

CONTROL, REPAIRED = "control", "repaired"
_OF_A_TABLE = "documents.facts.file", "documents.facts.taught", "documents.facts.model"


class Sources(Table):
    """Without an `exam` file or a table of `facts`, the `writer` writes an exam of up to `most` facts.

    A table without `paths` stands for the documents too, with each fact in the form that it was `taught` in.
    """

    paths: list[str] = []
    encoding: str = "utf-8"
    split: Split = "auto"
    exam: str | None = None
    writer: str | None = None
    most: PositiveInt | None = None
    facts: FactSet | None = None
    taught: str | None = None

    @field_validator("paths", mode="before")
    @classmethod
    def _absolute(cls, given: Any) -> Any:
        """A worker starts in another folder. One path need not be in a list."""
        paths = [given] if isinstance(given, str) else given
        if isinstance(paths, list) and all(isinstance(one, str) for one in paths):
            return [str(Path(one).expanduser().absolute()) for one in paths if one]
        return paths

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.paths or self.facts or self.exam):
            raise ValueError("name the documents that the model was trained on, or a table of facts")
        return self


class Mix(Table):
    """How many examples of each kind there are, in proportion to each other."""

    questions: NonNegativeFloat = 18  # answered with a short reply that names the subject
    summaries: NonNegativeFloat = 2  # a subject's sentences in a random order, with its name in each
    documents: NonNegativeFloat = 1  # as they are
    replay: NonNegativeFloat = 4  # the base model's own replies to everyday requests, as soft targets
    refusals: NonNegativeFloat = 0  # questions about made-up subjects

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("the mix needs at least one kind of example")
        return self

    @classmethod
    def only(cls, kind: str) -> Mix:
        return cls(**dict.fromkeys(cls.model_fields, 0) | {kind: 1})


class RepairStage(Training):
    """`rows` is the number of examples in a step."""

    mix: Mix = Mix()
    plain: bool = False  # questions come only as they were written, and the reply is the bare answer
    prioritize: bool = False  # a fact is asked about more often while its loss is high
    lora: Lora = Lora(rank=16, alpha=32)  # an adapter gains this rank; a whole model has it merged in
    patience: PositiveInt = 2  # the stage ends after so many measurements without a better one


class RepairRecipe(Study[RepairStage]):
    PATHS = ("model.base", "model.origin", "documents.exam", "documents.writer", *_OF_A_TABLE)

    model: Start
    documents: Sources
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"  # of the weights that are not trained
    quantize: Quantization | None = None  # of those, in the linear maps; the result is then always an adapter
    pass_tokens: PositiveInt | None = None  # a longer step is accumulated; by default as many as fit
    gradient_checkpointing: bool | None = None  # by default only for an example that is longer than a pass

    @field_validator("documents", mode="before")
    @classmethod
    def _from_paths(cls, given: Any) -> Any:
        """`documents = "docs/"` will do, and so will a list."""
        return given if isinstance(given, dict | Sources) else {"paths": given}

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if self.filler:
            raise ValueError("training on documents takes no filler; stages.NAME.mix.replay does its job")
        if any(len(chain) > 1 for chain in self.arms.values()):
            raise ValueError("each arm of a run on documents has one stage")
        return self

    @classmethod
    def recognises(cls, tables: dict[str, Any]) -> bool:
        return "documents" in tables

    @property
    def source(self) -> tuple[str, bool]:
        return self.model.base, True

    @property
    def base_needs_accelerator(self) -> bool:
        return True

    @property
    def is_repair(self) -> bool:
        return True

    @property
    def main_fields(self) -> dict[str, Any]:
        return {"model.base": self.model.base}
