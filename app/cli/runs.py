"""The commands that start training and look after it. None of them imports torch."""

from __future__ import annotations

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import TextColumn
from typer import Option

from app.cli import placing
from app.cli.options import Json, WorkspaceOption
from app.cli.output import complain, errors, progress_bar, say, show
from interp.base.errors import InputError, size

if TYPE_CHECKING:
    from training.runs.folder import Run
    from training.workers.status import JobStatus, Status

jobs = typer.Typer()

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or a unique part of it.")]
_POLL_SECONDS = 0.3


def train(
    recipe: Annotated[
        str, typer.Argument(help="A built-in recipe, such as smoke, demo or forms, or a TOML file.")
    ],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a field of the recipe, such as seed=1 or training.rate=1e-4. Repeatable.",
        ),
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Do not wait for the run to finish.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the jobs and their cost, and start nothing.")
    ] = False,
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:N or mps. Default: a GPU if there is one.")
    ] = None,
    threads: placing.Threads = None,
    processes: placing.Processes = None,
    executor: placing.Executor = "local",
    partition: placing.Partition = None,
    account: placing.Account = None,
    nodes: placing.Nodes = None,
    gpus: placing.Gpus = None,
    minutes: placing.Minutes = None,
    memory_gb: placing.Memory = None,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Start a run. It continues in the background, even if you close this terminal."""
    from app.text import quantities
    from interp.base import hardware
    from training.recipes.parsing import read_recipe
    from training.runs.placement import Placement
    from training.workers import control
    from training.workers.estimate import plan

    checked = read_recipe(recipe, settings or ())
    cluster = {
        "partition": partition,
        "account": account,
        "nodes": nodes,
        "gpus": gpus,
        "minutes": minutes,
        "memory_gb": memory_gb,
    }
    placement = Placement.of(
        executor=executor, device=device, threads=threads, processes=processes, **cluster
    )
    needs = plan(checked)
    if dry_run:
        rows = [asdict(step) | {"disk": size(step.disk_bytes)} for step in needs.steps]
        show(rows, json, hidden=["disk_bytes", "state_bytes"])
        say(quantities.cost(needs))
        return
    run = control.start(checked, placement)
    if executor == "local" and (note := hardware.present(device).note):
        say(f"Note: {note}")
    if (free := shutil.disk_usage(run.path).free) < needs.disk_bytes:
        needed, left = size(needs.disk_bytes), size(free)
        say(f"Note: the run needs about {needed}, and {left} are free.")
    ended = None if detach else follow(run)
    show([{"id": run.id, "path": str(run.path)}], json)
    if ended:
        require_done(ended)


def require_done(ended: Status) -> None:
    if ended.state != "done":
        again = f" `recallscope jobs resume {ended.run.id}` continues from step {ended.step}."
        complain(
            f"The run failed. {ended.cause}"
            if ended.state == "failed"
            else f"The run was {ended.state}.{again}"
        )


def follow(run: Run) -> Status:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    from app.text.quantities import duration
    from training.workers.status import status

    said, warned = None, ""
    try:
        with progress_bar(TextColumn("{task.fields[left]}")) as bar:
            task = bar.add_task(run.id, total=None, left="")
            while (now := status(run)).is_active:
                doing = ", ".join(_doing(run, one) for one in now.jobs if one.state == "running") or now.state
                left = f"{duration(now.seconds_left)} left" if now.seconds_left else ""
                bar.update(
                    task, description=f"{run.id}: {doing}", completed=now.step, total=now.steps, left=left
                )
                phase = doing if run.recipe.is_repair else now.state
                if not errors.is_terminal and said != (said := (phase, 10 * now.step // now.steps)):
                    say(f"{run.id}: {phase}, step {now.step} of {now.steps}" + f", {left}" * bool(left))
                if warned != (warned := now.cause) and warned:
                    say(warned)
                time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        say(f"The run continues. `recallscope jobs cancel {run.id}` stops it.")
        raise typer.Exit(130) from None
    if now.state == "done":
        models = ", ".join(f"{run.id}/{job.name}" for job in run.arms)
        say(f"Done. Its models: {models}" if models else "Done. `recallscope probe` now shows its result.")
    return now


def _doing(run: Run, own: JobStatus) -> str:
    """A repair tests models for minutes, in which no step is counted."""
    if not run.recipe.is_repair or own.step < own.job.updates:
        return own.job.name
    return f"testing {own.job.name}" if own.job.stages else "testing the model as it is"


def _show(found: list[Status], as_json: bool) -> None:
    from app.text.quantities import place

    rows = [
        {"id": one.run.id, "state": one.state, "step": one.step, "steps": one.steps, "pid": one.pid}
        | {"seconds_left": None if one.seconds_left is None else round(one.seconds_left)}
        | {"created": one.created, "path": str(one.run.path), "cause": one.cause}
        | {"where": place(one.run.last_placement) if one.jobs else ""}
        for one in found
    ]
    show(rows, as_json, hidden=["created", "cause"])
    for one in [] if as_json else found:
        if one.cause:
            say(f"{one.run.id}: {one.cause}")


@jobs.callback(invoke_without_command=True)
def list_runs(context: typer.Context, json: Json = False, workspace: WorkspaceOption = None) -> None:
    """List the runs, or cancel, resume or delete one."""
    from training.workers.status import statuses

    context.obj = json  # --json may come before the subcommand too
    if context.invoked_subcommand is None:
        if (found := statuses()) or json:
            _show(found, json)
        else:
            say("There are no runs yet. Try `recallscope train smoke`.")


@jobs.command()
def cancel(context: typer.Context, id: RunId, json: Json = False, workspace: WorkspaceOption = None) -> None:
    """Save a run's state and stop it."""
    from training.runs import folder
    from training.workers import control, status

    if not control.cancel(run := folder.find_run(id)):
        say(f"{run.id} was not running.")
    _show([status.status(run)], json or context.obj)


