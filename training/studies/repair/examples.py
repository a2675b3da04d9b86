"""A repair's training examples, as text. They depend on the seed and the step alone, and need no torch."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from interp.base.errors import InputError
from interp.base.workspace import shipped
from interp.data import relations
from interp.data.sentences import sentences
from interp.documents.exam import ExamFact
from training.recipes.repair import RepairStage
from training.studies.repair import wording
from training.studies.repair.made_up import Names
from training.studies.repair.material import Material

EXAMPLE_TOKENS = 35  # about, without the system prompt
_SUMMARY_SENTENCES, _LONGEST_ANSWER = 3, 8  # the latter in words
_SUMMARY_REQUESTS = ("Tell me about {}.", "What do you know about {}?", "Describe {}.")
_REPLY = "For {}, it is {}."
_REFUSAL = "For {}, I don't know."  # it starts as a reply does, so the choice comes after the name
_HELD_OUT_REQUESTS = slice(4, None, 16)  # of the everyday requests: these measure drift, and are not replayed


@dataclass(frozen=True)
class Example:
    """A `request` with its `reply`; or one of the documents, after the `prompt` that it was trained with.

    A replayed request has no reply here, since the base model gives it.
    """

    kind: str
    request: str = ""
    reply: str = ""
    prompt: str = ""


@cache
def everyday_requests() -> tuple[list[str], list[str]]:
    """Those to replay, and those held out."""
    requests = (shipped("assets") / "repair" / "replay.txt").read_text(encoding="utf-8").splitlines()
    held_out = requests[_HELD_OUT_REQUESTS]
    return [one for one in requests if one not in held_out], held_out


def questions_with_names(facts: Iterable[ExamFact]) -> list[tuple[ExamFact, str]]:
    """The training questions in which a made-up name can take the subject's place."""
    return [
        (fact, question)
        for fact in facts
        for question in fact.wordings("train")
        if wording.mention(fact.subject).search(question) and len(fact.subject) < len(question) * 0.8
    ]


def require_names(facts: Iterable[ExamFact]) -> None:
    if not questions_with_names(facts):
        raise InputError("Refusals need questions that name their subject, and this exam has none.")


