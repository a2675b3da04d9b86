"""Measuring answers and harm during training, on other wordings and prompts than a repair's table has."""

from __future__ import annotations

import csv
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeAlias

import torch

from interp.base.workspace import shipped
from interp.data.paraphrase import gives_answer
from interp.documents.exam import ExamFact
from training.studies.repair.examples import everyday_requests
from training.studies.repair.limits import ANSWERS, DRIFT, KNOWLEDGE
from training.studies.repair.speaking import Speaker
from training.trainer import packing
from training.trainer.packing import Target

MOST_ASKED = 64  # validation questions
_REPLY_TOKENS, _SOFT_TOKENS, _TOGETHER = 18, 32, 12
_LEAST_KNOWN = 8  # questions, for general knowledge to be measured

Asked: TypeAlias = tuple[str, Sequence[str]]  # a question with its right answers


@dataclass(frozen=True)
class Reference:
    """The model that harm is measured against: what it `knows`, and its `replies` as soft targets."""

    knows: Sequence[Asked]
    replies: Sequence[Target]


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """Leaves each module's mode and the random generators as they were."""
    modes = [(module, module.training) for module in network.modules()]
    device = network.device
    others = {} if device.type == "cpu" else {"device_type": device.type}
    try:
        with torch.no_grad(), torch.random.fork_rng([device] * bool(others), **others):
            network.eval()
            yield
    finally:
        for module, mode in modes:
            module.training = mode


class Validation:
    """`put` makes a question's prompt."""

    def __init__(self, speaker: Speaker, put: Callable[[str], str], facts: Iterable[ExamFact]) -> None:
        self.speaker, self.put = speaker, put
        own = [fact for fact in facts if fact.wordings("validation") and not fact.known]
        self.facts = random.Random(0).sample(own, min(MOST_ASKED, len(own)))

    def reference(self, teacher: Any) -> Reference:
        with (shipped("assets") / "repair" / "harm.csv").open(encoding="utf-8", newline="") as file:
            easy: list[Asked] = [(row["question"], [row["answer"]]) for row in csv.DictReader(file)]
        hits = self._hits(teacher, easy, [_REPLY_TOKENS] * len(easy))
        knows = [one for one, hit in zip(easy, hits, strict=True) if hit]
        return Reference(knows, self.soft_replies(teacher, everyday_requests()[1]))

    def soft_replies(self, teacher: Any, requests: Sequence[str], *, whole: bool = False) -> list[Target]:
        """The start of the teacher's reply to each, with its likeliest tokens at every position.

        `whole` scores the request's own tokens too. They are in the row anyway, and hold the teacher's names.
        """
        said = self.speaker.continued(teacher, list(map(self.put, requests)), [_REPLY_TOKENS] * len(requests))
        if whole:
            columns = enumerate(zip(*(one.tokens for one in said), strict=False))
            shared = next((place for place, tokens in columns if len(set(tokens)) > 1), 0)
            said = [Target(one.tokens, min(shared + 1, one.first)) for one in said]
        groups = (said[start : start + _TOGETHER] for start in range(0, len(said), _TOGETHER))
        packed = self.speaker.packed
        return [one for own in groups for one in packing.softened(teacher, own, _SOFT_TOKENS, packed=packed)]

    def scores(self, network: Any, reference: Reference) -> dict[str, float]:
        """The share of the validation wordings answered, that of the reference's knowledge kept, and drift.

        Drift is the divergence from the reference on its replies to everyday requests, in nats a token.
        """
        found = {}
        if self.facts:
            asked = [(fact.wordings("validation")[0], fact.answers) for fact in self.facts]
            found[ANSWERS] = fmean(self._hits(network, asked, list(map(self._room, self.facts))))
        if len(knows := reference.knows) >= _LEAST_KNOWN:
            found[KNOWLEDGE] = fmean(self._hits(network, knows, [_REPLY_TOKENS] * len(knows)))
        batch = packing.batch_of(reference.replies, packed=self.speaker.packed)
        return found | {DRIFT: max(0.0, packing.loss(network, packing.on_device(batch, network)).item())}

    def _room(self, fact: ExamFact) -> int:
        """Tokens for a reply that tells the fact in one sentence, and not for a whole document."""
        told = f"{fact.subject} {fact.sentence or fact.answer}"
        return max(_REPLY_TOKENS, len(self.speaker.tokenizer.prompt(told).tokens) + 4)

    def _hits(self, network: Any, asked: Sequence[Asked], most: Sequence[int]) -> list[bool]:
        said = self.speaker.continued(network, [self.put(question) for question, _ in asked], most)
        return [
            gives_answer(self.speaker.text(reply), answers, question)
            for (question, answers), reply in zip(asked, said, strict=True)
        ]
