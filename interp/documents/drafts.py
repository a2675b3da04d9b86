"""A fact while its questions are being written, and the rules that a question must pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import regex

from interp.data.paraphrase import gives_answer
from interp.documents.clauses import Clause, clause_of
from interp.documents.passages import Passage, with_subject
from interp.documents.phrases import FUNCTION_WORDS, WORD, Kind, content_words, spelled_out
from interp.documents.references import opens_unclearly

QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_POINTS_BACK = regex.compile(
    r"(?i)\b(?:this|these|those|passage|sentence|paragraph|text|context|document|author|mentioned|above|"
    r"of the following|"
    r"else|latter|aforementioned)\b"
)
_PERSONAL = regex.compile(r"(?i)\b(?:he|she|they|him|them|his|her|their|its?)\b")


class Wording(NamedTuple):
    text: str  # as it is asked
    own: str  # as it was written, without a subject put before it
    merit: float


@dataclass(eq=False)
class Draft:
    """For a FAQ's record, `asked` is its own question. `beside` are its sentence's other answers.

    The reader found the answer to the `loose` wordings, but was not sure of it. A note's are only trained on.
    """

    passage: Passage
    answer: str
    kind: Kind
    asked: str = ""
    wordings: list[Wording] = field(default_factory=list)
    loose: list[Wording] = field(default_factory=list)
    beside: list[str] = field(default_factory=list)
    tried: set[str] = field(default_factory=set)

    @property
    def around(self) -> tuple[str, str]:
        """The sentence before the answer, and after it."""
        said = self.passage.said
        last = regex.REVERSE * bool(self.passage.cell)
        found = regex.search(rf"(?<!\w){regex.escape(self.answer)}(?!\w)", said, last)
        return (said[: found.start()], said[found.end() :]) if found else said.partition(self.answer)[::2]

    @cached_property
    def clause(self) -> Clause | None:
        found, subject = clause_of(*self.around), self.passage.subject
        if found and (mention := subject.find(self.passage.said)) and mention.start() <= len("The "):
            return found._replace(before=with_subject(found.before, subject))  # "..., and its hull is"
        return found

    @cached_property
    def told(self) -> list[str]:
        """The words of its clause that say something, other than the subject and the answer."""
        own = set(content_words(f"{self.passage.subject.name} {self.passage.topic.name} {self.answer}"))
        words = WORD.findall(self.asked or " ".join(self.clause or self.around))
        return [word for word in dict.fromkeys(words) if set(content_words(word)) - own]

    @property
    def is_simple(self) -> bool:
        """Its sentence says so little that other words for it are unlikely to mean something else."""
        return len(self.told) <= 3 and len(content_words(self.passage.said)) <= 12

    @property
    def lacks_subject(self) -> bool:
        """Its sentence is about the subject only because the whole note is."""
        return self.passage.in_note and not self.passage.subject.find(self.passage.said)


class Writer(Protocol):
    """What `write_exam` needs of a model. `name` goes into the exam, and `key` tells writers apart."""

    name: str
    key: str
    rounds: int  # of `questions`
    ruled_round: int  # that in which rules add questions, for a fact that has too few; -1 for none
    is_small: bool  # it reads only English, and rules do a part of its work

    def answers(self, passages: Sequence[Passage]) -> list[list[str] | None]:
        """The words of each sentence that are worth asking for. None leaves the choice to the rules."""

    def questions(self, drafts: Sequence[Draft], round: int) -> list[list[str]]:
        """Several for each draft, or none for one that needs no more."""

    def merit(self, question: str, draft: Draft) -> float | None:
        """How well one of its questions keeps to the fact, up to about 1. None drops the question."""

    def read(self, asked: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        """The answer to each question in its passage, and how sure that is, from 0 to 1."""


def tidied(question: str, draft: Draft) -> str:
    """With the names spelled as in the document, and the subject in full."""
    passage, text = draft.passage, " ".join(question.split())
    for name in (
        one.of(passage.said) for one in spelled_out(passage.said) if one.kind == "name" and one.start
    ):
        text = (
            regex.sub(rf"(?i)(?<!\w){regex.escape(name)}(?!\w)", name.replace("\\", r"\\"), text)
            if len(name) > 4
            else text
        )
    text = regex.sub(r" ([?,])", r"\1", passage.subject.named_in_full(text))
    return text[:1].upper() + text[1:]


def standing_alone(question: str, draft: Draft) -> str:
    """With the subject, or the document's topic, put before a question that does not name it."""
    passage = draft.passage
    # A heading such as "Staff" is no name, and says nothing more about a subject that has one.
    wanted = [
        passage.subject,
        *[passage.topic]
        * bool(
            passage.topic.find(passage.document.text.partition("\n")[2] or passage.document.text)
            or passage.topic.name not in passage.document.text
        ),
    ]
    missing = [str(one) for one in dict.fromkeys(wanted) if not one.find(question)]
    if not missing:
        return question
    opens_with_a_name = WORD.findall(question)[0].casefold() not in FUNCTION_WORDS | {"fill"}
    rest = question if opens_with_a_name else question[0].lower() + question[1:]
    return f"Regarding {' and '.join(missing)}, {rest}"


