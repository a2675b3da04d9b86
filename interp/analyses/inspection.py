"""A close look at any prompt: its continuation, the logit lens and attention."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from interp.base.errors import InputError
from interp.data.tokenizer import Position
from interp.engine.batching import collect
from interp.engine.binding import bind
from interp.engine.models import Model
from interp.engine.rows import Outcome, Row
from interp.measure.lens import lens_row
from interp.measure.provenance import stamp
from interp.specs.interventions import Intervention, Site, head_name, locate


def complete(
    model: Model,
    prompts: str | Sequence[str],
    *,
    tokens: int = 8,
    top: int = 5,
    interventions: Sequence[Intervention] = (),
) -> pd.DataFrame:
    """Each prompt's tokens, its greedy continuation, and the likeliest next tokens with probabilities."""
    model.require_causal("Completing a prompt")
    encoded = [model.prompt(text) for text in ([prompts] if isinstance(prompts, str) else prompts)]
    if not encoded or min(tokens, top) < 1:
        raise InputError("Give at least one prompt, and ask for at least one token.")
    edits = bind(model, encoded, interventions)

    def describe(index: int, outcome: Outcome) -> dict[str, Any]:
        best = outcome.logits.softmax(0).topk(min(top, len(outcome.logits)))
        return {
            "prompt": encoded[index].text,
            "output": model.tokenizer.decode(outcome.decoded),
            "prompt_tokens": model.tokenizer.pieces(encoded[index].tokens),
            "output_tokens": model.tokenizer.pieces(outcome.decoded),
            "next_tokens": model.tokenizer.pieces(tuple(best.indices.tolist())),
            "next_probabilities": best.values.tolist(),
        }

    rows = [Row(prompt.tokens, own, decode=tokens) for prompt, own in zip(encoded, edits, strict=True)]
    return stamp(pd.DataFrame(collect(model, rows, describe)), model, interventions)


def logit_lens(
    model: Model,
    prompt: str,
    *,
    answer: str | None = None,
    position: Position = "last",
    interventions: Sequence[Intervention] = (),
) -> pd.DataFrame:
    """For each layer, the token that the model would predict if that layer were its last.

    With an `answer`, the rows also have the probability of its first token.
    """
    model.require_causal("The logit lens")
    encoded = model.prompt(prompt)
    row = Row(encoded.tokens, bind(model, [encoded], interventions)[0], read_at=encoded.index(position))
    tracked = {} if answer is None else {"answer": model.answer(encoded, answer)[0]}
    return stamp(read_lens(model, [row], tracked)[0], model, interventions)


def read_lens(model: Model, rows: Sequence[Row], tracked: Mapping[str, int]) -> list[pd.DataFrame]:
    sites = model.sites("residual")
    reading = [
        replace(row, reads=tuple(sites), read_at=len(row.tokens) - 1 if row.read_at is None else row.read_at)
        for row in rows
    ]
    lenses = [
        lens_row(model, row.tokens[0], state)
        for row, states in zip(rows, collect(model, reading, lambda _, outcome: outcome.states), strict=True)
        for state in states
    ]

    def describe(index: int, outcome: Outcome) -> dict[str, Any]:
        probabilities = outcome.logits.softmax(0)
        row = {
            "layer": index % len(sites),
            "token": model.tokenizer.pieces((int(probabilities.argmax()),))[0],
            "probability": probabilities.max().item(),
        }
        for name, token in tracked.items():
            row[f"{name}_probability"] = probabilities[token].item()
            row[f"{name}_rank"] = int((outcome.logits > outcome.logits[token]).sum()) + 1
        return row

    found = collect(model, lenses, describe)
    return [pd.DataFrame(found[start : start + len(sites)]) for start in range(0, len(found), len(sites))]


def attention(
    model: Model,
    prompt: str,
    *,
    layer: int | None = None,
    head: int | str | None = None,
    interventions: Sequence[Intervention] = (),
) -> pd.DataFrame:
    """The attention `weight` from each `query` token to each `key` up to it, for one head or all.

    Give a `layer`, with or without the number of a `head` in it, or only a head's name, such as "9.6".
    """
    model.require_causal("A causal attention map")
    encoded = model.prompt(prompt)
    row = Row(encoded.tokens, bind(model, [encoded], interventions)[0])
    return stamp(pattern_frame(model, row, *locate(layer, head)), model, interventions, hooked=True)


def pattern_frame(model: Model, row: Row, layer: int, head: int | None) -> pd.DataFrame:
    (site,) = model.sites("head", [layer], head)
    layer, head = site.layer, site.head
    reading = replace(row, reads=(Site("pattern", layer),))
    (pattern,) = collect(model, [reading], lambda _, outcome: outcome.states[0].tolist())
    pieces = model.tokenizer.pieces(row.tokens)
    return pd.DataFrame(
        [
            (head_name(layer, one), query, key, pieces[query], pieces[key], pattern[one][query][key])
            for one in (range(model.heads) if head is None else [head])
            for query in range(len(pieces))
            for key in range(query + 1)
        ],
        columns=["name", "query", "key", "query_token", "key_token", "weight"],
    )
