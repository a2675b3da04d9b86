"""An experiment: the recipe that it trains, and the file that keeps its results."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from numpy.typing import NDArray

from interp.base.files import write_text
from training.recipes.parsing import AnyRecipe, parse_recipe, read_recipe

RESULTS = Path(__file__).parents[2] / "docs" / "runs"
COLUMNS = ["arm", "measure", "seed", "value", "commit"]


@dataclass(frozen=True)
class Experiment:
    name: str
    scale: str
    recipe: str
    settings: list[str] = field(default_factory=list)
    arms: list[str] = field(default_factory=list)
    analyses: list[str] = field(default_factory=list)
    plain: dict[str, Any] | None = None  # in place of a recipe, the fields of a `plain_mixed.Trial`

    def read_recipe(self, filler: Path | None = None) -> AnyRecipe:
        """`filler` is a text file to take in place of WikiText."""
        tables = tomllib.loads(read_recipe(self.recipe, [*self.settings, f"name={self.name}"]).to_toml())
        tables["arms"] = {arm: tables["arms"][arm] for arm in self.arms or tables["arms"]}
        if filler and "filler" in tables:
            tables["filler"]["source"] = str(filler)
        return parse_recipe(tomli_w.dumps(tables))

    def results(self, folder: Path = RESULTS) -> pd.DataFrame:
        """A `seed` such as 0-7 marks a mean over those seeds, whose own values were not kept."""
        if not (file := folder / f"{self.name}.csv").is_file():
            return pd.DataFrame(columns=COLUMNS)
        return pd.read_csv(file, dtype={"seed": str, "commit": str})

    def keep(self, found: pd.DataFrame, folder: Path = RESULTS) -> None:
        """A seed's earlier value gives way to its new one. So does a mean over seeds, to any of them."""
        old, found = self.results(folder), found[COLUMNS].astype({"seed": str})

        def is_new(*keys: str) -> NDArray[np.bool_]:
            return old.set_index([*keys]).index.isin(found.set_index([*keys]).index)

        means = old["seed"].str.contains("-") & is_new("arm", "measure")
        stays = ~(means | is_new("arm", "measure", "seed"))
        rows = pd.concat([old[stays], found]) if stays.any() else found
        text = rows.sort_values(["arm", "measure", "seed"]).to_csv(index=False, float_format="%.4g")
        write_text(folder / f"{self.name}.csv", text)


@cache
def experiments() -> dict[str, Experiment]:
    tables = tomllib.loads(Path(__file__).with_name("experiments.toml").read_text(encoding="utf-8"))
    return {name: Experiment(name, **{"scale": "", "recipe": name} | own) for name, own in tables.items()}
