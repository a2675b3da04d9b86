"""Where in a text do two models predict different things?"""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analyses.changes import texts
from interp.analyses.changes.pairing import base_for, require_same_tokens, stamp_both
from interp.base.errors import InputError
from interp.base.progress import part
from interp.engine.batching import collect
from interp.engine.models import Model
from interp.engine.rows import Row
from interp.measure.lens import lens_row

_CHUNK = 2**23  # logits at a time


def divergence(
    model: Model, prompts: Sequence[str] | None = None, *, base: Model | None = None
) -> pd.DataFrame:
    """A row for each token of each text: how differently the model and its `base` predict it.

    By default the texts are five paragraphs of ordinary English. `text` numbers them from 0. The two models
    need the same tokenizer, but not the same shape. An adapter's base need not be given.

    - `kl`: the Kullback-Leibler divergence KL(model ‖ base) of the two predictions, in nats.
    - `gain`: the token's `log_prob` minus its `base_log_prob`.
    - `top` and `base_top`: the token that each model finds likeliest in this place.

    These are empty for a text's first token, which nothing predicts. A text that is longer than the context
    is read in windows that overlap by half.
    """
    base = base_for(model, base)
    for one in (model, base):
        one.require_causal("Comparing predictions")
    require_same_tokens(model, base)
    spelled = [model.prompt(text).tokens for text in (texts.ordinary() if prompts is None else prompts)]
    if not (total := sum(len(tokens) - 1 for tokens in spelled)):
        raise InputError("There is nothing to predict. Give a text of two tokens or more.")
    rows, done = list[dict[str, Any]](), 0
    for number, tokens in enumerate(spelled):
        for one in (model, base):
            one.require_embedded(tokens, "The text")
        scores = list[dict[str, Any]]([{}])
        for start, first, end in texts.windows(len(tokens), model, base):
            with part(done / total, (done := done + end - first) / total):
                scores += _compared(model, base, tokens[start:end], first - start)
        rows += [
            {"text": number, "position": position, "token": piece} | own
            for position, (piece, own) in enumerate(zip(model.tokenizer.pieces(tokens), scores, strict=True))
        ]
    sizes = {one.backend.shape.vocabulary for one in (model, base)}
    note = f"The divergence is over the {min(sizes):,} tokens that both models have."
    return stamp_both(pd.DataFrame(rows), model, base, [note] * (len(sizes) > 1))


def _compared(model: Model, base: Model, tokens: tuple[int, ...], first: int) -> Iterator[dict[str, Any]]:
    shared = min(one.backend.shape.vocabulary for one in (model, base))
    size, count = max(_CHUNK // shared, 1), len(tokens) - first
    with part(0, 0.5):
        states = [_last_states(one, tokens[:-1])[first - 1 :] for one in (model, base)]
    for start in range(0, count, size):
        with part(0.5 + 0.5 * start / count, 0.5 + 0.5 * min(start + size, count) / count):
            own, other = (
                _log_probs(one, tokens[0], found[start : start + size])
                for one, found in zip((model, base), states, strict=True)
            )
        p, q = (one[:, :shared].log_softmax(1) for one in (own, other))
        kl = (p.exp() * (p - q)).masked_fill(p == -torch.inf, 0).sum(1).clamp(min=0)
        for token, apart, now, then in zip(tokens[first + start :], kl.tolist(), own, other, strict=False):
            yield {
                "kl": apart,
                "gain": (now[token] - then[token]).item(),
                "log_prob": now[token].item(),
                "base_log_prob": then[token].item(),
                "top": model.tokenizer.decode((int(now.argmax()),)),
                "base_top": base.tokenizer.decode((int(then.argmax()),)),
            }


def _last_states(model: Model, tokens: tuple[int, ...]) -> Float[Tensor, "position width"]:
    row = Row(tokens, reads=tuple(model.sites("residual", [model.layers])), scored=False)
    return collect(model, [row], lambda _, outcome: outcome.states[0])[0]


def _log_probs(model: Model, token: int, states: Tensor) -> Float[Tensor, "position vocabulary"]:
    rows = [lens_row(model, token, state) for state in states]
    return torch.stack(collect(model, rows, lambda _, outcome: outcome.logits)).double().log_softmax(1)
