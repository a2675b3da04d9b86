"""A model's replies for a repair's table. It is asked as the diagnosis asks it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from interp.data import prompt_formats
from interp.data.facts import Fact
from interp.diagnosis import cases, general_ability
from interp.diagnosis.attempts import Attempt, hits
from interp.diagnosis.checks.invents import about_untaught, declines
from interp.diagnosis.findings import LEAST
from interp.engine.models import Model
from interp.measure.provenance import stamp
from interp.store.probe_results import read_result, save_result
from training.studies.repair import table, verdict
from training.studies.repair.material import Material

_MOST_UNTAUGHT = 40


def score_before(model: Model, teacher: Model, material: Material, folder: Path) -> None:
    """General knowledge is asked on what the `teacher` answers."""
    known = [one for one in general_ability.general_knowledge(teacher, in_chat=material.chats) if one.hit]
    frame = _replies(model, material, known if len(known) >= LEAST else [])
    frame.attrs["teacher"] = teacher.name
    if teacher is model:
        frame.attrs["notes"].append(
            "There is no base model that can be asked in the same way, so the model's own replies were "
            "replayed. What the fine-tune had forgotten does not come back."
        )
    frame.attrs["known"] = [[one.fact.subject, one.prompt, *one.fact.answers] for one in known]
    save_result(frame, folder / table.REPLIES)


def score_after(model: Model, material: Material, base: Path, folder: Path) -> None:
    known = [
        Attempt(
            Fact(question, verdict.KNOWLEDGE, answer, tuple(aliases)), verdict.KNOWLEDGE, prompt, free=True
        )
        for question, prompt, answer, *aliases in read_result(base / table.REPLIES).attrs["known"]
    ]
    save_result(_replies(model, material, known if len(known) >= LEAST else []), folder / table.REPLIES)


def _replies(model: Model, material: Material, known: Sequence[Attempt]) -> pd.DataFrame:
    case = cases.of_documents(model, None, material.documents, material.exam)
    # The validation wordings chose the step, so only the test wordings say how good it is.
    tested = [
        replace(one, questions={k: v for k, v in one.questions.items() if k == "test"}) for one in case.taught
    ]
    case = replace(case, taught=tested)
    rows = [*_rows(verdict.QUESTIONS, case.questions), *_rows(verdict.RECITATION, case.recitals)]
    if known:
        kept = general_ability.general_knowledge(model, in_chat=material.chats, only=known)
        rows += _rows(verdict.KNOWLEDGE, kept)
    if material.chats:
        everyday, untaught = general_ability.everyday_replies(model), about_untaught(case, _MOST_UNTAUGHT)
        rows += _rows(verdict.QUOTING, everyday, general_ability.quoting(everyday, case.texts))
        for measure, asked in ((verdict.UNTAUGHT, untaught), (verdict.TAUGHT, case.questions)):
            rows += _rows(measure, asked, [declines(one.reply) for one in asked])
    frame = pd.DataFrame(rows, columns=["measure", "item", "prompt", "reply", "value"])
    stamp(frame, model, notes=material.exam.notes)
    return frame


def _rows(measure: str, asked: Sequence[Attempt], values: Sequence[bool] = ()) -> Iterator[tuple[Any, ...]]:
    for one, value in zip(asked, values or hits(asked), strict=True):
        item = one.fact.columns.get("fact", one.fact.subject)
        yield measure, item, prompt_formats.shown(one.prompt), one.reply, value
