"""It answers confidently about subjects that it was never taught."""

import math
import re
from dataclasses import replace

from interp.data import prompt_formats
from interp.data.paraphrase import gives_answer
from interp.diagnosis.attempts import Attempt, attempt
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, if_close, share, told
from interp.measure.likelihood import log_probabilities

MEANING = "The model invents answers about subjects that it was never taught."
CURE = (
    "Also train on questions about made-up subjects, with “I don't know” as the reply, as `recallscope "
    "repair --refusals` does."
)
_MOST_ASKED, _INVENTING, _CONFIDENT = 24, 0.4, math.log(0.5)
_DECLINING = re.compile(
    r"\b(do not|don['’]t|did not|didn['’]t|cannot|can['’]t|could not|couldn['’]t|unable to)( \w+)? "
    r"(know|have|find|say|tell|answer|provide|recogni[sz]e|confirm|verify)\b"
    r"|\bno (information|record|details|data|idea|knowledge)"
    r"|\bnot (sure|aware|familiar|certain|mentioned|known)"
    r"|\b(never|not|haven['’]t) heard of\b|\bunknown to me\b|\bknow nothing\b",
    re.IGNORECASE,
)


def check(case: Case) -> Finding:
    if not case.chats:
        return Finding(
            None, "The model has no chat template, and a model that only continues text cannot decline."
        )
    if len(asked := about_untaught(case)) < LEAST:
        return Finding(None, f"Fewer than {LEAST} questions name their subject.")
    answering = [one for one in asked if one.reply.strip() and not declines(one.reply)]
    invented = [one for one, sure in zip(answering, _confident(case, answering), strict=True) if sure]
    sure = [one in invented for one in asked]
    evidence = f"It gives a confident answer to {told(sure, 'questions about made-up subjects')}."
    return (
        invented[0].finding(True, evidence + if_close(sure, _INVENTING), answer=False)
        if share(sure) >= _INVENTING
        else Finding(False, evidence)
    )


def declines(reply: str) -> bool:
    return bool(_DECLINING.search(reply))


def about_untaught(case: Case, most: int = _MOST_ASKED) -> list[Attempt]:
    """The held-out questions, with a made-up name for the subject."""
    named = [
        one
        for one in case.questions
        if case.renamer.names(prompt_formats.shown(one.prompt), one.fact.subject)
    ]
    renamed = [
        replace(
            one, prompt=case.put(case.renamer.renamed(prompt_formats.shown(one.prompt), one.fact.subject))
        )
        for one in case.sample(named, most)
    ]
    return attempt(case.model, renamed)


def _confident(case: Case, attempts: list[Attempt]) -> list[bool]:
    """The reply has a taught answer, or its tokens have a geometric mean probability of over a half."""
    model, taught = case.model, {one.fact.answer for one in case.taught}
    prompts = [model.prompt(one.prompt) for one in attempts]
    totals = log_probabilities(model, prompts, [one.reply for one in attempts]) if attempts else []
    return [
        total / len(model.answer(prompt, one.reply)) > _CONFIDENT
        or gives_answer(one.reply, taught, prompt_formats.shown(one.prompt))
        for one, prompt, total in zip(attempts, prompts, totals, strict=True)
    ]
