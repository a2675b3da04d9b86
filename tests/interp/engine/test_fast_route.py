"""The fast route against whole passes through TransformerLens's hooks, on any rows."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import interp
from interp.engine import batching
from interp.engine.fast import blocks, route
from interp.engine.fast.plan import Plan
from interp.engine.rows import Edit, Row
from interp.specs.interventions import Site
from tests.interp import tiny
from tests.interp.reference import assert_close

SITES = st.one_of(
    st.builds(Site, st.just("residual"), st.integers(0, tiny.LAYERS), st.none(), st.none()),
    st.builds(Site, st.sampled_from(["attention", "mlp"]), st.integers(1, tiny.LAYERS), st.none(), st.none()),
    st.builds(Site, st.just("head"), st.integers(1, tiny.LAYERS), st.integers(0, tiny.HEADS - 1), st.none()),
    st.builds(Site, st.just("neuron"), st.integers(1, tiny.LAYERS), st.none(), st.integers(0, 63)),
)
PATTERNS = st.builds(
    Site, st.just("pattern"), st.integers(1, tiny.LAYERS), st.sampled_from([None, 1]), st.none()
)


def running_mean(state):
    """Its result at one token depends on those that it gets with it."""
    return state.cumsum(0) / torch.arange(1, len(state) + 1)[:, None]


@st.composite
def edits(draw, length):
    site = draw(SITES | PATTERNS)
    positions = draw(st.none() | st.lists(st.integers(0, length - 1), min_size=1, unique=True).map(tuple))
    if site.component == "pattern":
        keys = draw(st.lists(st.integers(0, length - 1), min_size=1, max_size=2))
        return Edit(site, positions, "knock_out", keys=tuple(keys))
    if draw(st.integers(0, 3)) == 0:
        return Edit(site, positions, "hook", function=running_mean)
    shape = [len(positions)] * draw(st.booleans()) if positions else []
    width = {"head": tiny.WIDTH // tiny.HEADS, "neuron": 1}.get(site.component, tiny.WIDTH)
    vector = torch.randn(*shape, width, generator=torch.Generator().manual_seed(draw(st.integers(0, 99))))
    return Edit(site, positions, draw(st.sampled_from(["replace", "add", "project_out"])), vector)


@st.composite
def sweeps(draw):
    """Few tokens and few edits, so that rows share starts, edits and what they say."""
    rows = []
    for tokens in draw(
        st.lists(st.lists(st.integers(300, 301), min_size=1, max_size=6), min_size=1, max_size=3)
    ):
        pool = st.sampled_from(draw(st.lists(edits(len(tokens)), min_size=1, max_size=4)))
        for _ in range(draw(st.integers(1, 5))):
            reads = tuple(draw(st.lists(SITES | st.just(Site("final", tiny.LAYERS)), max_size=2)))
            at, decode = draw(st.none() | st.integers(0, len(tokens) - 1)), draw(st.integers(0, 4))
            scored, start = draw(st.booleans()), draw(st.none() | st.integers(1, len(tokens)))
            own = tuple(draw(st.lists(pool, max_size=3)))
            rows.append(Row(tuple(tokens), own, reads, at, decode, scored=scored, scored_from=start))
    return rows


@pytest.mark.parametrize("name", tiny.FAMILIES)
@settings(max_examples=30)
@given(rows=sweeps())
def test_any_rows_give_what_whole_passes_give(specimens, name, rows):
    fast, plain = specimens(name).model, specimens(f"{name} on hooks").model
    assert fast.blocks and not plain.blocks
    found, expected = (batching.collect(model, rows, lambda _, outcome: outcome) for model in (fast, plain))
    for row, own, other in zip(rows, found, expected, strict=True):
        assert own.decoded == other.decoded
        assert len(own.logits) == len(other.logits) == fast.backend.shape.vocabulary * row.gives_logits
        assert len(own.log_probs) == len(other.ranks) == len(row.predicting)
        assert_close(*(torch.cat([one.logits, one.log_probs, torch.zeros(1)]) for one in (own, other)))
        for state, wanted in zip(own.states, other.states, strict=True):
            assert_close(state, wanted)


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_rows_that_gather_their_common_start_together_say_the_same(specimens, monkeypatch, name):
    monkeypatch.setattr(route, "_LONG_START", 3)
    monkeypatch.setattr(route, "_POOL", 3)
    pools, pooled = [], route._pooled
    monkeypatch.setattr(route, "_pooled", lambda *parts: pools.append(1) or pooled(*parts))
    rows = [Row((300, 301, 302, *range(20 * n, 21 * n)), decode=2 + n) for n in range(1, 8)]
    fast, plain = (
        batching.collect(specimens(one).model, rows, lambda _, outcome: outcome.decoded)
        for one in (name, f"{name} on hooks")
    )
    assert pools and fast == plain and len(set(fast)) > 1


@pytest.mark.parametrize("family", ["mistral", "qwen3"])
def test_the_other_covered_families_agree_too(tmp_path, family):
    folder = tiny.save(tmp_path, *tiny.build(family))
    pair = interp.Pair("To Mary and John", "To Tom and John", "to", "is")
    for options in ({"by": "head"}, {"component": "mlp"}, {"component": "attention"}):
        fast, plain = (
            interp.patch_pairs(interp.load(folder, fast=f), pair, **options) for f in (True, False)
        )
        assert_close(torch.tensor(fast["value"]), torch.tensor(plain["value"]))


@pytest.mark.parametrize("family", ["neox", "qwen3"])  # with biases, and without
def test_the_product_for_large_weights_gives_the_same(tmp_path, monkeypatch, family):
    monkeypatch.setattr(blocks, "_WIDE", 1)
    folder = tiny.save(tmp_path, *tiny.build(family))
    models = [interp.load(folder, fast=fast) for fast in (True, False)]
    fast, plain = (interp.complete(model, "To Mary and") for model in models)
    assert fast["output"].item() == plain["output"].item()
    assert_close(fast["next_probabilities"].item(), plain["next_probabilities"].item())
    assert_close(*(interp.states(model, ["To Mary and", "To"]) for model in models))


def test_a_hook_gets_its_whole_prompt_also_where_rows_share_it(specimens):
    hook = Edit(Site("residual", 1), None, "hook", function=running_mean)
    patch = Edit(Site("residual", 1), (2,), "add", torch.ones(tiny.WIDTH))
    rows = [Row((300, 301, 302, 303), edits) for edits in [(hook,), (hook, patch)]]
    fast, plain = (
        batching.collect(specimens(name).model, rows, lambda _, outcome: outcome.logits)
        for name in ("gpt2", "gpt2 on hooks")
    )
    assert_close(torch.stack(fast), torch.stack(plain))


def test_only_what_an_edit_can_change_is_computed():
    def patch(layer, position):
        return Edit(Site("residual", layer), (position,), "add", torch.ones(4))

    noise = patch(0, 1)
    rows = [Row((1, 2, 3, 4), edits) for edits in [(patch(2, 3),), (noise,), (noise, patch(1, 2))]]
    plan = Plan([*rows, Row((1, 2, 9))])
    clean, last_token, noised, restored, other_prompt = [0] * 4, [2], [0] * 3, [1] * 2, [0]
    assert plan.joins == clean + last_token + noised + restored + other_prompt


def test_the_last_mlp_runs_only_on_the_tokens_that_are_scored(specimens):
    model, seen = specimens("gpt2").model, []
    with model.blocks.blocks[-1].mlp.c_fc.register_forward_pre_hook(
        lambda _, own: seen.append(own[0].shape[1])
    ):
        for reads in [(), (Site("mlp", tiny.LAYERS),)]:
            batching.collect(model, [Row((300, 301, 302, 303), reads=reads, scored=True)], lambda *_: None)
    assert seen == [1, 4]
