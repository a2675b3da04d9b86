"""Views: serialisable requests for one result. The pages and the command line both go through them."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import field_validator

from app.compute import model_cache
from interp.base.errors import InputError, require_choice
from interp.base.footprint import Quantization
from interp.data.facts import Facts
from interp.data.forms import CHAT, RECITE, TAUGHT, Chat, Form, as_form, default_forms, usual_form
from interp.data.pairs import Pair
from interp.data.scoring import Match
from interp.specs.analyses import ANALYSES, AnalysisSpec
from interp.specs.directions import Direction
from interp.specs.interventions import Intervention
from interp.store.checkpoints import Checkpoint, find
from interp.store.fact_choice import FactSet as FactSet
from interp.store.fact_choice import Value as Value

_SMALL = 10**7  # parameters


class Scope(Value):
    """What follows a user from page to page. `forms` are the user's own, and `chat` wraps every form.

    `base` is the model that `model` was fine-tuned from.
    """

    model: str
    facts: FactSet
    interventions: tuple[Intervention, ...] = ()
    match: Match = "auto"
    dtype: str = "float32"
    quantize: Quantization | None = None
    device: str | None = None
    max_memory: dict[str, str] | None = None
    allow_pickle: bool = False
    backend: Literal["transformer-lens", "nnsight"] = "transformer-lens"
    base: str | None = None
    forms: tuple[Form, ...] = ()
    filed_forms: list[str] = []  # the names of those that a command was given in a file
    chat: Chat | None = None

    def form(self, name: str, facts: Facts) -> Form:
        own = next((form for form in self.forms if form.name == name.removeprefix(CHAT)), None)
        found = replace(own, name=name, chat=own.chat or name != own.name) if own else as_form(name, facts)
        as_trained = name in (TAUGHT, RECITE)
        return self.chat.wrap(found) if self.chat and not (found.chat or as_trained) else found

    def checkpoint(self, name: str | None = None) -> Checkpoint:
        """Of the model, or of another that a view names."""
        base = self.base if name in (None, self.model) else None
        return find(name or self.model, allow_pickle=self.allow_pickle, base=base)

    def view(self, analysis: str, **arguments: Any) -> View:
        """`analysis` is the name of a spec. Arguments that are None keep the library's default."""
        require_choice("analysis", analysis, ANALYSES)
        spec, given = ANALYSES[analysis], {name: one for name, one in arguments.items() if one is not None}
        if any(map(callable, given.values())):
            raise InputError(f"A function cannot be cached or put into a link. Pass it to interp.{analysis}.")
        if spec.match:
            given.setdefault("match", self.match)
        own = {name: given.pop(name) for name in ("pairs", "saved", "source_model") if name in given}
        # What an analysis does not use stays out of its view, or changing it would compute the result anew.
        named = [*map(given.get, spec.forms), *(f for name in spec.form_lists for f in given.get(name, ()))]
        names = {name.removeprefix(CHAT) for name in named if isinstance(name, str)}
        scope = self.but(
            match="auto",
            filed_forms=[],
            forms=tuple(form for form in self.forms if form.name in names),
            interventions=self.interventions if spec.interventions else (),
        )
        view = View(analysis=analysis, scope=scope, arguments=given, **own)
        return view if view.is_over_facts else view.but(scope=scope.but(facts=FactSet(), chat=None))