@jobs.command()
def resume(context: typer.Context, id: RunId, json: Json = False, workspace: WorkspaceOption = None) -> None:
    """Continue a run from its last saved state, in the background."""
    from training.runs import folder
    from training.workers import control, status

    if not control.resume(run := folder.find_run(id)):
        say(f"{run.id} is already {'done' if run.is_finished else 'running'}.")
    _show([status.status(run)], json or context.obj)


@jobs.command()
def save(
    id: RunId,
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Write a finished repair's model into a folder, as `repair -o` does."""
    from training.recipes.repair import RepairRecipe
    from training.runs.folder import find_run
    from training.workers.repairing import deliver, require_free
    from training.workers.status import status

    if not isinstance((run := find_run(id)).recipe, RepairRecipe):
        raise InputError(f"{run.id} is no run on documents. Its models are in {run.path / 'models'}.")
    if (state := status(run).state) != "done":
        raise InputError(f"{run.id} has not finished: it is {state}.")
    require_free(folder)
    deliver(run, folder)
    say(f"The repaired model is in {folder}.")


@jobs.command()
def logs(
    context: typer.Context,
    id: RunId,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing until the run stops.")] = False,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Print a run's log."""
    from training.runs import folder
    from training.workers import status

    run, printed = folder.find_run(id), 0
    as_json = json or context.obj
    while True:
        more, text = follow and status.status(run).is_active, run.read_log()
        if not as_json:
            print(text[printed:], end="", flush=True)
        if not more:
            break
        printed = len(text)
        time.sleep(_POLL_SECONDS)
    if as_json:
        show([{"line": line} for line in text.splitlines()], as_json)


@jobs.command()
def delete(
    id: RunId,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Stop a run, and delete it with its checkpoints."""
    from training.runs import folder
    from training.workers import control

    run = folder.find_run(id)
    if not yes:
        typer.confirm(f"Delete {run.id} and all its checkpoints?", abort=True, err=True)
    control.delete(run)
    say(f"Deleted {run.id}.")


@jobs.command()
def slots(
    context: typer.Context,
    count: Annotated[
        int | None, typer.Argument(help="The number of runs. Leave it out to see the current number.")
    ] = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:N or mps. Default: a GPU if there is one.")
    ] = None,
    json: Json = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Set how many runs may use a device of this machine at once."""
    from training.runs.placement import Placement
    from training.workers import slots

    name = Placement.of(device=device).local_device()
    if count is not None:
        slots.set_slots(name, count)
    show([{"device": name, "slots": slots.slots(name)}], json or context.obj)
