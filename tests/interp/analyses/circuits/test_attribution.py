"""Attribution patching, against autograd on plain hooks, exact patching, and TransformerLens's own."""

from functools import partial

import pytest
import torch

import interp
from interp.analyses.circuits import runs
from interp.engine.batching import collect
from tests.interp.analyses.circuits.by_hand import PAIRS, difference, effect_of, gap, mean
from tests.interp.reference import assert_close, put

SITES = {"0.1": (1, "head", 1), "2.3": (3, "head", 3), "MLP 1": (1, "mlp")}


def terms(plain, pair, site, along=None):
    """[position, width]. `along` is how far the embeddings are moved towards the clean prompt's."""
    clean, corrupt = (plain.states(prompt, *site) for prompt in (pair.clean, pair.corrupt))
    ends = [plain.states(prompt, 0) for prompt in (pair.corrupt, pair.clean)]
    changes = [] if along is None else [put(torch.lerp(*ends, along), 0, None)]
    slope = plain.gradient(pair.corrupt, partial(difference, plain, pair), *site, changes=changes)
    return (clean - corrupt) * slope / gap(plain, pair)


def test_the_estimate_is_the_change_times_the_gradient(routed):
    model, plain, _ = routed
    found = interp.attribution_patch(model, pairs=PAIRS, neurons=1, verify=0)
    for name, site in SITES.items():
        assert_close([effect_of(found, name)], [mean(terms(plain, pair, site).sum() for pair in PAIRS)])
    last = found.iloc[-1]
    neurons = mean(terms(plain, pair, (last["layer"], "neuron")).sum(0) for pair in PAIRS)
    assert last["name"] == f"neuron {last['layer']}:{neurons.abs().argmax()}"
    assert_close([last["effect"]], [neurons[neurons.abs().argmax()]])


def test_a_run_that_two_pairs_share_is_made_once_and_read_for_each(routed, monkeypatch):
    model, first, counts = routed.model, PAIRS[0], []
    earlier = first.corrupt.replace("When", "The")  # so the shared run is read from an earlier token
    pairs = [first, interp.Pair(first.corrupt, earlier, first.foil, first.answer)]
    estimate = partial(interp.attribution_patch, model, neurons=0, verify=0)
    alone = mean(estimate(pairs=pair)["effect"] for pair in pairs)
    monkeypatch.setattr(runs, "collect", lambda *given: counts.append(len(given[1])) or collect(*given))
    assert_close(estimate(pairs=pairs)["effect"], alone)
    assert sum(counts) == 3


def test_integrated_gradients_average_over_embeddings_between_the_prompts(llama):
    found = interp.attribution_patch(llama.model, pairs=PAIRS, steps=2, verify=0)
    for name, site in SITES.items():
        expected = mean(terms(llama.plain, one, site, along).sum() for one in PAIRS for along in (0.25, 0.75))
        assert_close([effect_of(found, name)], [expected])


@pytest.mark.parametrize("mode", ["restore", "break"])
def test_the_exact_column_is_that_of_patch_pairs_also_for_prompts_of_unequal_length(gpt2, mode):
    pairs = [
        PAIRS[0],
        interp.Pair("The capital of Upper Quixland is", "The capital of Peru is", "Bal", "Don"),
    ]
    given = {"mode": mode, "interventions": [interp.ablate("resample", head="0.0", position="all")]}
    found = interp.attribution_patch(gpt2.model, pairs=pairs, verify=4, **given)
    exact = interp.patch_pairs(gpt2.model, pairs, by="head", **given).set_index("name")["effect"]
    heads = found[found["component"] == "head"].set_index("name")
    checked = heads["exact"].dropna().index
    assert set(checked) == set(heads["effect"].abs().nlargest(4).index)
    assert_close(heads.loc[checked, "exact"], exact[checked])
    both = found.dropna(subset="exact")
    assert found.attrs["agreement"]["correlation"] == pytest.approx(
        torch.corrcoef(torch.tensor(both[["effect", "exact"]].to_numpy()).T)[0, 1].item()
    )


def test_facts_count_as_shares_of_their_mean_gap(gpt2):
    model, _, facts = gpt2
    pairs = [interp.Pair(*row) for row in interp.fact_pairs(model, facts).values]
    exact = interp.patch_pairs(model, pairs, by="head").set_index("name")
    found = interp.attribution_patch(model, facts, verify=12).set_index("name").loc[exact.index]
    assert_close(found["exact"], (exact["value"] - exact["corrupt"]) / (exact["clean"] - exact["corrupt"]))


@pytest.mark.slow
def test_the_estimate_is_that_of_transformer_lens(gpt2):
    from transformer_lens.tools.analysis.attribution_patching import attribution_patch

    (model, plain, _), pair = gpt2, PAIRS[0]
    clean, corrupt = (torch.tensor([plain.ids(prompt)]) for prompt in (pair.clean, pair.corrupt))
    theirs = attribution_patch(model.bridge, clean, corrupt, lambda out: difference(plain, pair, out[0, -1]))
    expected = {}
    for node, value in theirs.node_scores.items():
        if node.kind != "embed":
            name = f"MLP {node.layer + 1}" if node.head is None else f"{node.layer}.{node.head}"
            expected[name] = expected.get(name, 0) + value / gap(plain, pair)
    found = interp.attribution_patch(model, pairs=pair, neurons=0, verify=0)
    assert_close(found["effect"], [expected[name] for name in found["name"]])