class View(Value):
    """`arguments` are the analysis's plain ones. Those that are values of the library have fields."""

    analysis: str
    scope: Scope
    arguments: dict[str, Any] = {}
    pairs: tuple[Pair, ...] = ()
    saved: Direction | None = None
    source_model: str | None = None

    @field_validator("analysis")
    @classmethod
    def _has_a_spec(cls, name: str) -> str:
        require_choice("analysis", name, ANALYSES)
        return name

    @property
    def spec(self) -> AnalysisSpec:
        return ANALYSES[self.analysis]

    @property
    def models(self) -> list[str]:
        """`source_model` can stand for the base too. Then, unlike the scope's, no adapter is put on it."""
        other = self.source_model or (self.scope.base if self.spec.second_model == "base" else None)
        return [self.scope.model, *([other] if other else [])]

    @property
    def is_over_facts(self) -> bool:
        return self.spec.takes == "facts" or (self.spec.takes == "facts or pairs" and not self.pairs)

    @property
    def facts(self) -> Facts | None:
        return self.scope.facts.read() if self.is_over_facts else None

    def paths(self, *parameters: str) -> list[str]:
        """Those that some of the spec's `files` name, by default all."""
        given = [self.arguments.get(name) or () for name in parameters or self.spec.files]
        return [str(path) for own in given for path in ([own] if isinstance(own, str) else own)]

    def given(self, **arguments: Any) -> View:
        """The same request with some arguments changed, such as for one cell of its figure."""
        return self.but(arguments=self.arguments | arguments)

    def load(self) -> list[Any]:
        scope = self.scope
        checkpoints = [scope.checkpoint(name) for name in self.models]
        held: dict[str, Any] = {"quantize": scope.quantize, "max_memory": scope.max_memory}
        return [
            model_cache.model(one, scope.device, scope.dtype, scope.backend, keep=checkpoints, **held)
            for one in checkpoints
        ]

    def keywords(self) -> dict[str, Any]:
        """The analysis's arguments, less the models and the facts."""
        own: dict[str, Any] = {"saved": self.saved} if self.saved else {}
        if self.pairs:
            own |= {"pair": self.pairs[0]} if self.spec.takes == "pair" else {"pairs": self.pairs}
        stack = {"interventions": self.scope.interventions} if self.spec.interventions else {}
        return self.arguments | own | (self._forms(facts) if (facts := self.facts) else {}) | stack

    def compute(self) -> pd.DataFrame:
        """A result that is a value, such as a direction, comes as a frame of one row."""
        spec, facts, (model, *second) = self.spec, self.facts, self.load()
        # A prompt on a small model is many tiny steps. At each, the threads would wait for the slowest.
        model_cache.use_threads(one=spec.quick and model.backend.shape.parameters < _SMALL)
        arguments = self.keywords() | ({spec.second_model: second[0]} if second and spec.second_model else {})
        if facts:
            arguments["facts"] = facts.halves(arguments.pop("seed", 0))[0] if spec.on_selection else facts
        result = model_cache.function(self.analysis)(model, **arguments)
        if isinstance(result, Intervention):
            return pd.DataFrame([result.model_dump(exclude_none=True)])
        if not isinstance(result, pd.DataFrame):
            return pd.DataFrame([asdict(result)])
        if facts:
            result.attrs["fact_set"] |= self.source_of_facts()
        return result

    def source_of_facts(self) -> dict[str, Any]:
        """What the library cannot know of the facts: their `file` or `model`, and how they were narrowed."""
        chosen = self.scope.facts
        whole = len(chosen.but(most=None, taught="").read())
        return {
            "file": Path(chosen.file).name,
            "model": "" if chosen.file else chosen.model,
            "split": chosen.split or "",
            "sample_of": whole if chosen.most and chosen.most < whole else None,
        }

    def _forms(self, facts: Facts) -> dict[str, Any]:
        """The arguments that name forms, as the forms themselves. A chat wraps the default ones too."""
        spec, scope, given = self.spec, self.scope, dict(self.arguments)
        if scope.chat and spec.usual:
            given.setdefault(
                spec.usual, usual_form(facts) if spec.usual in spec.forms else default_forms(facts)
            )
        one = {
            name: scope.form(given[name], facts) for name in spec.forms if isinstance(given.get(name), str)
        }
        return one | {
            name: [scope.form(f, facts) for f in given[name]] for name in spec.form_lists if given.get(name)
        }


def as_direction(frame: pd.DataFrame) -> Direction:
    """From the one row that the view of a `direction` gives."""
    return Direction(**{str(name): value for name, value in frame.to_dict("records")[0].items()})


def as_intervention(frame: pd.DataFrame) -> Intervention:
    """From the one row that the view of an `affine_map` gives."""
    return Intervention(**{str(name): value for name, value in frame.to_dict("records")[0].items()})
