"""The usual writer: a small language model follows worked examples.

Told to write several questions, a model of this size writes one again and again. So each question is written
alone, from another start. The engine computes the examples once for all that share them.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import regex

from interp.base.workspace import shipped
from interp.documents.drafts import Draft
from interp.documents.frames import by_frame, pool_of
from interp.documents.merits import of_a_rewording
from interp.documents.passages import Passage, plain
from interp.documents.writers.journal import Journal
from interp.documents.writers.networks import Reader
from interp.engine.loading import load
from interp.engine.models import Model
from interp.engine.rows import Row
from interp.measure.questions import decode

_BATCH, _MOST_TOKENS = 160, 32
_WANTED, _ENOUGH = 6, 3  # wordings for a frame that several facts share, and for a fact on its own


class FewShotWriter:
    rounds, ruled_round, is_small = 3, 1, True
    merit = staticmethod(of_a_rewording)

    def __init__(self, name: str, device: str, dtype: str) -> None:
        self.name = self.key = name
        self.read = Reader(device)
        self._device, self._dtype, self._journal = device, dtype, Journal(name)

    def answers(self, passages: Sequence[Passage]) -> list[list[str] | None]:
        """In long sentences, the rules find enough."""
        notes = [one for one in passages if one.in_note]
        lines = self._lines([f"{_examples('answers')}{plain(one.sentence)}\nDetails:" for one in notes])
        listed = {
            one: [text for part in line.split("|") if (text := part.strip(" .")) and text != "none"]
            for one, line in zip(notes, lines, strict=True)
        }
        return [listed.get(one) for one in passages]

    def questions(self, drafts: Sequence[Draft], round: int) -> list[list[str]]:
        asked = [(draft, start) for own in by_frame(drafts) for draft, start in _wanted(own, round)]
        lines = self._lines([f"{_prompt(draft)} {start}".rstrip() for draft, start in asked])
        written: dict[Draft, list[str]] = {draft: [] for draft in drafts}
        for (draft, start), line in zip(asked, lines, strict=True):
            written[draft].append(start + line)
        return list(written.values())

    def _lines(self, prompts: Sequence[str]) -> list[str]:
        return self._journal.run(self._complete, prompts, _BATCH, str)

    def _complete(self, prompts: Sequence[str]) -> list[str]:
        """The rest of each prompt's last line."""
        tokenizer = self._model.tokenizer.pretrained

        def is_over(tokens: tuple[int, ...]) -> bool:
            return not {"\n", "?"}.isdisjoint(tokenizer.decode(tokens[-1]))

        rows = [Row(tuple(tokenizer.encode(one)), decode=_MOST_TOKENS, settled=is_over) for one in prompts]
        return [tokenizer.decode(tokens).partition("\n")[0] for tokens in decode(self._model, rows)]

    @cached_property
    def _model(self) -> Model:
        return load(self.name, device=self._device, dtype=self._dtype)


@cache
def _examples(name: str) -> str:
    return (shipped("assets") / "exam" / f"{name}.txt").read_text(encoding="utf-8").strip() + "\n\n"


def _wanted(frame: Sequence[Draft], round: int) -> list[tuple[Draft, str]]:
    """One fact of a frame gets questions, which the others share. Where they cannot, each gets its own."""
    pool = pool_of(frame)
    if round == 2:
        lacking = [one for one in frame[2:] if len(pool) + len(one.wordings) < _ENOUGH]
        return [(one, start) for one in lacking if frame[0].wordings for start in _starts(one)[0]]
    has_enough = len(pool) >= _WANTED if len(frame) > 1 else len(frame[0].wordings) >= _ENOUGH
    draft = frame[round % len(frame)]
    first, more = _starts(draft)
    starts = [*more, *first * (len(frame) > 1 and len(pool) < _ENOUGH)] if round else first
    return [] if has_enough else [(draft, start) for start in starts]


def _prompt(draft: Draft) -> str:
    passage = draft.passage
    if draft.asked:
        return f"{_examples('rewordings')}Question: {draft.asked}\nAnswer: {draft.answer}\nIn other words:"
    if not passage.in_note:  # with a long sentence whole, it asks for whatever it likes
        statement = f"Statement: {'___'.join(draft.around)}\nBlank: {draft.answer}"
        return f"{_examples('prose')}Topic: {passage.topic.name}\n{statement}\nQuestion:"
    sentence = passage.said if passage.cell else plain(passage.sentence)
    return f"{_examples('notes')}{passage.subject.name}: {sentence}\nAnswer: {draft.answer}\nQuestion:"


def _starts(draft: Draft) -> tuple[list[str], list[str]]:
    """Those to try first, and more."""
    subject = str(draft.passage.subject)
    subject = subject[0].upper() + subject[1:]
    if draft.asked:
        return ["", "Do you know", "What"], ["Can you tell me", "Which"]
    exact = "In what year" if regex.fullmatch(r"\d{4}", draft.answer) else "What is the date"
    if not draft.passage.in_note:
        return _long_starts(draft, subject, exact)
    first = {
        "date": ["When", exact, subject, "Do you know when", "Can you tell me"],
        "number": ["How", "What is the", subject, "Do you know", "What's"],
    }.get(draft.kind, ["", "Which", subject, "Do you know", "What is the"])
    return first, ["Can you tell me", "What", f"For {draft.passage.subject},"]


def _long_starts(draft: Draft, subject: str, exact: str) -> tuple[list[str], list[str]]:
    """Fewer, since a long sentence costs more. Common words that got no question at first are given up."""
    if draft.kind == "date":
        return ["When"], [exact, subject]
    if draft.kind == "number":
        return ["How", "What"], [subject]
    if draft.kind == "name":
        may_be_a_person = regex.fullmatch(r"\p{Lu}\p{Ll}+( \p{Lu}\p{Ll}+){1,2}", draft.answer)
        return ["Which", "Who" if may_be_a_person else "What"], ["What is the name of", subject]
    return ["What"], ["Which", subject] * bool(draft.wordings)
