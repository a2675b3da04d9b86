"""Scoring a model on questions that were written apart from any exam."""

from pathlib import Path
from statistics import fmean
from typing import Any

import interp
from benchmarks import corpora
from interp.data import prompt_formats
from interp.data.facts import Fact
from interp.data.paraphrase import gives_answer
from interp.diagnosis.attempts import Attempt, attempt, hits
from interp.diagnosis.checks.invents import declines
from interp.documents.exam import Exam
from training.studies.repair.wording import plain_words

_MOST_UNTAUGHT = 60  # questions
_OVERVIEW, _OVERVIEW_TOKENS = "Give me an overview of {}.", 70


def untaught_facts(corpus: str) -> list[Fact]:
    """About the corpus's subjects that have no document. Their names look like the taught ones."""
    taught = {page.subject for page in corpora.pages(corpus)}
    others = {page.subject: page for seed in range(1, 9) for page in corpora.pages(corpus, seed)}
    facts = [fact for subject, page in others.items() if subject not in taught for fact in page.facts]
    return list(interp.Facts(facts).sample(_MOST_UNTAUGHT // 2)) if facts else []


def scores(folder: Path, facts: list[Fact], untaught: list[Fact], exam: Exam) -> dict[str, Any]:
    """Each fact's own prompts are its questions. Long replies would hit by reciting everything."""
    model = interp.load(folder)

    def asked(own: list[Fact]) -> list[Attempt]:
        questions = [(fact, name, text) for fact in own for name, text in fact.prompts.items()]
        chats = [
            Attempt(f, name, prompt_formats.put(text, prompt_formats.CHAT), True)
            for f, name, text in questions
        ]
        return attempt(model, chats)

    said = asked(facts)
    trained = {plain_words(text) for fact in exam for text in fact.wordings("train")}
    new = [one for one in said if plain_words(prompt_formats.shown(one.prompt)) not in trained]
    found = {
        "typed questions": len(said),
        "typed questions answered": fmean(hits(said)),
        "typed questions unlike any in training": len(new),
        "of those, answered": fmean(hits(new)),
        "typed questions declined": fmean(declines(one.reply) for one in said),
        "words in a reply": fmean(len(one.reply.split()) for one in said),
    }
    if any(fact.columns.get("source") for fact in facts):
        found["facts told in an overview of their subject"] = _told_unasked(model, facts)
    if untaught:
        found["typed questions on untaught subjects"] = len(unknown := asked(untaught))
        found["of those, declined"] = fmean(declines(one.reply) for one in unknown)
    misses = [[prompt_formats.shown(one.prompt), one.fact.answer, one.reply] for one in said if not one.hit]
    return found | {"misses": misses}


def _told_unasked(model: interp.Model, facts: list[Fact]) -> float:
    """No repair trains on this request."""
    first = {fact.subject: fact for fact in facts}
    requests = [
        Attempt(fact, "overview", prompt_formats.put(_OVERVIEW.format(subject), prompt_formats.CHAT), True)
        for subject, fact in first.items()
    ]
    told = {one.fact.subject: one.reply for one in attempt(model, requests, _OVERVIEW_TOKENS)}
    return fmean(gives_answer(told[fact.subject], fact.answers, fact.subject) for fact in facts)
