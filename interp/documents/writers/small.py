"""The writer for a machine with little memory: Flan-T5 writes a question for a given answer.

Its beams and samples differ by a word or two. So each wording gets another start, or must do without the
sentence's own words.
"""

from collections.abc import Sequence
from itertools import islice

import regex
import xxhash

from interp.documents.drafts import Draft
from interp.documents.merits import faithfulness
from interp.documents.passages import Passage
from interp.documents.phrases import WORD, content_words
from interp.documents.writers.journal import Journal
from interp.documents.writers.networks import Completer, Reader, Request

_PROMPTS = (
    '{text}\nWrite a question about {subject} whose answer is "{answer}".',
    "Generate a question which can yield the answer mentioned in the input.\n"
    "Context: {text}\nAnswer: {answer}",
    '{text}\nWrite a question whose answer is "{answer}".',
)
_REWORDING = "Rewrite the question in other words: {question}"
_PRONOUNS = ("he", "she", "they", "his", "her", "their", "it", "this", "these", "other", "else")


class SmallWriter:
    rounds, ruled_round, is_small = 2, 0, True
    merit = staticmethod(faithfulness)

    def __init__(self, name: str, key: str, device: str, source: str | None = None) -> None:
        self.name, self.key = name, key
        self._completer, self._written = Completer(source or name, device), Journal(key)
        self.read = Reader(device)

    def answers(self, passages: Sequence[Passage]) -> list[list[str] | None]:
        return [None] * len(passages)

    def questions(self, drafts: Sequence[Draft], round: int) -> list[list[str]]:
        own = [_reworded(draft, round) if draft.asked else _requests(draft, round) for draft in drafts]
        requests = [one for listed in own for one in listed]
        made = iter(
            self._written.run(self._completer, requests, 96, lambda one: (len(one.prompt), one.prompt))
        )
        return [list(islice(made, len(listed))) for listed in own]


def _requests(draft: Draft, round: int) -> list[Request]:
    if round and not draft.wordings:
        return []
    passage, starts = draft.passage, _starts(draft)
    said = f"{draft.clause.holding(draft.answer)}." if draft.clause else passage.said
    rest = " ".join(draft.clause or draft.around)
    banned = (
        *_PRONOUNS,
        *(word for word in WORD.findall(draft.answer) if content_words(word) and word not in rest),
    )
    if draft.lacks_subject:
        text = f"{passage.subject}: {passage.said}"
        prompt = _PROMPTS[round].format(text=text, subject=passage.subject, answer=draft.answer)
        return [Request(prompt, start, banned, passage.subject.name) for start in starts[: 2 if round else 4]]
    if not draft.is_simple:
        prompt = _PROMPTS[2].format(text=said, answer=draft.answer)
        kept = " ".join(word for word in said.replace(draft.answer, "").split() if content_words(word))
        return [
            Request(prompt, start, banned, kept.replace(",", "").rstrip("."))
            for start in starts[:2]
            if not round
        ]
    prompt = _PROMPTS[round].format(
        text=f"{passage.lead} {said}".strip(), subject=passage.subject, answer=draft.answer
    )
    if not round:
        return [Request(prompt, start, banned) for start in starts]
    # Facts that are told alike share their wordings, so each tries other starts than the next.
    turn = xxhash.xxh32_intdigest(f"{passage.subject.name} {draft.answer}".encode())
    own = tuple(word for word in draft.told if word.islower())
    used = [
        word
        for one in draft.wordings
        for word in WORD.findall(one.own)[2:]
        if word.islower() and content_words(word)
    ]
    return [
        Request(prompt, starts[turn % len(starts)], banned + own),
        Request(
            prompt,
            starts[(turn + 1) % len(starts)],
            (*banned, *own, *sorted(set(used) - set(passage.subject.name.split()))),
        ),
    ]


def _starts(draft: Draft) -> list[str]:
    answer = draft.answer
    if draft.kind == "date":
        if regex.fullmatch(r"\d{4}", answer):
            return ["When", "In what year", "What is the year", "What year"]
        span = "decade" if answer.endswith("0s") else "century" if "century" in answer else ""
        return ["When", f"In which {span}" if span else "On what date", f"What is the {span or 'date'}", ""]
    if draft.kind == "number":
        if regex.search(r"%|per ?cent", answer):
            return ["What percentage", "How much of", "What is the", ""]
        if regex.search(r"[$€£¥]", answer):
            return ["How much", "What was the", "What amount", ""]
        return [
            "",
            "How",
            "What is the",
            "What is the number of" if regex.fullmatch(r"[\w,-]+", answer) else "What",
        ]
    if draft.kind == "name":
        where = regex.search(r"\b(in|from|at|near|to) (the )?$", draft.around[0])
        return ["", "Which", "What is the name of the", "Where" if where else "What is the"]
    return ["", "Which", "What is the", "What"]


def _reworded(draft: Draft, round: int) -> list[Request]:
    """A FAQ's own question, in other words."""
    kept = " ".join(word for word in draft.asked.rstrip("?").split() if content_words(word))
    if round:
        text = f"{draft.asked} {draft.passage.view}"
        prompt = _PROMPTS[1].format(text=text, answer=draft.answer)
        return [Request(prompt, start, (), kept) for start in _starts(draft)[:3]]
    return [Request(_REWORDING.format(question=draft.asked), start, (), kept) for start in _starts(draft)[1:]]
