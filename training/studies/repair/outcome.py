"""All that a page shows of a repair, from a run or from a file. Nothing here imports torch."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from interp.base.files import read_record, write_text
from interp.store.probe_results import as_record, from_record
from training.recipes.jobs import BASE, Job
from training.recipes.repair import REPAIRED
from training.runs.folder import Run
from training.runs.metrics import read_metrics
from training.studies.repair import table
from training.studies.repair.material import FORMAT, Material
from training.studies.repair.verdict import BEFORE, QUESTIONS

_FRAMES = "table", "curves", "answers"


@dataclass(frozen=True)
class Outcome:
    """`curves` are each arm's validation scores; step 0 is the model as it came, and one step is `kept`.

    `answers` has a row for each fact's test question, once the repair has finished. `documents` have their
    `facts` as an id with a start and an end.
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    answers: pd.DataFrame
    documents: list[dict[str, Any]]

    @classmethod
    def of(cls, run: Run) -> Outcome:
        before, material = table.validated(run.model(BASE)), Material.read(run.model(BASE))
        start = pd.DataFrame({"step": 0, "metric": list(before), "value": list(before.values())})
        curves = [_curves(run, job, start) for job in run.arms if before]
        documents = [
            {"name": one.name, "question": one.question, "text": one.text}
            | {
                "facts": [
                    [fact.id, *fact.span] for fact in material.exam if fact.source == one.name and fact.span
                ]
            }
            for one in material.documents
        ]
        return cls(table.table(run), pd.concat(curves, ignore_index=True), _answers(run, material), documents)

    def save(self, file: Path) -> None:
        frames = {name: as_record(getattr(self, name)) for name in _FRAMES}
        write_text(file, json.dumps({"format": FORMAT, **frames, "documents": self.documents}))

    @classmethod
    def read(cls, file: Path) -> Outcome:
        record = read_record(file, FORMAT)
        whole, curves, answers = (from_record(record[name]) for name in _FRAMES)
        return cls(whole, curves, answers, record["documents"])


def _curves(run: Run, job: Job, start: pd.DataFrame) -> pd.DataFrame:
    later = read_metrics(run, job)
    own = pd.concat([start, later.loc[later["metric"].isin(start["metric"]), list(start)]])
    return own.assign(arm=job.name, kept=own["step"] == table.kept_step(run, job))


def _answers(run: Run, material: Material) -> pd.DataFrame:
    if REPAIRED not in (replies := table.replies(run)):
        return pd.DataFrame()
    old, new = (one[one["measure"] == QUESTIONS] for one in (replies[BEFORE], replies[REPAIRED]))
    facts = {fact.id: fact for fact in material.exam}
    return pd.DataFrame(
        {"fact": was["item"], "subject": facts[was["item"]].subject, "answer": facts[was["item"]].answer}
        | {"question": was["prompt"], "reply_before": was["reply"], "hit_before": was["value"]}
        | {"reply_after": now["reply"], "hit_after": now["value"]}
        for was, now in zip(old.to_dict("records"), new.to_dict("records"), strict=True)
    )
