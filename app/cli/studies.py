"""The command that compares a study's arms."""

from typing import Annotated, Literal

from typer import Option

from app.cli.options import Json, Relation, WorkspaceOption
from app.cli.output import say, show, watched
from app.cli.runs import RunId
from interp.errors import InputError


def compare(
    run: RunId,
    metric: Annotated[
        Literal["accuracy", "pool_top1", "margin", "nll", "text_loss"] | None,
        Option(help="By default accuracy."),
    ] = None,
    analysis: Annotated[
        Literal["patch", "restore", "similarity"] | None,
        Option(help="Instead, run this on the list form in every seed's model."),
    ] = None,
    arm: Annotated[
        str | None, Option(help="For --analysis; by default the first, or all for similarity.")
    ] = None,
    relation: Relation = None,
    each: Annotated[bool, Option("--each", help="A row for each seed.")] = False,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Each arm's mean over seeds on the evaluation facts, and its paired difference from the first arm."""
    from app import results, studies
    from training import comparison, runs

    if (metric and analysis) or (arm and not analysis):
        raise InputError("Give either --metric, or --analysis with at will --arm.")
    found = runs.find_run(run)
    if analysis:
        with watched(found.id):
            frame = studies.over_seeds(
                found, analysis, lambda views: list(map(results.result, views)), arm, relation
            )
        frame = frame if each else studies.summary(frame, analysis)
    else:
        frame = (comparison.by_seed if each else comparison.compare)(found, metric or "accuracy", relation)
        if not each and metric in (None, "accuracy"):
            frame = studies.with_published(frame, found, relation)
    if not found.is_finished:
        say(f"Note: {found.id} is not finished, so these are its seeds so far.")
    show(frame.to_dict("records"), json)
