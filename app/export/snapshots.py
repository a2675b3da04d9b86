"""A figure with all that stands behind it, in a form that needs neither the model nor the views."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any, TypeAlias

import pandas as pd
import plotly.graph_objects as go

from app.compute import results
from app.compute.views import Value, View
from app.export import python_code
from app.text import provenance
from interp.base.errors import InputError
from interp.measure.inputs import described
from interp.store.checkpoints import find

Getter: TypeAlias = Callable[[Sequence[View]], list[pd.DataFrame]]

_ARITHMETIC = "quantize", "dtype", "device", "backend"
_LIBRARIES = ("recallscope", "torch", "transformers", "transformer-lens")
_ROLES = provenance.ROLES | {"match": "hit rule:"}


class Table(Value):
    columns: list[str]
    rows: list[list[Any]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Table:
        table = json.loads(frame.to_json(orient="split", index=False, double_precision=15))
        return cls(columns=list(map(str, table["columns"])), rows=table["data"])

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=self.columns, dtype=object)


class Weights(Value):
    name: str
    base: str | None = None
    fingerprint: str

    def change(self) -> str | None:
        """What has become of the model, unless it is as it was."""
        try:
            now = find(self.name, base=self.base, allow_pickle=True, online=False).fingerprint
        except InputError:
            return f"{self.name} is no longer here. These are the numbers that it gave."
        return None if now == self.fingerprint else f"{self.name} has changed since it gave these numbers."


class Exhibit(Value):
    """`requests` are the views as plain JSON, and `made` what a reader should know of them, by heading."""

    created: str
    method: str
    figure: dict[str, Any] | None
    numbers: Table
    each: Table | None
    code: str
    requests: list[dict[str, Any]]
    models: list[Weights]
    made: dict[str, str]
    notes: list[str]

    @property
    def setting(self) -> str:
        """What a reader must know before the figure."""
        under, first = self.made.get("Interventions", "none"), self.requests[0] if self.requests else {}
        if "Facts digest" in self.made:
            parts = [
                self.made.get("Facts"),
                self.made.get("Forms"),
                "Hit rule" in self.made and f"hit rule: {self.made['Hit rule']}",
            ]
            parts += ["in the chat template"] * ("chat" in first.get("scope", ())) + [f"under: {under}"] * (
                under != "none"
            )
            return " · ".join(one for one in (", ".join(model.name for model in self.models), *parts) if one)
        given = first.get("arguments", {})  # it is not over facts, or was pinned before results recorded them
        roles = [
            f"{role} {given[name]}"
            for name, role in _ROLES.items()
            if isinstance(given.get(name), str) and (name, given[name]) != ("match", "auto")
        ]
        roles += ["in the chat template"] * ("chat" in first.get("scope", ()))
        return ", ".join(
            [*(one.name for one in self.models), *roles, *[f"under: {under}"] * (under != "none")]
        )

    def changes(self) -> list[str]:
        return [change for one in self.models if (change := one.change())]


@dataclass(frozen=True)
class Shown:
    """`views` give the `frame`, and `call` is the code after `interp.figures.` that makes the `figure` of it.

    Numbers that a run saved have no views, so they come with a `method` of their own.
    """

    title: str
    frame: pd.DataFrame
    figure: go.Figure | None = None
    views: Sequence[View] = ()
    call: str = ""
    method: str = ""
    part: str = ""  # the table in the result's attrs that the frame is, if it is not the result itself
    query: str = ""  # for `DataFrame.query`, if the frame has only some of the result's rows

    @property
    def picture(self) -> dict[str, Any] | None:
        """Without the template, since the page and the report each bring their own."""
        if self.figure is None:
            return None
        found: dict[str, Any] = json.loads(self.figure.to_json())
        found["layout"].pop("template", None)
        return found

    @property
    def code(self) -> str:
        return (
            python_code.of_views(self.views, self.call, self.part, self.query)
            if self.views
            else python_code.of_records(self.frame, self.picture)
        )

    @property
    def per_fact(self) -> list[View]:
        return [v.given(each=True) for v in self.views if v.spec.each and not v.arguments.get("each")]

    def exhibit(self, get: Getter | None) -> Exhibit:
        """With `get`, which computes views, it has the per-fact outputs too."""
        each = None
        if get and (views := self.per_fact):
            joined = results.joined(get(views), [view.scope.model for view in views])
            each = Table.of(joined[["model", *joined.columns.drop("model")]])
        return Exhibit(
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            method=self.views[0].spec.method if self.views else self.method,
            figure=self.picture,
            numbers=Table.of(self.frame),
            each=each,
            code=self.code,
            requests=[view.model_dump(mode="json", exclude_defaults=True) for view in self.views],
            models=self._models(),
            made=self._made(),
            notes=list(self.frame.attrs.get("notes", ())),
        )

    def _models(self) -> list[Weights]:
        found = {name: view.scope.checkpoint(name) for view in self.views for name in view.models}
        if not self.views and "model" in self.frame:
            for name in self.frame["model"].unique():
                with suppress(InputError):  # the name of an arm, or of one that is still training
                    found[name] = find(name, online=False)
        return [Weights(name=name, base=one.base, fingerprint=one.fingerprint) for name, one in found.items()]

    def _made(self) -> dict[str, str]:
        made = {}
        if self.views:
            view, records = self.views[0], list(map(self._record, self.views))
            fact_sets = [one["fact_set"] for one in records if "fact_set" in one]
            arguments = ", ".join(f"{name}={value!r}" for name, value in view.arguments.items())
            made = {
                "Analysis": f"{view.analysis}({arguments})",
                "Facts": _each_once(map(provenance.facts, fact_sets)),
                "Facts digest": _each_once(one["digest"] for one in fact_sets),
                "Forms": _each_once(text for one in records for text in provenance.forms(one)),
                "Hit rule": records[0].get("match", ""),
                "Prompt pairs": " | ".join(f"{pair.clean!r} and {pair.corrupt!r}" for pair in view.pairs[:8]),
                "Interventions": "; ".join(records[0].get("interventions", ())) or "none",
                "Arithmetic": ", ".join(filter(None, map(records[0].get, _ARITHMETIC))),
            }
        made["Software"] = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
        return {heading: text for heading, text in made.items() if text}

    def _record(self, view: View) -> dict[Any, Any]:
        """The attrs of the view's own result, since a page may have joined or reshaped the frame."""
        own = results.known(results.key(view))
        attrs = dict((self.frame if own is None else own).attrs)
        if "fact_set" not in attrs and (facts := view.facts):  # a probe that a run saved
            attrs["fact_set"] = described(facts) | view.source_of_facts()
        return attrs


def _each_once(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))
