"""Patch sweeps and heat maps on Pythia-410M."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

import interp
from benchmarks.arithmetic import share
from benchmarks.baselines import Lens, Trace
from benchmarks.timing import Line, timed
from interp.base.workspace import shipped
from interp.data.forms import as_form
from interp.store.checkpoints import find

MODEL = "EleutherAI/pythia-410m"
_KNOWN = "Country: {subject}\nCapital:", "{subject} and its capital,"  # forms in which it knows most
_GENERATED = 6  # tokens
_EVERY = 4  # of the layers of a map, one is timed in TransformerLens, where each costs the same


def _prompts(facts: interp.Facts, form: str) -> list[str]:
    return [as_form(form).fill(fact)[0] for fact in facts]


def both(name: str) -> tuple[interp.Model, Lens]:
    """After a first pass of each, which reads the weights from disk."""
    model = interp.load(name)
    lens = Lens(str(model.checkpoint.path), model.device)
    interp.complete(model, "Warm up", tokens=1)
    lens.states(["Warm up"])
    return model, lens


def sweeps() -> Iterator[Line]:
    model, lens = both(MODEL)
    yield from missing(model, lens, find("demo/statements").facts()[:100])
    real = interp.Facts(replace(fact, aliases=()) for fact in interp.real_capitals())
    yield _sweep(model, lens, real, *_KNOWN, "real", 4)


def missing(model: interp.Model, lens: Lens, invented: interp.Facts) -> Iterator[Line]:
    """A sweep over facts that the model does not know, against both baselines."""
    yield (first := _sweep(model, lens, invented, "list", "statement", "invented", 8))
    yield _generating(model, lens, invented, first.ours)


def _sweep(
    model: interp.Model, lens: Lens, facts: interp.Facts, form: str, source: str, kind: str, target: int
) -> Line:
    ours, frame = timed(
        own := partial(interp.patch, model, facts, form, source, sources=["same"], match="prefix")
    )
    answers = [fact.answer for fact in facts]
    theirs, found = timed(lambda: lens.sweep(_prompts(facts, form), answers, _prompts(facts, source)))
    # The loop knows one answer, without aliases, and misses it if the model spells it in other tokens.
    apart = round((frame["accuracy"] - found).abs().max() * len(facts))
    check = f"{frame['accuracy'].mean():.0%} hit; at most {apart} facts apart in a layer"
    work = f"Sweep of {len(facts)} {kind} capitals, against a TransformerLens loop"
    return Line(work, ours, theirs, target, check, apart <= 1, share(own, ours))


def _generating(model: interp.Model, lens: Lens, facts: interp.Facts, ours: float) -> Line:
    """Every layer costs the baseline the same, so one is timed."""
    layer = model.layers // 2
    reading, states = timed(lambda: lens.states(_prompts(facts, "statement")))
    one, texts = timed(lambda: lens.generate(_prompts(facts, "list"), states[layer], layer, _GENERATED))
    # With the baseline's own words as the answers, a patch that goes wrong, or stops too soon, misses.
    echoed = [
        replace(fact, answer=text.strip()) for fact, text in zip(facts, texts, strict=True) if text.strip()
    ]
    row = interp.patch(
        model, echoed, "list", "statement", sources=["same"], layers=[layer], match="prefix"
    ).iloc[0]
    work = f"The same, against six tokens generated without a cache (one layer's time × {len(states)})"
    check = f"{row['accuracy']:.0%} of {row['n']} texts the same, and {row['baseline']:.0%} without the patch"
    return Line(work, ours, reading + one * len(states), 50, check, row["accuracy"] >= 0.98 > row["baseline"])


def maps() -> Iterator[Line]:
    model, lens = both(MODEL)
    pair = interp.read_pairs(shipped("assets") / "name-movers.csv")[0]
    (answer,), (foil,) = (lens.ids(f" {name}") for name in (pair.answer, pair.foil))
    clean, corrupt = lens.ids(pair.clean), lens.ids(pair.corrupt)
    ours, frame = timed(own := partial(interp.patch_pairs, model, pair))
    reached = share(own, ours)
    values = torch.tensor(frame["value"].tolist()).view(-1, len(clean))[:-1]

    def line(name: str, target: int, theirs: float, gap: torch.Tensor) -> Line:
        work, apart = f"Layer × token map of {len(clean)} tokens, against {name}", gap.abs().max().item()
        return Line(
            work, ours, theirs, target, f"logit differences within {apart:.0e}", apart < 0.02, reached
        )

    some = range(0, model.layers, _EVERY)
    first, _ = timed(lambda: lens.bridge.run_with_cache(torch.tensor([clean], device=model.device)))
    theirs, found = timed(lambda: lens.heat_map(pair.clean, pair.corrupt, answer, foil, some))
    name = f"transformer_lens.patching ({len(some)} layers' time × {_EVERY})"
    yield line(name, 20, first + (theirs - first) * _EVERY, values[::_EVERY] - found)
    trace = Trace(str(model.checkpoint.path), model.device)
    trace.heat_map(clean[:1], corrupt[:1], answer, foil)
    theirs, found = timed(lambda: trace.heat_map(clean, corrupt, answer, foil))
    yield line("one nnsight trace", 3, theirs, values - found)
