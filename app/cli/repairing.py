"""The command that repairs a fine-tune."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from app.cli import placing, runs
from app.cli.asking import note, print_rows, refuse, result
from app.cli.diagnosing import (
    BELOW_THE_BAR,
    DocumentPaths,
    ExamFile,
    MorePaths,
    Taught,
    as_taught,
    sources_of,
)
from app.cli.options import Json, Seed, scoped
from app.cli.output import say, show, watched
from interp.base.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from app.compute.views import Scope
    from app.workflows import diagnosing, repairing
    from training.recipes.parsing import AnyRecipe
    from training.runs.folder import Run
    from training.runs.placement import Placement

commands = typer.Typer()

Layout = Literal["text", "messages", "trl", "axolotl", "llama-factory"]
_AUTO, _FORMS = "With --method auto", "With the methods that teach forms"


@commands.command()
@scoped
def repair(
    scope: Scope,
    more: MorePaths = None,
    documents: DocumentPaths = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="A new folder for the repaired adapter or model."),
    ] = None,
    method: Annotated[
        Literal["auto", "direction", "share", "forms-first", "shift", "rewrite"] | None,
        Option(help="By default auto with --documents or -o, and else share. direction needs no training."),
    ] = None,
    exam: ExamFile = None,
    writer: Annotated[
        str | None, Option(help="The model that writes the exam.", rich_help_panel=_AUTO)
    ] = None,
    most: Annotated[int | None, Option(min=1, help="The most facts to teach.", rich_help_panel=_AUTO)] = None,
    split_by: Annotated[
        Literal["file", "section", "paragraph", "line"] | None,
        Option(help="What one document of a text file is.", rich_help_panel=_AUTO),
    ] = None,
    refusals: Annotated[
        bool,
        Option("--refusals", help="Also teach it to decline untaught subjects.", rich_help_panel=_AUTO),
    ] = False,
    no_control: Annotated[
        bool, Option("--no-control", help="Skip the control, to save time.", rich_help_panel=_AUTO)
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Diagnose and print the plan; train nothing.", rich_help_panel=_AUTO)
    ] = False,
    taught: Taught = None,
    form: Annotated[
        list[str] | None,
        Option(
            metavar="F",
            help="A form to teach. Repeatable. Default: several built-in forms.",
            rich_help_panel=_FORMS,
        ),
    ] = None,
    test_form: Annotated[
        list[str] | None,
        Option(
            metavar="F",
            help="A form to test on. Repeatable; by default built-in ones.",
            rich_help_panel=_FORMS,
        ),
    ] = None,
    save: Annotated[
        str | None,
        Option(metavar="NAME", help="For direction: the name to save it under.", rich_help_panel=_FORMS),
    ] = None,
    lora: Annotated[
        bool, Option("--lora", help="Train an adapter, and merge it in.", rich_help_panel=_FORMS)
    ] = False,
    layer: Annotated[
        int | None,
        Option(
            min=1, help="For shift: the layer. Default: a third of the model's depth.", rich_help_panel=_FORMS
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as training.rate=5e-5. Repeatable.")
    ] = None,
    export: Annotated[
        Path | None,
        Option(metavar="FILE", help="Train nothing, and write the training set for your own trainer."),
    ] = None,
    as_: Annotated[
        Layout | None,
        Option("--as", help="The layout of --export. All are JSON Lines, except text in a .txt file."),
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Return at once, with the run's id.")] = False,
    threads: placing.Threads = None,
    processes: placing.Processes = None,
    executor: placing.Executor = "local",
    partition: placing.Partition = None,
    account: placing.Account = None,
    nodes: placing.Nodes = None,
    gpus: placing.Gpus = None,
    minutes: placing.Minutes = None,
    memory_gb: placing.Memory = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Repair a fine-tune, and test it beside a control on wordings that the repair never used.

    With -o, the exit status is 3 if the repair does harm or does not beat its control.
    """
    from app.workflows import diagnosing, repairing
    from app.workflows.document_sources import is_exam
    from training.runs.placement import Placement
    from training.studies.tuning import repairs

    scope, taught = as_taught(scope, taught)
    method = method or ("auto" if documents or output or exam else "share")
    refuse("goes with --export FILE", as_=None if export else as_)
    refuse("goes with --method shift", layer=None if method == "shift" else layer)
    refuse("goes with --method direction", save=None if method == "direction" else save)
    if export:
        refuse("does not go with --export, which trains nothing", output=output, dry_run=dry_run)
        _require_new(export)
    where: dict[str, Any] = {"executor": executor, "device": scope.device, "processes": processes}
    where |= {"partition": partition, "account": account, "nodes": nodes, "gpus": gpus}
    where |= {"minutes": minutes, "memory_gb": memory_gb}
    reading: dict[str, Any] = {"exam": exam, "writer": writer, "most": most, "split_by": split_by}
    if method == "auto":
        refuse("does not go with --method auto", form=form, test_form=test_form, lora=lora)
        refuse("does not go with -o, which waits for the model", detach=detach and bool(output))
        if documents or more or exam or is_exam(scope):
            refuse("goes with a table of facts, not with documents", taught=taught)
            sources = sources_of(scope, documents, more, **reading)
        else:
            refuse("goes with --documents", writer=writer, split_by=split_by)
            sources, scope = repairing.of_table(scope, taught, most), scope.but(chat=None)
        asked = repairing.Request(scope, sources, refusals, not no_control, seed, settings or ())
        if export:
            _export_cure(asked, export, as_ or "messages", json)
            return
        # Whoever waits for a repair has no other use for the cores.
        spare = None if detach or executor == "slurm" else repairing.all_cores(processes or 1)
        placement = Placement.of(threads=threads or spare, **where)
        _cure(asked, placement, output, dry_run, detach, json)
        return
    own = {
        "documents": documents or more or None,
        "output": output,
        "refusals": refusals,
        "no_control": no_control,
    }
    refuse("goes with --method auto", **own, **reading, dry_run=dry_run)
    request = diagnosing.Request(scope, taught, form or scope.filed_forms, test_form or [], seed)
    if method == "direction":
        refuse("does not go with --method direction", lora=lora, set=settings, export=export, detach=detach)
        _direction(request, save, json)
        return
    recipe = request.recipe(method, layer=layer, lora=lora, settings=settings or ())
    if export:
        text = repairing.exported(recipe, as_ or "text", export.suffix)
        _write(text, export, repairing.export_notes(as_ or "text", export.name), json)
    elif run := _trained(recipe, Placement.of(threads=threads, **where), detach, json):
        print_table(repairs.table(run), json)


