"""Recipes: a study as data, checked before anything starts."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from interp.errors import InputError, explain, listing
from interp.forms import as_form
from interp.workspace import Workspace

FORMAT = 1
BUILT_IN = Path(__file__).parent / "recipes"


def _fit_for_a_path(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise ValueError("a name is up to 48 letters, digits, - and _, without spaces")
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_path)]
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
    earlier: NonNegativeInt = 200
    targets: int = Field(default=200, ge=2)
    currencies: int = Field(default=10, ge=0, le=16)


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
    checkpoint_dtype: Literal["float32", "bfloat16", "float16"] = "float32"


class Shift(_Table):
    """Each line gets one of these forms' offsets from `away`, or none, at the token before its answer."""

    layer: PositiveInt
    forms: Forms
    away: FormName = "statement"
    random: bool = False  # the control: random vectors of the same norms


class Stage(Training):
    split: Literal["earlier", "target"]
    relations: Annotated[list[Literal["capital", "currency"]], Field(min_length=1)] = ["capital"]
    copies: dict[Literal["capital", "currency"], PositiveInt] = {}  # of its lines in each pass; else 1
    forms: Forms = ["statement"]
    shift: Shift | None = None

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
            if "currency" in stage.relations and not self.world.currencies:
                raise ValueError(f"stages.{name} teaches currencies, but world.currencies is 0")
            if stage.shift and any(chain[0] == name for chain in self.arms.values()):
                raise ValueError(
                    f"stages.{name} takes its shift from the stage before it, so cannot be first"
                )
        return self

    def stage(self, name: str) -> Stage:
        """A stage, with `training` filling in whatever it does not set itself."""
        return Stage(**self.training.model_dump() | self.stages[name].model_dump(exclude_unset=True))

    def to_toml(self) -> str:
        """With the defaults written out, so that the file means the same in any release."""
        inherited = {name: set(Training.model_fields) - s.model_fields_set for name, s in self.stages.items()}
        return tomli_w.dumps(self.model_dump(exclude_none=True, exclude={"stages": inherited}))


def built_in_recipes() -> list[str]:
    return sorted(file.stem for file in BUILT_IN.glob("*.toml"))


def read_recipe(name: str | Path, settings: Iterable[str] = ()) -> Recipe:
    """A built-in recipe by name, or a TOML file, with `KEY=VALUE` settings laid over it."""
    path = BUILT_IN / f"{name}.toml"
    if name not in built_in_recipes():
        Workspace.current().permit("read a recipe from a file")
        path = Path(name).expanduser()
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(
            f"There is no recipe {str(name)!r}. Give a TOML file, or one of: {listing(built_in_recipes())}."
        ) from error
    except UnicodeError as error:
        raise InputError(f"{path} is not text in the encoding UTF-8, which TOML requires.") from error
    return parse_recipe(text, settings)


def parse_recipe(text: str, settings: Iterable[str] = ()) -> Recipe:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The recipe is not valid TOML: {error}.") from error
    stages = set(tables["stages"]) if isinstance(tables.get("stages"), dict) else set()
    for setting in sorted(
        settings, key=lambda one: one.lstrip().startswith("stages.")
    ):  # the particular wins
        _set(tables, setting)
    for name, stage in tables["stages"].items() if stages and isinstance(tables["stages"], dict) else ():
        if name not in stages and isinstance(stage, dict) and "split" not in stage:
            raise InputError(f"There is no stage {name!r} to set. Choose from: {listing(sorted(stages))}.")
    try:
        return Recipe.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"The recipe is not valid: {explain(error)}{_suggestion(error)}") from error


def _set(tables: dict[str, Any], setting: str) -> None:
    """A setting of `training` holds for every stage, also for one that had its own."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not (key and equals):
        raise InputError(
            f"{setting!r} is not a setting. Write KEY=VALUE, such as seed=1 or training.rate=1e-4."
        )
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word is a string
    *path, field = key.split(".")
    table = tables
    for part in path:
        if not isinstance(table := table.setdefault(part, {}), dict):
            raise InputError(f"Cannot set {key}: {part} is a value, not a table.")
    table[field] = value
    if path == ["training"] and isinstance(stages := tables.get("stages"), dict):
        for stage in stages.values():
            if isinstance(stage, dict):
                stage.pop(field, None)


def _suggestion(error: ValidationError) -> str:
    tables: dict[str, type[_Table]] = {"": Recipe, "training.": Training, "world.": World, "model.": Base}
    keys = {field: prefix + field for prefix, table in tables.items() for field in table.model_fields}
    keys |= {
        "lr": "training.rate",
        "learning_rate": "training.rate",
        "steps": "training.updates",
        "batch_size": "training.rows",
    }
    for finding in error.errors():
        if finding["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(finding["loc"][-1]), keys, n=1)
            return f" Did you mean {keys[close[0]]}?" if close else ""
    return ""