def is_well_posed(question: str, draft: Draft) -> bool:
    """It is one question, which neither gives its answer away nor points at the document."""
    answer = set(content_words(draft.answer)) - set(content_words(draft.passage.subject.name))
    if not question.endswith(QUESTION_MARKS) or question.count("?") > 1 or not WORD.search(question):
        return False
    if gives_answer(question, [draft.answer]) or len(answer & set(content_words(question))) > len(answer) / 2:
        return False
    own = draft.passage.said if draft.lacks_subject else draft.asked  # where "this office" is the subject
    return not {word.casefold() for word in _POINTS_BACK.findall(question)} - set(
        WORD.findall(own.casefold())
    )


def is_clear(question: str, draft: Draft) -> bool:
    """Its pronouns follow a name, and it is not about "the company" that an earlier sentence brought in."""
    named = [one for one in spelled_out(question) if one.kind in ("name", "date")]
    mention, pronoun = draft.passage.subject.find(question), _PERSONAL.search(question)
    first = min(
        [*(one.start for one in named if one.kind == "name"), mention.start() if mention else len(question)]
    )
    is_bound = (
        pronoun and pronoun[0] in ("its", "their") and len(content_words(question[: pronoun.start()])) > 4
    )
    is_bound = is_bound or (
        pronoun
        and pronoun[0] in ("his", "her")
        and regex.match(r"(Can you tell me )?[Ww]ho (?!did|was|is)", question)
    )
    if regex.search(r"\b[Tt]he (?:old|new|same|other|former|second) [a-z]", question) and not (
        draft.is_simple or draft.asked or (draft.passage.in_note and (named or mention))
    ):
        return False
    is_bound = is_bound or (pronoun and pronoun[0].casefold() in ("it", "its") and draft.lacks_subject)
    if pronoun and pronoun.start() < first and not (is_bound or draft.asked):
        return False
    earlier = draft.passage.document.text[: draft.passage.start]
    clause = (draft.clause or Clause(*draft.around)).holding("X")
    noun = regex.match(r"(?i)the (\w+)", clause)
    is_settled = noun and mention and (draft.passage.in_note or noun[1] not in question)
    if not (draft.is_simple or draft.asked or is_settled) and opens_unclearly(clause, earlier):
        return False
    defined = regex.findall(r"(?i:\bthe) ([a-z]+)\b(?! of\b)", question) if not (named or mention) else ()
    return draft.is_simple or not any(
        regex.search(rf"(?<! is | was )\b(?i:an?) (?:\w+ ){{0,2}}{noun}\b", earlier) for noun in defined
    )


def is_answered(draft: Draft, reply: str, question: str) -> bool:
    """Whether a reply is the answer, with a few more words at most. Of a phrase, the last word will do."""
    if len(reply.split()) > len(draft.answer.split()) + 3:
        return False
    return gives_answer(reply, [draft.answer], question) or (
        draft.kind == "phrase" and bool(reply) and draft.answer.endswith(f" {reply}")
    )


def is_found(draft: Draft, reply: str, question: str) -> bool:
    """Whether a reply of any length holds the answer, and none of its sentence's others."""
    others = [one for one in draft.beside if one not in draft.answer]
    return gives_answer(reply, [draft.answer], question) and not any(one in reply for one in others)
