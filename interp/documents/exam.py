"""An exam: the facts found in documents, each with its sentence and several questions."""

from __future__ import annotations

import csv
import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import overload

import pandas as pd

from interp.base.arguments import argument
from interp.base.errors import InputError, counted, listing
from interp.base.files import write_text
from interp.data.documents import Document, Documents
from interp.data.facts import Facts
from interp.data.readers import exam_files
from interp.data.readers.exam_files import USES, ExamFact, Question, Use, find_answer
from interp.data.readers.fact_files import open_table
from interp.data.readers.tables import read_bytes

__all__ = ["USES", "Exam", "ExamFact", "Question", "Use", "on_one_line", "parse_exam", "read_exam"]
_FRAME = ["fact", "subject", "relation", "answer", "question", "use", "known", "sentence", "source"]


class Exam(Sequence[ExamFact]):
    """Facts with their questions. `writer` names the model that wrote them.

    `edition` is the `digest` that the exam had when it was written, so a corrected exam has another.
    """

    def __init__(
        self,
        facts: Iterable[ExamFact],
        writer: str = "",
        notes: Iterable[str] = (),
        edition: str | None = None,
    ) -> None:
        self._facts = tuple(argument("Exam", "facts", facts, Iterable[ExamFact]))
        self.writer, self.notes = writer, list(notes)
        self.edition = self.digest if edition is None else edition

    @overload
    def __getitem__(self, index: int) -> ExamFact: ...
    @overload
    def __getitem__(self, index: slice) -> Exam: ...
    def __getitem__(self, index: int | slice) -> ExamFact | Exam:
        return Exam(self._facts[index], self.writer) if isinstance(index, slice) else self._facts[index]

    def __iter__(self) -> Iterator[ExamFact]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def __repr__(self) -> str:
        questions = counted(sum(len(fact.questions) for fact in self), "question")
        return f"<Exam of {counted(len(self), 'fact')} and {questions}>"

    @cached_property
    def digest(self) -> str:
        """A hash of the facts, in any order. Its first letter makes a spreadsheet keep it as text."""
        rows = sorted(exam_files.to_rows(self, "", ""))
        return "x" + hashlib.sha256(repr(rows).encode()).hexdigest()[:15]

    def facts(self) -> Facts:
        """In the same order. Their own prompts are `test`, `validation`, `train`, `train-2` and so on.

        Those are bare questions, for a chat template (`chat:test`). The prompt `question` is `Q: ... A:`.
        """
        return Facts((fact.to_fact() for fact in self), self.notes)

    def to_frame(self) -> pd.DataFrame:
        """A row for each question."""
        rows = [
            (
                one.id,
                one.subject,
                one.relation,
                one.answer,
                asked.text,
                asked.use,
                one.known,
                one.sentence,
                one.source,
            )
            for one in self
            for asked in one.questions
        ]
        frame = pd.DataFrame(rows, columns=_FRAME)
        frame.attrs = {"notes": list(self.notes)}
        return frame

    def to_csv(self) -> str:
        """The text of its file. The byte order mark tells Excel that it is UTF-8."""
        text = io.StringIO()
        csv.writer(text).writerows([exam_files.COLUMNS, *exam_files.to_rows(self, self.writer, self.edition)])
        return "\ufeff" + text.getvalue()

    def save(self, path: str | Path) -> None:
        """As a CSV file, which `read_exam` and `read_facts` both read."""
        try:
            write_text(Path(path).expanduser(), self.to_csv())
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Give the path of a CSV file."
            ) from error

    def placed_in(self, documents: Documents) -> Exam:
        """Find each fact's sentence again, in documents that may have been renamed or edited.

        A fact whose sentence is in none of them stays, without a `start` or a `span`.
        """
        facts = [_placed(fact, documents) for fact in self]
        lost = [fact.id for fact in facts if fact.start is None]
        note = (
            "The sentence is not in the documents, or only in one that neither is its source nor names its "
            f"subject, so it cannot be recited: fact {listing(lost, most=8)}."
        )
        return Exam(facts, self.writer, dict.fromkeys([*self.notes, *[note] * bool(lost)]), self.edition)


def read_exam(path: str | Path, *, encoding: str = "utf-8", sheet: str | None = None) -> Exam:
    """An exam's file, as it was written or after corrections: CSV, or xlsx if a spreadsheet saved it so."""
    return parse_exam(read_bytes(path), Path(path).name, encoding=encoding, sheet=sheet)


def parse_exam(data: bytes, name: str, *, encoding: str = "utf-8", sheet: str | None = None) -> Exam:
    table, _ = open_table(data, name, encoding, exam_files.COLUMNS, sheet)
    facts, writer = exam_files.from_table(table), exam_files.first_filled(table, "model_written_by")
    notes = [*table.all_notes(), *exam_files.written_by(writer)]
    return Exam(facts, writer, notes, exam_files.first_filled(table, "edition").lower())


def on_one_line(text: str) -> str:
    """Of the same length, so that places in it stay where they are."""
    return text.translate({ord(space): " " for space in "\n\r\t"})


def _placed(fact: ExamFact, documents: Documents) -> ExamFact:
    own = documents.named(fact.source)
    if (
        own
        and fact.start is not None
        and fact.sentence
        and on_one_line(own.text).startswith(fact.sentence, fact.start)
    ):
        return fact
    # "It opened in 1962." may stand in several documents, so one that names the subject comes first.
    wanted = on_one_line(fact.sentence)
    holders = [one for one in documents if wanted and wanted in on_one_line(one.text)]
    if not holders:
        return replace(fact, start=None, span=None)

    def fit(one: Document) -> tuple[bool, bool]:
        return fact.subject.casefold() in f"{one.title} {one.prompt} {one.text}".casefold(), one is own

    document = max(holders, key=fit)
    if own is not document and not fit(document)[0]:
        return replace(fact, start=None, span=None)
    start = on_one_line(document.text).find(wanted)
    hint = start + fact.span[0] - fact.start if fact.span and fact.start is not None else None
    return replace(
        fact, source=document.name, start=start, span=find_answer(wanted, fact.answers, start, hint)
    )
