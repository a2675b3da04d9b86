"""Views: serialisable requests for one result. The pages and the command line both go through them."""

from __future__ import annotations

import random
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, cast

import pandas as pd
from pydantic import BaseModel, ConfigDict

from app import loaded
from interp.checkpoints import find
from interp.directions import Direction
from interp.facts import Facts, read_facts
from interp.interventions import Intervention
from interp.pairs import Pair
from interp.scoring import Match
from interp.workspace import Workspace, shipped

# Each is the name of a function of `interp`.
Analysis: TypeAlias = Literal[
    "evaluate", "patch", "steer", "direction", "similarity", "probe",
    "restore", "affine_map", "form_matrix", "state_map", "cka", "shared_suffix", "p_probe", "q_probe",
    "patch_pairs", "inspect_cell", "align", "complete", "logit_lens",
]  # fmt: skip
_SCORED = ("evaluate", "patch", "steer", "restore", "shared_suffix")
_AS_IT_IS = ("p_probe", "q_probe")  # take no interventions
_OVER_FACTS = (
    *_SCORED,
    "direction",
    "affine_map",
    "similarity",
    "probe",
    "form_matrix",
    "state_map",
    "cka",
    *_AS_IT_IS,
)


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class FactSet(_Value):
    """The facts of a `file`, or else those that came with `model`. `most` keeps a seeded sample."""

    model: str = ""
    file: str = ""
    encoding: str = "utf-8"
    relation: str | None = None
    split: str | None = None
    most: int | None = None
    every_relation: bool = False  # of the model's, and not only the one that it is tested on

    def read(self) -> Facts:
        if self.file:
            facts = self.everything().where(relation=self.relation, split=self.split)
        elif self.every_relation:
            card = find(self.model).card
            facts = self.everything().where(split=self.split or (card.split if card else None))
        else:
            facts = find(self.model).facts(self.relation, self.split)
        if self.most and self.most < len(facts):
            drawn = random.Random(0).sample(range(len(facts)), len(facts))[: self.most]
            return Facts(facts[index] for index in sorted(drawn))
        return facts

    def everything(self) -> Facts:
        """Of every relation and split."""
        if not self.file:
            return (checkpoint := find(self.model)).world or checkpoint.facts()
        path = Path(self.file).expanduser()
        if path.parent != shipped("assets"):
            Workspace.current().permit("read facts from a file")
        return _read(path, self.encoding, path.stat().st_ctime_ns if path.exists() else 0)


@lru_cache(maxsize=8)
def _read(path: Path, encoding: str, changed: int) -> Facts:
    return read_facts(path, encoding=encoding)


class Scope(_Value):
    """What follows a user from page to page."""

    model: str
    facts: FactSet
    interventions: tuple[Intervention, ...] = ()
    match: Match = "word"
    dtype: str = "float32"
    device: str | None = None
    allow_pickle: bool = False

    def view(self, analysis: Analysis, **arguments: Any) -> View:
        """Arguments that are None keep the library's default."""
        given = {name: value for name, value in arguments.items() if value is not None}
        if analysis in _SCORED:
            given.setdefault("match", self.match)
        own = {name: given.pop(name) for name in ("pairs", "saved", "source_model") if name in given}
        # What an analysis does not use stays out of its view, or changing it would compute the result anew.
        scope = self.but(match="word") if analysis in _OVER_FACTS else self.but(match="word", facts=FactSet())
        return View(analysis=analysis, scope=scope, arguments=given, **own)


class View(_Value):
    """`arguments` are the analysis's plain ones. Those that are values of the library have fields."""

    analysis: Analysis
    scope: Scope
    arguments: dict[str, Any] = {}
    pairs: tuple[Pair, ...] = ()
    saved: Direction | None = None
    source_model: str | None = None

    @property
    def models(self) -> list[str]:
        return [self.scope.model, *([self.source_model] if self.source_model else [])]

    @property
    def facts(self) -> Facts | None:
        return self.scope.facts.read() if self.analysis in _OVER_FACTS else None

    def given(self, **arguments: Any) -> View:
        """The same request with some arguments changed, such as for one cell of its figure."""
        return self.but(arguments=self.arguments | arguments)

    def load(self) -> list[Any]:
        scope = self.scope
        return [loaded.model(name, scope.device, scope.dtype, scope.allow_pickle) for name in self.models]

    def compute(self) -> pd.DataFrame:
        facts, (model, *donor), analyse = self.facts, self.load(), loaded.function(self.analysis)
        if self.analysis == "align":
            return cast(pd.DataFrame, analyse(model, self.pairs[0]))
        own: dict[str, Any] = {
            "facts": facts,
            "pairs": self.pairs,
            "saved": self.saved,
            "source_model": donor and donor[0],
        }
        arguments: dict[str, Any] = self.arguments | {name: value for name, value in own.items() if value}
        if self.analysis not in _AS_IT_IS:
            arguments["interventions"] = self.scope.interventions
        if self.analysis == "direction":  # fitted as `steer` fits it, so that it can be scored on the rest
            arguments["facts"] = arguments["facts"].halves(arguments.pop("seed", 0))[0]
            return pd.DataFrame([asdict(analyse(model, **arguments))])
        if self.analysis == "affine_map":
            return pd.DataFrame([analyse(model, **arguments).model_dump(exclude_none=True)])
        return cast(pd.DataFrame, analyse(model, **arguments))


def as_direction(frame: pd.DataFrame) -> Direction:
    """From the one row that the view of a `direction` gives."""
    row = {str(name): value for name, value in frame.to_dict("records")[0].items()}
    row |= {"vector": tuple(row["vector"]), "subjects": tuple(row["subjects"])}
    return Direction(**row)


def as_intervention(frame: pd.DataFrame) -> Intervention:
    """From the one row that the view of an `affine_map` gives."""
    return Intervention(**{str(name): value for name, value in frame.to_dict("records")[0].items()})
