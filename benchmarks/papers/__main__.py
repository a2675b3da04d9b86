"""`python -m benchmarks.papers [EXPERIMENT ...]` trains each, and builds the page of claims.

Results are kept as they come. Run it again, and it carries on with the workspace's run of that name.
"""

import subprocess
import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks.papers.experiments import RESULTS, Experiment, experiments
from benchmarks.papers.measures import measures
from benchmarks.papers.page import PAGE, page
from benchmarks.papers.plain_mixed import Trial
from interp.base.errors import require_choice
from interp.base.files import write_text
from training.runs.folder import Run, all_runs
from training.runs.placement import Placement
from training.workers import control
from training.workers.repairing import wait_for
from training.workers.status import status

_POLL_SECONDS = 5


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    filler: Annotated[Path | None, typer.Option(help="A text file in place of WikiText.")] = None,
    into: Annotated[Path, typer.Option(help="The folder of results.")] = RESULTS,
) -> None:
    for name in names or ():
        require_choice("experiment", name, experiments())
    for name in names or ():
        follow(experiments()[name], filler, into)
    write_text(into.with_name(PAGE.name), page(into))


def follow(experiment: Experiment, filler: Path | None, folder: Path) -> None:
    if experiment.plain is not None:
        commit = _commit()
        found = pd.DataFrame(Trial(**experiment.plain).run(), columns=["measure", "seed", "value"])
        experiment.keep(found.assign(arm="plain", commit=commit), folder)
        return
    run, kept, active = _begun(experiment, filler), 0, True
    while active:
        active = status(run).is_active
        if (done := sum(map(run.is_done, run.jobs))) > kept and any(map(run.is_done, run.arms)):
            found = measures(run, experiment.analyses).assign(commit=run.note("code")["commit"])
            experiment.keep(found, folder)
            kept = done
        time.sleep(_POLL_SECONDS * active)
    wait_for(run)  # which raises if it failed


def _begun(experiment: Experiment, filler: Path | None) -> Run:
    for run in all_runs():
        if run.note("code").get("experiment") == experiment.name:
            control.resume(run)
            return run
    commit = _commit()
    run = control.start(experiment.read_recipe(filler), Placement.of())
    run.write_note("code", {"experiment": experiment.name, "commit": commit})
    return run


def _commit() -> str:
    asked = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.check_output(asked, cwd=Path(__file__).parent, text=True).strip()


if __name__ == "__main__":
    typer.run(main)
