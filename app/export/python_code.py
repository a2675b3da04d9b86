"""Views as Python that uses only the public library. A user's text gets into it only through `repr`."""

import dataclasses
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from app.compute.views import FactSet, Scope, View
from interp.base.workspace import shipped
from interp.data.facts import Facts
from interp.data.forms import Form, as_form
from interp.specs.interventions import Intervention
from interp.store.checkpoints import find

_WIDTH = 100


def of_views(views: Sequence[View], figure: str = "", part: str = "", query: str = "") -> str:
    """It ends with `frame`, and with `figure` if that gives a call of one of `interp.figures`."""
    script = _Script()
    calls = [script.call(view) for view in views]
    if len(calls) == 1:
        lines = [f"frame = {calls[0]}"]
    else:
        parts = (
            f"{call}.assign(model={view.scope.model!r})" for call, view in zip(calls, views, strict=True)
        )
        lines = [f"parts = {_listed('[', list(parts), ']')}", "frame = pd.concat(parts, ignore_index=True)"]
    lines += [f"frame = pd.DataFrame(frame.attrs[{part!r}])"] * bool(part)
    lines += [f"frame = frame.query({query!r}).reset_index(drop=True)"] * bool(query)
    lines += [f"figure = interp.figures.{figure}"] * bool(figure)
    imports = "import interp" + "\nimport pandas as pd" * (len(calls) > 1 or bool(part))
    defined = [f"{name} = {code}" for code, name in script.names.items()]
    return "\n\n".join([imports, "\n".join(defined), "\n".join(lines)]) + "\n"


def of_records(frame: pd.DataFrame, figure: dict[str, Any] | None) -> str:
    """For numbers that a run saved while it trained, and which no analysis computes."""
    rows = frame.to_json(orient="records", double_precision=15)
    lines = ["import json", "import pandas as pd", *["import plotly.graph_objects as go"] * bool(figure), ""]
    lines += ["# These numbers were saved by training runs.", f"frame = pd.DataFrame(json.loads({rows!r}))"]
    return "\n".join(lines + [f"figure = go.Figure({figure!r})"] * bool(figure)) + "\n"


class _Script:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # the variables, by their code

    def call(self, view: View) -> str:
        scope, given = view.scope, view.keywords()
        parts = [self._model(scope, scope.model)]
        half = f".halves({given.pop('seed', 0)})[0]" if view.spec.on_selection else ""
        parts += [self._facts(scope) + half] if view.facts else []
        parts += [f"{view.spec.second_model}={self._model(scope, other)}" for other in view.models[1:]]
        for name, value in given.items():
            if name in ("interventions", "pairs", "saved"):
                parts += [f"{name}={self._named(name, _literal(value))}"] if value else []
            elif name in view.spec.files:
                paths = [str(Path(one).expanduser().absolute()) for one in view.paths(name)]
                parts.append(f"{name}={_literal(paths[0] if isinstance(value, str) else paths)}")
            elif (name, value) != ("match", "auto"):
                parts.append(f"{name}={_literal(_plain(value, view.facts))}")
        return _call(f"interp.{view.analysis}", parts)

    def _named(self, wanted: str, code: str) -> str:
        taken = sum(name.rstrip("_0123456789") == wanted for name in self.names.values())
        return self.names.setdefault(code, f"{wanted}_{taken + 1}" if taken else wanted)

    def _model(self, scope: Scope, name: str) -> str:
        usual = Scope(model=name, facts=scope.facts)
        options = ["dtype", "quantize", "device", "max_memory", "backend", "allow_pickle"]
        options += ["base"] * (name == scope.model)
        own = [f"{o}={getattr(scope, o)!r}" for o in options if getattr(scope, o) != getattr(usual, o)]
        return self._named("model", _call("interp.load", [repr(name), *own]))

    def _facts(self, scope: Scope) -> str:
        chosen, part = scope.facts, {"relation": scope.facts.relation, "split": scope.facts.split}
        if not chosen.file:
            checkpoint, code = (
                find(chosen.model, weights=False),
                f"{self._model(scope, chosen.model)}.all_facts",
            )
            part = checkpoint.part(chosen.relation, chosen.split, probed=chosen.probed)
        elif Path(chosen.file) == shipped("assets") / "capitals.csv":
            code = "interp.real_capitals()"
        else:
            code = _call("interp.read_facts", [repr(str(Path(chosen.file).absolute())), *_reading(chosen)])
        if narrowed := [f"{name}={value!r}" for name, value in part.items() if value]:
            code += f".where({', '.join(narrowed)})"
        code += f".sample({chosen.most})" * bool(chosen.most)
        if chosen.taught:
            code = _call("interp.taught_in", [code, repr(chosen.taught), f"encoding={chosen.encoding!r}"])
        return self._named("facts", code)


def _reading(chosen: FactSet) -> list[str]:
    return [f"{name}={value!r}" for name, value in chosen.read_options().items()]


def _plain(value: Any, facts: Facts | None) -> Any:
    """A form that its name stands for anywhere is written as that name."""
    if isinstance(value, list):
        return [_plain(one, facts) for one in value]
    if isinstance(value, Form):
        try:
            return value.name if as_form(value.name, facts or ()) == value else value
        except ValueError:
            return value
    return value


def _literal(value: Any) -> str:
    if isinstance(value, Intervention):
        fields = value.model_dump(exclude_defaults=True)
    elif dataclasses.is_dataclass(value):
        own = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        fields = {field.name: one for field, one in own if one != field.default}
    elif isinstance(value, list | tuple):
        items = [_literal(one) for one in value]
        numbers = all(isinstance(one, int | float | None) for one in value)
        return f"[{', '.join(items)}]" if numbers else _listed("[", items, "]")
    else:
        return repr(value)
    return _call(
        f"interp.{type(value).__name__}", [f"{name}={_literal(one)}" for name, one in fields.items()]
    )


def _call(function: str, parts: Sequence[str]) -> str:
    return _listed(f"{function}(", parts, ")")


def _listed(opening: str, parts: Sequence[str], closing: str) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    return f"{opening}\n{textwrap.indent(''.join(f'{part},{chr(10)}' for part in parts), '    ')}{closing}"
