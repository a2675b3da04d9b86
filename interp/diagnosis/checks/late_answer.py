"""The answer comes some words late, or it ranks first among its rivals without being said."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from interp.data.facts import Fact
from interp.diagnosis.attempts import LONG_REPLY, Attempt, attempt, hits
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, share, told
from interp.measure.likelihood import log_probabilities

MEANING = "The model has the answers, but it says other words first, or in their place."
CURE = (
    "Read more of each reply (--match contains), or train on short, direct replies in several forms, as "
    "`recallscope repair` does."
)
_MOST_ASKED, _FEW_TOKENS, _RIVALS = 32, 8, 4
_MISSING, _LATE = 0.25, 0.35  # of the facts or the requests; of the misses
_LATE_OR_FIRST = 0.75  # ranking first among five can be luck, so it takes more


def check(case: Case) -> Finding:
    if len(case.requests) < LEAST:
        return Finding(None, f"There are fewer than {LEAST} questions in wordings that were not taught.")
    missed = [one for one in case.requests if not one.hit]
    if len(missed) < LEAST or len({one.fact for one in missed}) < _MISSING * len(case.taught):
        return Finding(False, f"It misses {told([not hit for hit in hits(case.requests)], 'requests')}.")
    # Any model that has stored its facts ranks them first, so that says little about a few misses.
    misses_often = len(missed) >= _MISSING * len(case.requests)
    missed = case.sample(missed, _MOST_ASKED)
    longer = [
        *attempt(case.model, [one for one in missed if one.free and not one.ended], LONG_REPLY),
        *attempt(case.model, [replace(one, free=True) for one in missed if not one.free], _FEW_TOKENS),
        *(one for one in missed if one.free and one.ended),
    ]
    late, unsaid = [one for one in longer if one.hit], [one for one in longer if not one.hit]
    first = _ranking_first(case, unsaid)
    evidence = (
        f"The answer comes later in {told(hits(longer), 'misses')}. In {len(first)} more, it is likelier "
        f"than {_RIVALS} other facts' answers."
    )
    ranks_first = misses_often and (len(late) + len(first)) / len(longer) >= _LATE_OR_FIRST
    if share(hits(longer)) < _LATE and not ranks_first:
        return Finding(False, evidence)
    return max(late, first, key=len)[0].finding(True, evidence)


def _ranking_first(case: Case, missed: Sequence[Attempt]) -> list[Attempt]:
    facts, generator = [one.fact for one in case.taught], random.Random(case.seed)
    contests = [
        (one, rivals) for one in missed if len(rivals := _rivals(one.fact, facts, generator)) == _RIVALS
    ]
    prompts = [case.model.prompt(one.prompt) for one, _ in contests for _ in range(1 + _RIVALS)]
    answers = [answer for one, rivals in contests for answer in (one.fact.answer, *rivals)]
    scores = iter(log_probabilities(case.model, prompts, answers) if contests else ())
    return [one for one, rivals in contests if next(scores) > max([next(scores) for _ in rivals])]


def _rivals(fact: Fact, facts: Sequence[Fact], generator: random.Random) -> list[str]:
    """Answers of the same relation, and failing those, answers that look alike."""
    others = [one for one in facts if one.answer not in fact.answers and one.subject != fact.subject]
    generator.shuffle(others)
    others.sort(key=lambda one: (one.relation != fact.relation, _look(one.answer) != _look(fact.answer)))
    return list(dict.fromkeys(one.answer for one in others))[:_RIVALS]


def _look(answer: str) -> tuple[bool, bool]:
    return bool(re.search(r"\d", answer)), answer[0].isupper()
