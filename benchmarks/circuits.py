"""Attention knockout and attribution patching on GPT-2, in processor time on one thread."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch

import interp
from benchmarks.arithmetic import share
from benchmarks.baselines import Lens
from benchmarks.sweeps import both
from benchmarks.timing import Line, timed
from interp.data.forms import as_form

MODEL, _FORM, _COUNT = "openai-community/gpt2", "statement", 100
_EVERY = 10  # of the pairs, one is patched exactly


def circuits() -> Iterator[Line]:
    torch.set_num_threads(1)
    model, lens = both(MODEL)
    capitals = interp.real_capitals()
    facts = [*capitals, *(interp.Fact(fact.answer, "country", fact.subject) for fact in capitals)]
    yield _knockout(model, lens, facts[:_COUNT])
    pairs = [interp.Pair(*row) for row in interp.fact_pairs(model, facts, _FORM).itertuples(index=False)]
    as_long = [pair for pair in pairs if len(lens.ids(pair.clean)) == len(lens.ids(pair.corrupt))]
    yield from _head_maps(model, lens, as_long[:_COUNT])  # TransformerLens takes no others


def _knockout(model: interp.Model, lens: Lens, facts: Sequence[interp.Fact]) -> Line:
    """Each kind of hidden token costs the loop the same, so only the subject's sweep is timed."""
    ours, frame = timed(own := partial(interp.knockout, model, facts, _FORM, window=3))
    prompts = [as_form(_FORM).fill(fact)[0] for fact in facts]
    answers = torch.tensor([lens.ids(f" {fact.answer}")[:1] for fact in facts])
    ends = [len(lens.ids(prompt)) - 1 for prompt in prompts]  # of the subject, which only "is" follows
    subjects = [
        range(end - len(lens.ids(f" {fact.subject}")), end) for fact, end in zip(facts, ends, strict=True)
    ]

    def probability(blocks: Sequence[int]) -> float:
        return lens.logits(prompts, subjects, blocks).softmax(1).gather(1, answers).mean().item()

    windows = [range(max(block - 1, 0), min(block + 2, model.layers)) for block in range(model.layers)]
    first, baseline = timed(lambda: probability(()))
    sweep, found = timed(lambda: [probability(window) / baseline - 1 for window in windows])
    apart, kinds = (frame.query("name == 'subject'")["effect"] - found).abs().max(), frame["name"].nunique()
    work = (
        f"Knockout sweep of {len(facts)} facts, against a TransformerLens loop (one sweep's time × {kinds})"
    )
    return Line(
        work, ours, first + kinds * sweep, 4, f"effects within {apart:.0e}", apart < 0.01, share(own, ours)
    )


def _head_maps(model: interp.Model, lens: Lens, pairs: Sequence[interp.Pair]) -> Iterator[Line]:
    interp.attribution_patch(model, pairs=pairs[0], verify=0)  # the first backward pass imports more of torch
    ours, frame = timed(
        estimating := partial(interp.attribution_patch, model, pairs=pairs, neurons=0, verify=0)
    )
    estimate = frame.query("component == 'head'").set_index("name")["effect"]
    work = f"Estimate of the head map of {len(pairs)} facts, against TransformerLens's"

    tokens = [[lens.ids(f" {text}")[0] for text in (pair.answer, pair.foil)] for pair in pairs]
    theirs, maps = timed(
        lambda: [
            lens.head_estimates(one.clean, one.corrupt, *own) for one, own in zip(pairs, tokens, strict=True)
        ]
    )
    change = lens.logits([pair.clean for pair in pairs]) - lens.logits([pair.corrupt for pair in pairs])
    answers, foils = change.gather(1, torch.tensor(tokens)).T
    shares = (torch.stack(maps).flatten(1) / (answers - foils)[:, None]).mean(0)
    apart = (estimate - shares.tolist()).abs().max()
    yield Line(work, ours, theirs, 1, f"effects within {apart:.0e}", apart < 0.01, share(estimating, ours))

    yield _exact(model, pairs, ours)


def _exact(model: interp.Model, pairs: Sequence[interp.Pair], ours: float) -> Line:
    """Pairs share next to no work here, so only some are timed."""
    some = pairs[::_EVERY]
    theirs, exact = timed(lambda: interp.patch_pairs(model, some, by="head"))
    estimate = interp.attribution_patch(model, pairs=some, neurons=0, verify=0).set_index("name")["effect"]
    alike = estimate.corr(exact.set_index("name")["effect"])
    work = f"The same, against our exact patching ({len(some)} facts' time × {_EVERY})"
    return Line(work, ours, theirs * _EVERY, 20, f"correlation {alike:.2f}", alike > 0.5)
