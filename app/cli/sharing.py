"""The commands for showing results to others."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import options
from app.cli.asking import FORM, note, refuse, result
from app.cli.options import Json, Relation, Split, WorkspaceOption
from app.cli.output import say, show
from interp.base.errors import InputError, size

commands = typer.Typer()


@commands.command()
def report(
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="FILE.html, or FILE.ipynb.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Leave out to report the pinned findings."),
    ] = None,
    form: Annotated[list[str] | None, typer.Option(help=f"{FORM} Can be repeated.")] = None,
    facts: Annotated[
        str | None, typer.Option(metavar="FILE", help=f"By default each model's own. {options.FACT_FILE}")
    ] = None,
    relation: Relation = None,
    split: Split = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8",
    most: Annotated[int | None, typer.Option(min=2, help="Use a random sample of this many facts.")] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Put every form into the chat template.")] = False,
    device: options.Device = None,
    max_memory: options.MaxMemory = None,
    dtype: options.Precision = "float32",
    quantize: options.Quantize = None,
    backend: options.Backend = "transformer-lens",
    title: Annotated[str | None, typer.Option(help="By default the models' names.")] = None,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write one HTML file that opens without a network, or a notebook.

    It shows the accuracy in each form. It then compares the first model's best and worst form by similarity,
    patching and steering. A saved Q-probe is included too.
    """
    from app.compute.views import Scope
    from app.export import findings, model_report, notebook
    from app.export import report as page
    from app.workflows import saved
    from interp.base.files import write_text
    from interp.data.forms import Chat

    if output.suffix.lower() not in (".html", ".htm", ".ipynb"):
        raise InputError(f"Name a file that ends in .html, or in .ipynb for a notebook, not {output.name!r}.")
    if models:
        asked: dict[str, Any] = {"device": device, "dtype": dtype, "backend": backend}
        asked |= {"quantize": quantize, "max_memory": options.limits(max_memory, device)}
        asked |= {"chat": Chat() if chat else None, "forms": tuple(saved.forms().values())}
        reading = facts, relation, split, column, False, sheet, encoding
        scopes = [
            Scope(model=name, facts=options.fact_set(name, *reading).but(most=most), **asked)
            for name in dict.fromkeys(models)
        ]
        note(scopes[0].facts.notes)
        if not most and (count := len(scopes[0].facts.read())) > model_report.MANY_FACTS:
            sample = f"For a quicker report on a sample, add --most {model_report.MANY_FACTS}."
            note([f"All {count:,} facts are used. {sample}"])

        def get(views: Any) -> list[Any]:
            return [result(view) for view in views]

        found = []
        for shown, sentence in model_report.analyses(scopes, form or (), get, lambda why: note([why])):
            say(shown.title)
            about = findings.About(title=shown.title, note=sentence)
            found.append(findings.Finding(about=about, exhibit=model_report.exhibit(shown, get)))
    else:
        refuse(
            "goes with a MODEL", form=form, facts=facts, relation=relation, split=split, most=most, chat=chat
        )
        if not (found := list(map(findings.read, findings.ids()))):
            raise InputError("No finding is pinned yet. Pin one in the app, or name a model.")
    heading, changes = title or ", ".join(models or ["Findings"]), [one.exhibit.changes() for one in found]
    write_text(
        output, notebook.of(found) if output.suffix.lower() == ".ipynb" else page.of(found, heading, changes)
    )
    show([{"path": str(output.absolute()), "figures": len(found), "size": size(output.stat().st_size)}], json)


@commands.command()
def share(
    models: Annotated[list[str] | None, typer.Argument(metavar="[MODEL]...")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop sharing these models.")] = False,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Let visitors explore a model, and list those that they can."""
    from app.workflows import saved
    from interp.store import shared_models
    from interp.store.checkpoints import find

    names = models or []
    if stop:
        if not names:
            raise InputError("Name the models to stop sharing. `recallscope share` lists them.")
        known = shared_models.models()
        names = [name if name in known else find(name, online=False).name for name in names]
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]} is not shared. `recallscope share` lists the models that are.")
    for name in names:
        (shared_models.remove if stop else saved.share)(name)
    show([{"name": name, "path": places[0].path} for name, places in shared_models.models().items()], json)