def _cure(
    asked: repairing.Request,
    placement: Placement,
    output: Path | None,
    dry_run: bool,
    detach: bool,
    json: bool,
) -> None:
    from app.compute import model_cache
    from app.text.quantities import duration
    from app.workflows import repairing
    from training.studies.repair.table import table
    from training.workers.repairing import deliver, require_free, seconds_needed

    if output:
        require_free(output)
    asked.check_settings()
    diagnosis = result(asked.diagnosis())
    note(diagnosis.attrs["notes"])
    for sentence in repairing.findings(diagnosis):
        say(sentence)
    cure = asked.cure(diagnosis)
    say("The plan:")
    for step in cure.steps:
        say(f"- {step}")
    if placement.executor == "local":
        say(f"This will take about {duration(seconds_needed(cure.recipe, placement))} on this machine.")
    model_cache.release_large()
    if dry_run:
        rows = repairing.arms(cure.recipe)
        show(rows if json else [row | {"learning_rate": f"{row['learning_rate']:g}"} for row in rows], json)
    elif run := _trained(cure.recipe, placement, detach, json, output):
        frame = table(run)
        frame.attrs["notes"] = [one for one in frame.attrs["notes"] if one not in diagnosis.attrs["notes"]]
        print_table(frame, json)
        if output:
            deliver(run, output)
            how = f" Load its base in {cure.recipe.quantize}, as it was trained." * bool(cure.recipe.quantize)
            say(f"The repaired model is in {output}.{how}")
            raise typer.Exit(0 if frame.attrs["passed"] else BELOW_THE_BAR)


def _export_cure(asked: repairing.Request, file: Path, layout: Layout, json: bool) -> None:
    from app.workflows import repairing
    from training.studies.tuning.layouts import how_to_use

    if layout == "text":
        raise InputError(
            "These examples are chats. Export them --as messages, trl, axolotl or llama-factory."
        )
    asked.check_settings()
    recipe = asked.cure(result(asked.diagnosis())).recipe
    with watched("Writing the examples"):
        text, notes = repairing.exported_cure(recipe, layout, asked.scope.device)
    _write(text, file, [*notes, *how_to_use(layout, file.name)], json)


def _direction(request: diagnosing.Request, save: str | None, json: bool) -> None:
    from app.workflows import saved
    from interp.diagnosis import repair_table
    from interp.specs.directions import Direction

    frame = result(request.direction())
    if save or repair_table.wins_back(frame):
        path = saved.keep_direction(direction := Direction(**frame.attrs["direction"]), save or "repair")
        say(f"Saved the direction at layer {direction.layer}: {path}")
    print_table(frame, json)


def _trained(
    recipe: AnyRecipe, placement: Placement, detach: bool, json: bool, output: Path | None = None
) -> Run | None:
    """The finished run, unless it was detached."""
    from training.workers import control

    run = control.start(recipe, placement)
    if detach:
        say(f"`recallscope compare {run.id} --analysis repair` will show its table.")
        show([{"id": run.id, "path": str(run.path)}], json)
        return None
    if output:
        save = f"recallscope jobs save {run.id} {shlex.quote(str(output))}"
        say(f"If you stop waiting, the training goes on, and `{save}` then writes the model.")
    runs.require_done(runs.follow(run))
    return run


def _require_new(file: Path) -> None:
    if file.exists():
        raise InputError(f"{file} exists already. Name another file.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to write {file.name} in.")


def _write(text: str, file: Path, notes: list[str], json: bool) -> None:
    _require_new(file)
    note(notes)
    file.write_text(text, encoding="utf-8", newline="")
    show([{"path": str(file), "examples": text.count("\n")}], json)


def print_table(frame: pd.DataFrame, as_json: bool) -> None:
    for sentence in frame.attrs["summary"]:
        say(sentence)
    print_rows(frame, as_json)
