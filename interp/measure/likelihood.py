"""How likely a model finds whole answers, and ordinary text."""

import math
from collections.abc import Sequence
from dataclasses import replace

from interp.base.workspace import shipped
from interp.data import chat
from interp.data.facts import Fact
from interp.data.forms import Form
from interp.data.scoring import mentions
from interp.data.tokenizer import Prompt
from interp.engine.batching import collect
from interp.engine.binding import bind
from interp.engine.models import Model
from interp.engine.rows import Row
from interp.measure.long_prompts import fitted
from interp.specs.interventions import Intervention

_WINDOW = 48  # tokens
_MOST_UNKNOWN = 0.05


def before_answer(model: Model, fact: Fact, form: Form) -> Prompt:
    """The prompt; in a chat whose reply the fact has, with that reply up to the answer."""
    text, subject = form.fill(fact)
    own = form.name in fact.prompts and chat.is_conversation(text) and not chat.has_reply(text)
    reply = fact.columns.get("reply", "") if own else ""
    if start := next(mentions(reply, fact.answer), (0, 0))[0]:
        text += f"{{assistant}}{reply[:start]}"
    prompt = model.tokenizer.prompt(text, subject)
    return fitted(model, prompt, fact, form, len(model.answer(prompt, fact.answer)))


def log_probabilities(
    model: Model, prompts: Sequence[Prompt], answers: Sequence[str], stack: Sequence[Intervention] = ()
) -> list[float]:
    """Of all of each answer's tokens, in nats. An answer counts as far as it fits the model's context."""
    context, spelled = model.backend.shape.context, list(map(model.answer, prompts, answers))
    if context:  # a prompt that fits with its own answer may not fit with another
        prompts = [
            model.tokenizer.trimmed(prompt, max(context - len(tokens), context // 2))
            for prompt, tokens in zip(prompts, spelled, strict=True)
        ]
        spelled = [own[: context - len(one.tokens)] for one, own in zip(prompts, spelled, strict=True)]
    rows = [
        Row(prompt.tokens + tokens, edits, scored_from=len(prompt.tokens))
        for prompt, tokens, edits in zip(prompts, spelled, bind(model, prompts, stack), strict=True)
    ]
    return collect(model, rows, lambda _, outcome: outcome.log_probs.sum().item())


def ordinary_text() -> str:
    """Five paragraphs on everyday things."""
    return (shipped("assets") / "held-out.txt").read_text(encoding="utf-8")


def lacks_words(model: Model, tokens: Sequence[int]) -> bool:
    """Whether so many of a text's tokens are unknown that its loss means nothing."""
    unknown = model.tokenizer.pretrained.unk_token_id
    return unknown not in model.end_tokens and tokens.count(unknown) > _MOST_UNKNOWN * len(tokens)


def text_losses(model: Model, text: str, stack: Sequence[Intervention] = ()) -> list[float]:
    """Of each token, after a prompt of those before it in its window. None where the words are unknown."""
    whole = model.prompt(text)
    if lacks_words(model, tokens := whole.tokens):
        return []
    lead = tokens[:1] if tokens[0] in model.tokenizer.pretrained.all_special_ids else ()
    tokens, width = tokens[len(lead) :], min(_WINDOW, (model.backend.shape.context or math.inf) - 1)
    ends = [end for end in range(len(tokens)) if end % width]
    prompts = [replace(whole, tokens=lead + tokens[end - int(end % width) : end]) for end in ends]
    rows = [Row(prompt.tokens, own) for prompt, own in zip(prompts, bind(model, prompts, stack), strict=True)]
    return [-score for score in _scores(model, rows, [tokens[end] for end in ends])]


def _scores(model: Model, rows: Sequence[Row], wanted: Sequence[int]) -> list[float]:
    return collect(
        model, rows, lambda i, outcome: (outcome.logits[wanted[i]] - outcome.logits.logsumexp(0)).item()
    )
