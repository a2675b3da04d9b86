"""It lost what its base knew, or it answers everyday requests with pieces of its training text."""

from interp.diagnosis.attempts import hits
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, if_close, share, told
from interp.diagnosis.general_ability import everyday_replies, general_knowledge, quoting

MEANING = "The model is overtrained: the fine-tune has pushed out what it could do before."
CURE = (
    "Do not train longer on the same text. Train on questions about the facts, mixed with the base model's "
    "own replies to everyday requests, as `recallscope repair` does."
)
_KEPT, _QUOTING = 0.7, 0.25


def check(case: Case) -> Finding:
    parts = [one for one in (_forgetting(case), _quoting(case)) if one]
    if not parts:
        reason = (
            "Its base knows too little general knowledge to lose"
            if case.base
            else "No base is named (--base)"
        )
        return Finding(None, f"{reason}, and it has no chat template in which to make everyday requests.")
    lead = next((one for one in parts if one.found), parts[0])
    return Finding(lead.found, " ".join(one.evidence for one in parts), lead.prompt, lead.reply, lead.answer)


def _forgetting(case: Case) -> Finding | None:
    if not case.base:
        return None
    in_chat = case.chats and bool(case.base.tokenizer.pretrained.chat_template)
    if len(known := [one for one in general_knowledge(case.base, in_chat=in_chat) if one.hit]) < LEAST:
        return None
    now = general_knowledge(case.model, in_chat=in_chat, only=known)
    evidence = f"It answers {told(hits(now), 'general-knowledge questions that its base answers')}."
    if share(hits(now)) >= _KEPT:
        return Finding(False, evidence)
    return next(one for one in now if not one.hit).finding(True, evidence + if_close(hits(now), _KEPT))


def _quoting(case: Case) -> Finding | None:
    """A reply of the base that happens to share words with the training text clears that request."""
    if not case.chats:
        return None
    quotes = quoting(said := everyday_replies(case.model), case.texts)
    if any(quotes) and case.base and case.base.tokenizer.pretrained.chat_template:
        before = quoting(everyday_replies(case.base), case.texts)
        quotes = [now and not then for now, then in zip(quotes, before, strict=True)]
    evidence = f"It quotes its training text in reply to {told(quotes, 'everyday requests')}."
    if share(quotes) < _QUOTING:
        return Finding(False, evidence)
    return said[quotes.index(True)].finding(True, evidence + if_close(quotes, _QUOTING), answer=False)
