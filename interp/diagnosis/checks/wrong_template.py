"""It answers in the format that it was trained in and not in its chat template, or the reverse."""

from dataclasses import replace

from interp.data import chat, prompt_formats
from interp.diagnosis.attempts import Attempt, attempt, hits
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, share, told

MEANING = (
    "The model has the facts, but it gives them in another prompt format than the one that it is asked in."
)
CURE = (
    "Ask in the format that works, or train in the format that you will ask in. `recallscope repair` "
    "trains in the model's chat template."
)
_MOST_SCREENED, _MOST_ASKED, _GAP, _LINE_TOKENS = 8, 32, 0.3, 24
_SHOWN = 60  # characters of a format; a longer one goes by its name


def check(case: Case) -> Finding:
    if not case.chats:
        return Finding(None, "The model has no chat template to compare other formats with.")
    if len(in_chat := case.questions) < LEAST:
        return Finding(None, f"There are fewer than {LEAST} questions to ask in each format.")
    plain = [one for one in case.recitals if case.named_format and not chat.is_conversation(one.prompt)]
    if len(plain) >= LEAST and share(hits(in_chat)) - share(hits(plain)) >= _GAP:
        evidence = (
            f"In its chat template it answers {told(hits(in_chat), 'questions')}, but as plain text only "
            f"{told(hits(plain), 'prompts')}."
        )
        return next(one for one in plain if not one.hit).finding(True, evidence)
    if share(hits(in_chat)) > 1 - _GAP:
        return Finding(False, f"In its chat template it answers {told(hits(in_chat), 'questions')}.")
    # The format is chosen on other questions than those that are counted.
    screened = case.sample([one for one in in_chat if not one.hit], min(_MOST_SCREENED, len(in_chat) // 3))
    best = max(prompt_formats.PLAIN, key=lambda name: share(hits(_asked_in(case, screened, name))))
    in_chat = case.sample([one for one in in_chat if one not in screened], _MOST_ASKED)
    other = _asked_in(case, in_chat, best)
    layout = prompt_formats.put("…", best)
    evidence = (
        f"In its chat template it answers {told(hits(in_chat), 'questions')}. In the best plain format, "
        f"{best if len(layout) > _SHOWN else repr(layout)}, it answers {told(hits(other), 'questions')}."
    )
    if share(hits(other)) - share(hits(in_chat)) < _GAP:
        return Finding(False, evidence)
    return next(a for a, b in zip(in_chat, other, strict=True) if b.hit and not a.hit).finding(True, evidence)


def _asked_in(case: Case, attempts: list[Attempt], name: str) -> list[Attempt]:
    asked = [
        replace(one, prompt=prompt_formats.put(prompt_formats.shown(one.prompt), name)) for one in attempts
    ]
    return attempt(case.model, asked, _LINE_TOKENS)
