"""A repair's before-and-after table. Nothing here imports torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from interp.base.errors import InputError
from interp.base.files import read_record
from interp.data.scoring import accuracy
from interp.store.checkpoints import Checkpoint
from interp.store.probe_results import read_result
from training.recipes.jobs import BASE, Job
from training.recipes.repair import CONTROL, REPAIRED
from training.runs.folder import Run
from training.runs.metrics import read_metrics
from training.studies.repair.limits import is_within_limits
from training.studies.repair.material import FORMAT
from training.studies.repair.verdict import (
    BEFORE,
    KNOWLEDGE,
    QUESTIONS,
    QUOTING,
    RECITATION,
    TAUGHT,
    UNTAUGHT,
    Trained,
    verdict,
)

REPLIES, VALIDATED = "replies.json", "validation.json"

_GROUPS = {
    QUESTIONS: "facts",
    RECITATION: "harm",
    KNOWLEDGE: "harm",
    QUOTING: "harm",
    UNTAUGHT: "refusals",
    TAUGHT: "refusals",
}


def replies(run: Run, seed: int | None = None) -> dict[str, pd.DataFrame]:
    """Of the model as it came, and of each arm that has finished; by default for the first seed.

    A recipe's last arm counts as `repaired` if no other has that name.
    """
    if not run.is_done(BASE):
        raise InputError(f"{run.id} has not yet tested the model as it was.")
    jobs = {BEFORE: BASE} | _finished(run, seed)
    return {name: read_result(run.model(job) / REPLIES) for name, job in jobs.items()}


def _finished(run: Run, seed: int | None) -> dict[str, Job]:
    names = {tuple(chain): name for name, chain in run.study.arms.items()}
    if REPAIRED not in run.study.arms:
        names[list(names)[-1]] = REPAIRED
    seed = run.recipe.seed if seed is None else seed
    return {names[job.stages]: job for job in run.arms if job.seed == seed and run.is_done(job)}


def kept_step(run: Run, job: Job) -> int | None:
    """None until the job has finished."""
    return card.step if run.is_done(job) and (card := Checkpoint(job.name, run.model(job)).card) else None


def _trained(run: Run, job: Job) -> Trained:
    step, stage = kept_step(run, job) or job.updates, run.study.stage(job.stages[-1])
    before, metrics = validated(run.model(BASE)), read_metrics(run, job)
    own = metrics[(metrics["step"] == step) & metrics["metric"].isin(before)]
    scores = dict(zip(own["metric"], own["value"], strict=True))
    return Trained(
        step, job.updates, not scores or is_within_limits(scores, before), bool(stage.mix.refusals)
    )


def validated(base: Path) -> dict[str, float]:
    """The validation scores of the model as it came."""
    return read_record(base / VALIDATED, FORMAT)


def table(run: Run, seed: int | None = None) -> pd.DataFrame:
    results, job = replies(run, seed), _finished(run, seed).get(REPAIRED)
    frame = before_and_after(results, _trained(run, job) if job else None)
    frame.attrs |= {
        "run": run.id,
        "model": run.study.starts_from,
        "arms": [BEFORE, *run.study.arms, REPAIRED],
    }
    return frame


def before_and_after(results: Mapping[str, pd.DataFrame], trained: Trained | None = None) -> pd.DataFrame:
    """`low` and `high` are the 95% interval of `repaired`. `attrs` has the `summary` and `passed`."""
    arms = list(dict.fromkeys([BEFORE, CONTROL, *(name for name in results if name != REPAIRED), REPAIRED]))
    rows = []
    for measure, group in _GROUPS.items():
        values = {name: _values(one, measure) for name, one in results.items()}
        if count := len(values[BEFORE]):
            row: dict[str, Any] = {"group": group, "measure": measure}
            row |= {name: sum(own) / len(own) if (own := values.get(name)) else None for name in arms}
            interval = accuracy(values[REPAIRED]) if values.get(REPAIRED) else {}
            rows.append(row | {"low": interval.get("low"), "high": interval.get("high"), "n": count})
    frame = pd.DataFrame(rows, columns=["group", "measure", *arms, "low", "high", "n"])
    frame.attrs = {key: value for key, value in results[BEFORE].attrs.items() if key != "known"}
    frame.attrs |= {"summary": [], "passed": None}
    if REPAIRED in results:
        answered = {name: _values(one, QUESTIONS) for name, one in results.items()}
        frame.attrs["passed"], frame.attrs["summary"] = verdict(
            {str(row["measure"]): row for row in rows}, answered, frame.attrs.get("teacher", ""), trained
        )
    return frame


def _values(frame: pd.DataFrame, measure: str) -> list[bool]:
    return list(map(bool, frame.loc[frame["measure"] == measure, "value"]))
