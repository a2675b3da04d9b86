"""The options that several commands share."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from interp.errors import InputError
from interp.workspace import WORKSPACE_VARIABLE

if TYPE_CHECKING:
    from app.views import Scope


def _use_workspace(path: Path | None) -> None:
    if path:
        os.environ[WORKSPACE_VARIABLE] = str(path.expanduser().absolute())


WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        callback=_use_workspace,
        file_okay=False,
        help=f"The folder for all that you make; or set {WORKSPACE_VARIABLE}.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON list of rows.")]
Each = Annotated[bool, typer.Option("--each", help="A row for each fact, with what the model said.")]
Encoding = Annotated[str, typer.Option(help="Of the CSV file, such as cp1252 or utf-16.")]
Relation = Annotated[str | None, typer.Option(help="Keep the facts of this relation.")]
Split = Annotated[str | None, typer.Option(help="Keep the facts of this split.")]
Seed = Annotated[int, typer.Option(min=0, help="For random controls, and for halving facts without splits.")]
Layers = Annotated[
    list[int] | None,
    typer.Option(
        "--layer", help="0 is the embedding, k the k-th block's output. Repeatable; by default all."
    ),
]
Position = Annotated[str | None, typer.Option(help="last (the default), subject, or a token's index.")]
Match = Annotated[
    Literal["word", "prefix", "contains"] | None,
    typer.Option(
        help="A hit starts with the answer as whole words (the default), starts with it, or holds it."
    ),
]


def position(text: str | None) -> Any:
    return int(text) if text and text.removeprefix("-").isdecimal() else text


def _scope(
    model: Annotated[str, typer.Argument(help="A name from `models`, a folder, or a Hugging Face name.")],
    facts: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV file; by default the model's own facts.")
    ] = None,
    relation: Relation = None,
    split: Split = None,
    encoding: Encoding = "utf-8",
    ablate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOW:SITE:N[:POSITION]", help="Such as zero:head:9.6:all or mean:mlp:3. Repeatable."
        ),
    ] = None,
    add: Annotated[list[str] | None, typer.Option(metavar="DIRECTION", help="Add a saved direction.")] = None,
    project_out: Annotated[
        list[str] | None, typer.Option(metavar="DIRECTION", help="Remove a saved direction.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="By default a GPU when there is one.")] = None,
    dtype: Annotated[
        Literal["float32", "bfloat16", "float16", "float64"], typer.Option(help="The precision.")
    ] = "float32",
    backend: Annotated[
        Literal["transformer-lens"], typer.Option(help="What hooks the model.")
    ] = "transformer-lens",
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Load weights that are not in safetensors.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> Scope:
    from app.shelf import find_direction
    from app.views import FactSet, Scope

    stack = [
        *map(_ablation, ablate or ()),
        *(find_direction(name).add() for name in add or ()),
        *(find_direction(name).project_out() for name in project_out or ()),
    ]
    chosen = FactSet(model=model, file=facts or "", encoding=encoding, relation=relation, split=split)
    return Scope(
        model=model,
        facts=chosen,
        interventions=tuple(stack),
        dtype=dtype,
        device=device,
        allow_pickle=allow_pickle,
    )


def _ablation(text: str) -> Any:
    from interp.interventions import Intervention

    if not (found := re.fullmatch(r"(zero|mean|resample):(\w+):(\d+)(?:\.(\d+))?(?::([\w-]+))?", text)):
        raise InputError(
            f"{text!r} is not an ablation. Write zero, mean or resample; then head, attention, mlp or "
            "residual; then the head's name or the layer; then at will a position: zero:head:9.6:all, or "
            "mean:mlp:3."
        )
    how, component, number, head, place = found.groups()
    where = {"layer": int(number) + 1, "head": int(head)} if head else {"layer": int(number)}
    return Intervention(operation=how, component=component, position=position(place or "last"), **where)


def scoped(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_scope` in place of its first parameter, which gets their result."""
    shared, (_, *own) = _parameters(_scope), _parameters(command)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(_scope(**{parameter.name: given.pop(parameter.name) for parameter in shared}), **given)

    parameters = [shared[0], *own, *shared[1:]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del run.__wrapped__
    return run


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    signature = inspect.signature(function, eval_str=True, locals={"Scope": Any})
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in signature.parameters.values()]
