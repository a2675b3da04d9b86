"""What the Repair page and the repair command share."""

import io
import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from app.compute.views import Scope, View
from app.workflows.document_sources import EXAMPLE, Sources, keep_exam
from interp.base.errors import InputError
from interp.base.files import write_text
from interp.base.workspace import Workspace
from interp.data import chat
from interp.data.forms import usual_form
from interp.documents.exam import parse_exam
from training.recipes import repair
from training.recipes.repair import RepairRecipe
from training.recipes.tuning import Start, TuneRecipe
from training.runs.folder import Run
from training.studies.repair import cure
from training.studies.repair.cure import Cure
from training.studies.repair.material import read_sources
from training.studies.repair.outcome import Outcome
from training.studies.tuning import examples
from training.studies.tuning.layouts import ChatLayout, how_to_use
from training.workers.repairing import model_files
from training.workers.status import Status, statuses

_MOST_THREADS = 8


@dataclass(frozen=True)
class Request:
    """For a repair from documents."""

    scope: Scope
    sources: Sources
    refusals: bool = False
    control: bool = True
    seed: int = 0
    settings: Sequence[str] = ()

    def diagnosis(self) -> View:
        return self.sources.view(self.scope, self.seed)

    def cure(self, diagnosis: pd.DataFrame) -> Cure:
        """The run gets the very exam that the diagnosis had."""
        return self._cure(diagnosis, str(keep_exam(parse_exam(diagnosis.attrs["exam"].encode(), "exam.csv"))))

    def check_settings(self) -> None:
        """So that a mistyped setting is reported before the minutes of a diagnosis."""
        blank = pd.DataFrame()
        blank.attrs = {"checks": [], "base": "", "documents": [{"text": "any"}]}
        self._cure(blank, "exam.csv")

    def _cure(self, diagnosis: pd.DataFrame, exam: str) -> Cure:
        scope, given = self.scope, self.sources
        start = Start(base=scope.model, origin=scope.base, allow_pickle=scope.allow_pickle)
        reading: dict[str, Any] = {"encoding": given.encoding, "split": given.split or "auto"}
        sources = repair.Sources(paths=list(given.documents), exam=exam, **reading)
        options: dict[str, Any] = {"refusals": self.refusals, "control": self.control, "seed": self.seed}
        options |= {"dtype": scope.dtype, "quantize": scope.quantize}
        return cure.prescribe(diagnosis, start, sources, settings=self.settings, **options)


def of_table(scope: Scope, taught: str | None, most: int | None) -> Sources:
    """Without documents, each of the scope's facts stands for one, in the form that it was taught in."""
    from interp.documents.from_table import exam_of_table

    if not (scope.facts.file or scope.checkpoint().world):
        raise InputError("Name what the model was trained on: --documents PATH, or a table as --facts FILE.")
    own = {form.name: form.spelled_out for form in scope.forms}
    form = taught or usual_form(scope.facts.read())
    form = own.get(form, form)
    documents, facts = read_sources(repair.Sources(facts=scope.facts.but(most=most), taught=form), scope.chat)
    assert facts is not None
    records = [
        {"messages": [*chat.to_messages(one.prompt), {"role": "assistant", "content": one.text}]}
        if one.prompt
        else {"text": one.text}
        for one in documents
    ]
    with Workspace.current().writing("exams", "keep an exam") as folder:
        write_text(file := folder / f"{documents.digest}.jsonl", "\n".join(map(json.dumps, records)))
    sources = Sources((str(file),))
    return replace(sources, exam=str(keep_exam(exam_of_table(facts, sources.read()))))


def findings(diagnosis: pd.DataFrame) -> list[str]:
    """The diagnosis's summary, less its advice to run a repair."""
    return [one for one in diagnosis.attrs["summary"] if not one.startswith("Next step")]


def example() -> Outcome:
    """The tutorial's repair, as it was saved."""
    return Outcome.read(EXAMPLE / "repair.json")


def all_cores(processes: int = 1) -> int:
    """For each process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // processes, _MOST_THREADS))


def arms(recipe: RepairRecipe) -> list[dict[str, Any]]:
    stages = {name: recipe.stage(name) for name in recipe.arms}
    return [
        {"arm": name, "steps": one.updates, "batch_size": one.rows, "learning_rate": one.rate}
        | one.mix.model_dump()
        for name, one in stages.items()
    ]


def exported(recipe: TuneRecipe, layout: Any, suffix: str) -> str:
    """`layout` is text, or a `ChatLayout`."""
    return examples.export(recipe, "jsonl" if layout == "text" and suffix.lower() != ".txt" else layout)


def export_notes(layout: str, file: str) -> list[str]:
    notes = ["The file has only the facts. Train on it together with the rest of your training set."]
    if layout == "text" and file.lower().endswith(".txt"):
        notes.append("A line break within an example is a space here. JSON Lines keeps it.")
    return notes + how_to_use(layout, file)


def exported_cure(recipe: RepairRecipe, layout: ChatLayout, device: str | None) -> tuple[str, Sequence[str]]:
    """The text of the file, and notes on it."""
    from training.studies.repair import export
    from training.studies.repair.fine_tune import FineTune

    tuned = FineTune.load(recipe.model, recipe.documents, recipe.dtype, device, recipe.seed, recipe.quantize)
    return export.export(recipe, tuned, layout), export.NOTES


def runs() -> list[Status]:
    """The repairs from documents, newest first."""
    return [one for one in statuses() if one.jobs and isinstance(one.run.recipe, RepairRecipe)]


def zipped(run: Run) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for top in model_files(run):
            for file in (top, *top.rglob("*")):
                packed.write(file, f"repaired/{file.relative_to(top.parent)}")
    return archive.getvalue()
