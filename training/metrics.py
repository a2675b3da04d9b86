"""A job's curves: the loss, and the accuracy of each form at each checkpoint."""

import pandas as pd

from interp.storage import write_text
from training.graph import Job
from training.runs import Run

COLUMNS = {"step": int, "metric": str, "form": str, "value": float}


def read_metrics(run: Run, job: Job) -> pd.DataFrame:
    """`step` counts the updates of the stages before, too."""
    try:
        return pd.read_csv(run.file(job, "metrics.csv"), dtype=COLUMNS, keep_default_na=False)
    except FileNotFoundError:
        return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)


def write_metrics(run: Run, job: Job, rows: list[tuple[int, str, str, float]]) -> None:
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    write_text(run.file(job, "metrics.csv"), table.to_csv(index=False, float_format="%.5g"))


def curves(run: Run) -> pd.DataFrame:
    """The metrics of every arm and seed, each through all its stages."""
    arms = {tuple(chain): arm for arm, chain in run.recipe.arms.items()}
    frames = [
        read_metrics(run, part).assign(run=run.id, arm=arms[job.stages], seed=job.seed, stage=part.stages[-1])
        for job in run.arms
        for part in job.lineage
    ]
    return pd.concat(frames, ignore_index=True)
