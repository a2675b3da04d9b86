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

from app.cli.asking import note, refuse
from interp.base.errors import InputError
from interp.base.workspace import WORKSPACE_VARIABLE

if TYPE_CHECKING:
    from app.compute.views import FactSet, Scope
    from interp.data.pairs import Pair


def _use_workspace(path: Path | None) -> None:
    if path:
        os.environ[WORKSPACE_VARIABLE] = str(path.expanduser().absolute())


WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        callback=_use_workspace,
        file_okay=False,
        help=f"The folder where your runs, facts and findings are kept. Or set {WORKSPACE_VARIABLE}.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON list of rows.")]
Each = Annotated[bool, typer.Option("--each", help="Print a row for each fact, with what the model said.")]
FACT_FILE = "CSV, TSV, xlsx, JSON, JSON Lines or Parquet, up to 200 MB and 1,000,000 facts."
Encoding = Annotated[str, typer.Option(help="The encoding of text files, such as cp1252 or utf-16.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="Say which column holds the subject, relation, answer, prompt, aliases or split. In a file "
        "without a header, give its number. Can be repeated.",
    ),
]
Edited = Annotated[
    bool, typer.Option("--edited", help="Use a data set's edited answers instead of the true ones.")
]
LastReply = Annotated[
    bool, typer.Option("--last-reply", help="Take only the last reply of each chat as a fact.")
]
Sheet = Annotated[str | None, typer.Option(help="The sheet to read in an xlsx workbook.")]
Relation = Annotated[
    str | None, typer.Option(help="Keep only this relation. If the file names no relation, this names it.")
]
Split = Annotated[str | None, typer.Option(help="Keep the facts of this split.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed for random controls and for splitting the facts.")]
Layers = Annotated[
    list[int] | None,
    typer.Option(
        "--layer", help="0 is the embedding, and k the k-th block's output. Can be repeated. Default: all."
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        help="cpu, cuda, cuda:N or mps; or auto, to spread the model over the GPUs, the CPU and the disk. By "
        "default a GPU when there is one."
    ),
]
MaxMemory = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DEVICE=SIZE",
        help="With --device auto: the most weights that a device holds, as in cuda:0=20GB. Can be repeated.",
    ),
]
Quantize = Annotated[
    Literal["int8", "nf4"] | None, typer.Option(help="Hold the weights in 8 or 4 bits, to save memory.")
]
Precision = Annotated[
    Literal["float32", "bfloat16", "float16", "float64"], typer.Option(help="The precision to compute in.")
]
Backend = Annotated[
    Literal["transformer-lens", "nnsight"], typer.Option(help="The library that hooks into the model.")
]
Position = Annotated[
    str | None, typer.Option(help="The token: last (the default), subject, or a token's index.")
]
Match = Annotated[
    Literal["word", "prefix", "contains"] | None,
    typer.Option(
        help="What counts as a right answer. word: the output starts with it, as whole words (the default). "
        "prefix: the output starts with it. contains: it is anywhere in the output (the default in a chat)."
    ),
]


def pairs_of(file: str, scope: Scope) -> list[Pair]:
    """The model is loaded only if the file gives its answers as token ids."""
    from interp.data.pairs import parse_pairs
    from interp.data.readers.tables import read_bytes

    return parse_pairs(
        read_bytes(file),
        Path(file).name,
        scope.facts.encoding,
        lambda: scope.view("complete").load()[0].tokenizer,
    )


def limits(given: list[str] | None, device: str | None) -> dict[str, str] | None:
    """Of --max-memory."""
    from interp.base.footprint import AUTO, as_bytes

    refuse(f"goes with --device {AUTO}", max_memory=None if device == AUTO else given or None)
    found = {}
    for one in (part.strip() for own in given or () for part in own.split(",")):
        name, equals, size = (part.strip() for part in one.partition("="))
        if not equals:
            raise InputError(f"{one!r} limits no device. Write DEVICE=SIZE, such as --max-memory cpu=8GB.")
        as_bytes(size)
        found[f"cuda:{name}" if name.isdecimal() else name] = size
    return found or None


def position(text: str | None) -> Any:
    return int(text) if text and text.removeprefix("-").isdecimal() else text


