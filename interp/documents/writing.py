"""Writing an exam on documents."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from interp.base.errors import InputError, counted, listing, require_seed
from interp.base.progress import part, report
from interp.base.workspace import Workspace
from interp.data.documents import Document, Documents
from interp.documents import kept
from interp.documents.exam import Exam
from interp.documents.finding import find_facts
from interp.documents.phrases import is_english
from interp.documents.writers.choice import open_writer

if TYPE_CHECKING:
    from interp.documents.drafts import Writer
    from interp.engine.models import Model

_OTHER_LANGUAGE = (
    "The default writer serves only English, and these documents seem to be in another language. "
    "Name a chat model that knows it (--writer)."
)


def write_exam(
    documents: Iterable[Document],
    base: Model | None = None,
    *,
    writer: str | Writer | None = None,
    most: int = kept.MOST,
    seed: int = 0,
    corrected: Exam | None = None,
    device: str | None = None,
) -> Exam:
    """Find up to `most` facts in the documents, each with questions to train, validate and test on.

    Facts that `base` answers without the document are marked as known. `writer` is a Hugging Face name, a
    folder, or MODEL@URL for an OpenAI-compatible API; by default it is SmolLM2-1.7B, or Flan-T5 where memory
    is short. It runs on `device`, or else on the base's.

    The exam is kept in the workspace, so a second call returns at once, and a call that was stopped resumes.
    Corrections to a kept exam stay, also when it is written again. So do those in the exam `corrected`.
    """
    require_seed(seed)
    if most < 1:
        raise InputError(f"An exam of at most {most} facts would be empty. Ask for 1 or more.")
    documents = documents if isinstance(documents, Documents) else Documents(documents)
    fingerprint = base.fingerprint if base else None
    name = writer if writer is None or isinstance(writer, str) else writer.key
    file = kept.exam_file(documents, fingerprint, writer=name, most=most, seed=seed)
    if not file.is_file():
        Workspace.current().permit("write an exam")
        if writer is None or isinstance(writer, str):
            writer = open_writer(writer, device or (base.device if base else None))
        kept.keep(_written(documents, base, writer, most, seed), file, documents)
    exam = kept.kept_exam(documents, fingerprint, writer=name, most=most, seed=seed, corrected=corrected)
    assert exam is not None
    return exam


def _written(documents: Documents, base: Model | None, writer: Writer, most: int, seed: int) -> Exam:
    sample = documents.sample(most, seed)
    foreign = writer.is_small and not is_english(
        " ".join(f"{one.question} {one.text[:500]}" for one in sample)
    )
    with part(0, 0.88 if base else 1):
        facts, notes = find_facts(documents, writer, most, seed)
    notes += [_OTHER_LANGUAGE] * foreign
    if not facts:
        raise InputError(
            f"{writer.name} found no fact with three different fair questions in "
            f"{counted(len(documents), 'document')}. "
            + (
                _OTHER_LANGUAGE
                if foreign
                else "Try another writer (--writer), or give a table of facts (--facts)."
            )
        )
    if base:
        from interp.documents.known import mark_known

        with part(0.88, 1):
            facts = mark_known(facts, base)
    sources = {fact.source for fact in facts}
    if not notes and (without := [one.name for one in documents if one.name not in sources]):
        notes.append(f"No fact was found in {counted(len(without), 'document')}: {listing(without, most=5)}.")
    report(1, 1)
    return Exam(facts, writer.name, notes)
