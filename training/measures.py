"""Quick looks at a network in the middle of training, which need no checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from interp.facts import Facts
from interp.forms import as_form
from interp.tokenizer import Tokenizer

_TOKENS = 2048  # in a batch


@contextmanager
def _looking(network: Any) -> Iterator[None]:
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        network.train()


def pool_top1(network: Any, tokenizer: Tokenizer, facts: Facts, form: str, pool: Facts) -> float:
    """The share of facts whose answer's first token beats those of its relation's others in `pool`."""
    prompts = {fact: tokenizer.prompt(as_form(form).fill(fact)[0]) for fact in (*pool, *facts)}
    first = {fact: tokenizer.answer(prompt, fact.answer)[0] for fact, prompt in prompts.items()}
    rivals = {
        name: torch.tensor(sorted({first[f] for f in prompts if f.relation == name}))
        for name in facts.relations
    }
    wins = 0
    with _looking(network):
        for length in {len(prompts[fact].tokens) for fact in facts}:  # so that nothing is padded
            own, rows = (
                [fact for fact in facts if len(prompts[fact].tokens) == length],
                max(1, _TOKENS // length),
            )
            for batch in (own[start : start + rows] for start in range(0, len(own), rows)):
                tokens = torch.tensor([prompts[fact].tokens for fact in batch], device=network.device)
                logits = network(input_ids=tokens, logits_to_keep=1, use_cache=False).logits[:, -1].cpu()
                for fact, row in zip(batch, logits, strict=True):
                    wins += int(rivals[fact.relation][row[rivals[fact.relation]].argmax()]) == first[fact]
    return wins / len(facts)


def text_loss(network: Any, tokens: Sequence[int], row_tokens: int) -> float:
    """The mean loss on ordinary text, in whole rows as long as those of training."""
    length = min(row_tokens, len(tokens))
    rows = torch.tensor(tokens[: len(tokens) // length * length], device=network.device).view(-1, length)
    with _looking(network):
        parts = rows.split(max(1, _TOKENS // length))
        losses = [network(input_ids=part, labels=part, use_cache=False).loss * len(part) for part in parts]
    return float(torch.stack(losses).sum()) / len(rows)