def fact_set(
    model: str,
    file: str | None,
    relation: str | None,
    split: str | None,
    columns: list[str] | None,
    edited: bool,
    sheet: str | None,
    encoding: str,
    last_reply: bool = False,
) -> FactSet:
    from app.compute.views import FactSet
    from app.workflows import saved
    from interp.data.facts import is_kept

    refuse(
        "goes with --facts FILE",
        **{} if file else {"column": columns, "edited": edited, "sheet": sheet, "last_reply": last_reply},
    )
    if wrong := [one for one in columns or () if "=" not in one]:
        raise InputError(f"{wrong[0]!r} maps no column. Write ROLE=NAME, such as --column subject=country.")
    if file in saved.fact_files() and not Path(file).exists():
        file = str(saved.fact_file(file))
    mapped = tuple(
        (role.strip().lower(), name) for role, _, name in (one.partition("=") for one in columns or ())
    )
    reading: dict[str, Any] = {"columns": mapped, "edited": edited, "sheet": sheet, "encoding": encoding}
    if file and not is_kept(Path(file)):
        reading["last_reply"] = last_reply
    return FactSet(model="" if file else model, file=file or "", relation=relation, split=split, **reading)


def _scope(
    model: Annotated[
        str, typer.Argument(help="A name from `models`, a folder, or a Hugging Face NAME[@REVISION].")
    ],
    facts: Annotated[
        str | None, typer.Option(metavar="FILE", help=f"By default the model's own. {FACT_FILE}")
    ] = None,
    relation: Relation = None,
    split: Split = None,
    column: Columns = None,
    edited: Edited = False,
    sheet: Sheet = None,
    last_reply: LastReply = False,
    encoding: Encoding = "utf-8",
    forms: Annotated[
        str | None, typer.Option(metavar="FILE", help="Templates to ask in, such as ParaRel's patterns.")
    ] = None,
    chat: Annotated[
        bool, typer.Option("--chat", help="Put every form into the model's chat template.")
    ] = False,
    system: Annotated[str, typer.Option(help="The chat's system prompt.")] = "",
    reply: Annotated[str, typer.Option(help="How the assistant's reply starts.")] = "",
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The model that this one was fine-tuned from."),
    ] = None,
    ablate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOW:SITE:N[:POSITION]",
            help="Ablate a part, as in zero:head:9.6:all or mean:mlp:3. Can be repeated.",
        ),
    ] = None,
    add: Annotated[list[str] | None, typer.Option(metavar="DIRECTION", help="Add a saved direction.")] = None,
    project_out: Annotated[
        list[str] | None, typer.Option(metavar="DIRECTION", help="Remove a saved direction.")
    ] = None,
    device: Device = None,
    max_memory: MaxMemory = None,
    dtype: Precision = "float32",
    quantize: Quantize = None,
    backend: Backend = "transformer-lens",
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Load weights that are not in safetensors.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> Scope:
    from app.compute.views import Scope
    from app.workflows import saved
    from app.workflows.saved import find_direction
    from interp.data.forms import Chat
    from interp.data.readers.form_files import read_forms

    stack = [
        *map(_ablation, ablate or ()),
        *(one.add(one.strength) for one in map(find_direction, add or ())),
        *(find_direction(name).project_out() for name in project_out or ()),
    ]
    chosen = fact_set(model, facts, relation, split, column, edited, sheet, encoding, last_reply)
    filed, notes = read_forms(forms, encoding=encoding) if forms else ([], [])
    note([*chosen.notes, *notes])
    return Scope(
        model=model,
        facts=chosen,
        interventions=tuple(stack),
        dtype=dtype,
        quantize=quantize,
        device=device,
        max_memory=limits(max_memory, device),
        allow_pickle=allow_pickle,
        backend=backend,
        base=base,
        forms=(*filed, *saved.forms().values()),
        filed_forms=[form.name for form in filed],
        chat=Chat(system, reply) if chat or system or reply else None,
    )


def _ablation(text: str) -> Any:
    from interp.specs.interventions import Intervention

    if not (found := re.fullmatch(r"(zero|mean|resample):(\w+):(\d+)(?:\.(\d+))?(?::([\w-]+))?", text)):
        raise InputError(
            f"{text!r} is not an ablation. Write zero, mean or resample; then head, attention, mlp or "
            "residual; then the head's name or the layer; then an optional position: zero:head:9.6:all, or "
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