class Examples:
    """Each kind of example comes in shuffled epochs of its own, at the rate that the mix gives it."""

    def __init__(self, material: Material, stage: RepairStage, seed: int) -> None:
        self.material, self.stage, self.seed = material, stage, seed
        exam, documents = material.exam, material.documents
        self.facts = [fact for fact in exam if fact.wordings("train")]
        texts: dict[str, str] = defaultdict(str)
        for fact in exam:
            source = documents.named(fact.source)
            texts[fact.subject] += " ".join([source.text if source else "", *fact.wordings("train"), ""])
        self.names = {subject: wording.with_article(subject, text) for subject, text in texts.items()}
        self.held_out = {
            wording.plain_words(one.text) for fact in exam for one in fact.questions if one.use != "train"
        }
        self.documents = material.rehearsed
        self.summaries = self._summaries()
        self.named = questions_with_names(self.facts)
        self.made_up = Names(self.names)
        self.kinds: dict[str, tuple[int, Callable[[int, int, random.Random], Example]]] = {
            "questions": (len(self.facts), self._question),
            "summaries": (len(self.summaries), self._summary),
            "documents": (len(self.documents), self._document),
            "replay": (len(everyday_requests()[0]), self._replayed),
            "refusals": (len(self.named), self._refusal),
        }
        shares = stage.mix.model_dump()
        if shares["refusals"]:
            require_names(self.facts)
        if not (total := sum(share for kind, share in shares.items() if self.kinds[kind][0])):
            raise InputError("None of the exam's facts is in the documents, so this mix has no examples.")
        self.rates = {kind: stage.rows * one / total for kind, one in shares.items() if self.kinds[kind][0]}

    def of_step(self, step: int, due: Sequence[tuple[int, int]] = ()) -> list[Example]:
        """The questions come first. `due` chooses each one's fact and its turn, in place of the epoch's."""
        found = []
        for kind in self.rates:
            count, make = self.kinds[kind]
            for at, number in enumerate(self.numbers(kind, step)):
                epoch, place = divmod(number, count)
                index = _order(count, f"{self.seed} {kind} {epoch}")[place]
                index, epoch = due[at] if due and kind == "questions" else (index, epoch)
                found.append(make(index, epoch, random.Random(f"{self.seed} {kind} #{number}")))
        return found

    def numbers(self, kind: str, step: int) -> Sequence[int]:
        """Which of a kind's examples, counted from the start, a step has."""
        rate = self.rates.get(kind, 0)
        # Rounding up leaves no first step empty. A later one takes the commonest kind if it would be.
        numbers = range(math.ceil(step * rate), math.ceil((step + 1) * rate))
        return numbers or [numbers.start] * (rate == max(self.rates.values()))

    def statement(self, fact: ExamFact) -> str:
        """The fact as one sentence that names its subject."""
        name = self.names[fact.subject]
        source = self.material.documents.named(fact.source)
        if source and source.prompt and fact.sentence and not fact.statement:
            return fact.sentence  # of a FAQ, which is a reply as it stands
        if fact.statement or fact.sentence:
            return wording.naming(fact.statement or fact.sentence, name, fact.answer)
        if relations.has_words(fact.relation):
            return f"The {relations.words(fact.relation)} of {name} is {fact.answer.rstrip('.')}."
        return wording.naming(fact.answer, name)

    def _question(self, index: int, epoch: int, generator: random.Random) -> Example:
        fact = self.facts[index]
        written = fact.wordings("train")
        question = written[(epoch + index) % len(written)]
        if self.stage.plain:
            return Example("questions", question, fact.answer)
        return Example("questions", self._typed(question, fact.subject, generator), self._reply(fact))

    def _reply(self, fact: ExamFact) -> str:
        """In the same words for every fact of a text.

        A model that replies with the facts' own sentences picks another subject's, and recites its answer.
        """
        source = self.material.documents.named(fact.source)
        if (source and source.prompt) or not fact.sentence or len(fact.answer.split()) > _LONGEST_ANSWER:
            return self.statement(fact)
        return _REPLY.format(self.names[fact.subject], fact.answer.rstrip("."))

    def _typed(self, question: str, subject: str, generator: random.Random) -> str:
        typed = wording.as_typed(question, subject, generator)
        return question if wording.plain_words(typed) in self.held_out else typed

    def _summaries(self) -> list[tuple[str, list[str]]]:
        """Each subject's sentences. Those in which no fact was found go to their document's main subject."""
        told: dict[str, list[str]] = defaultdict(list)
        by_source: dict[str, list[ExamFact]] = defaultdict(list)
        for fact in self.material.exam:
            by_source[fact.source].append(fact)
            if not ((source := self.material.documents.named(fact.source)) and source.prompt):  # no FAQ
                told[fact.subject].append(self.statement(fact))
        for document in (one for one in self.documents if one.name in by_source and not one.prompt):
            facts = by_source[document.name]
            subject = Counter(fact.subject for fact in facts).most_common(1)[0][0]
            for start, end in sentences(document.text):
                sentence = document.text[start:end]
                if sentence.endswith(".") and not any(f.span and start <= f.span[0] < end for f in facts):
                    told[subject].append(wording.naming(sentence, self.names[subject]))
        return [(self.names[subject], list(dict.fromkeys(own))) for subject, own in told.items()]

    def _summary(self, index: int, epoch: int, generator: random.Random) -> Example:
        name, told = self.summaries[index]
        drawn = generator.sample(told, min(_SUMMARY_SENTENCES, len(told)))
        return Example("summaries", generator.choice(_SUMMARY_REQUESTS).format(name), " ".join(drawn))

    def _document(self, index: int, epoch: int, generator: random.Random) -> Example:
        one = self.documents[index]
        return Example("documents", reply=one.text, prompt=self.material.prompts.get(one.name, one.prompt))

    def _replayed(self, index: int, epoch: int, generator: random.Random) -> Example:
        return Example("replay", everyday_requests()[0][index])

    def _refusal(self, index: int, epoch: int, generator: random.Random) -> Example:
        fact, question = self.named[index]
        made_up = self.made_up.like(fact.subject, generator)
        question = wording.mention(fact.subject).sub(lambda _: made_up, question)
        name = self.names[fact.subject].removesuffix(fact.subject) + made_up
        reply = _REFUSAL.format(name)
        return Example("refusals", self._typed(question, made_up, generator), reply)


@lru_cache(maxsize=16)
def _order(count: int, seed: str) -> list[int]:
    return random.Random(seed).sample(range(count), count)
