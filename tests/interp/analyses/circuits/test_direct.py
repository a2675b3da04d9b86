"""Direct logit attribution, against the weights multiplied out by hand."""

import pytest
import torch

import interp
from interp import InputError
from tests.interp import tiny
from tests.interp.analyses.circuits.by_hand import PAIRS, difference, effect_of, mean, score
from tests.interp.reference import Change, assert_close, put, statement


def frozen(norm, whole, piece):
    """What a piece of a norm's input becomes, at the scale of the whole."""
    if isinstance(norm, torch.nn.LayerNorm):
        return (piece - piece.mean()) / (whole.var(correction=0) + norm.eps).sqrt() * norm.weight
    gain = 1 + norm.weight if "Gemma" in type(norm).__name__ else norm.weight
    return piece / (whole.square().mean() + 1e-6).sqrt() * gain


def written(plain, prompt, layer, component, channels):
    """To the logits, by some of a layer's heads' or neurons' channels."""
    block = plain.body.get_submodule(plain.names["blocks"])[layer - 1]
    linear, states = block.get_submodule(plain.names[component]), plain.states(prompt, layer, component)[-1]
    matrix = linear.weight.T if isinstance(linear, torch.nn.Linear) else linear.weight
    piece = states[channels] @ matrix[channels]
    if "norm" in (outer := plain.names["attention" if component == "head" else "mlp"]):
        piece = frozen(block.get_submodule(outer), linear(states), piece)
    final = plain.body.get_submodule(plain.names["final"])
    normed = frozen(final, plain.states(prompt, plain.layers)[-1], piece)
    return plain.network.get_output_embeddings().weight @ normed


def by_weights(plain, layer, component, channels):
    return [difference(plain, pair, written(plain, pair.clean, layer, component, channels)) for pair in PAIRS]


def total(frame):
    return frame.loc[frame["component"] != "neuron", "effect"].sum()


def test_heads_and_neurons_write_what_their_weights_say(routed):
    model, plain, _ = routed
    found, width = interp.direct_attribution(model, pairs=PAIRS, neurons=2), model.backend.shape.head_width
    for layer, head in ((1, 0), (3, 3)):
        expected = by_weights(plain, layer, "head", slice(head * width, (head + 1) * width))
        assert_close([effect_of(found, f"{layer - 1}.{head}")], [mean(expected)])
    for row in found[found["component"] == "neuron"].itertuples():
        neuron = int(row.name.partition(":")[2])
        assert_close([row.effect], [mean(by_weights(plain, row.layer, "neuron", slice(neuron, neuron + 1)))])
    before_any_cap = [plain.unembed(plain.states(pair.clean, plain.layers)[-1]) for pair in PAIRS]
    assert_close([total(found)], [mean(map(difference, [plain] * 2, PAIRS, before_any_cap))])
    assert any("caps" in note for note in found.attrs["notes"]) == ("Gemma" in type(plain.network).__name__)


def test_without_biases_the_parts_alone_add_up_and_the_neurons_make_up_their_mlp(llama):
    found = interp.direct_attribution(llama.model, pairs=PAIRS, neurons=1000)
    assert effect_of(found, "bias") == pytest.approx(0, abs=1e-4)
    assert_close([total(found)], [mean(score(llama.plain, pair, pair.clean) for pair in PAIRS)])
    neurons, mlps = (found[found["component"] == kind] for kind in ("neuron", "mlp"))
    assert_close(neurons.groupby("layer")["effect"].sum(), mlps["effect"])
    few = interp.direct_attribution(llama.model, pairs=PAIRS, neurons=3).tail(3)
    assert few["name"].tolist() == neurons.sort_values("effect", key=abs)["name"].tolist()[:-4:-1]


def test_half_precision_splits_the_difference_as_float32_does(gpt2):
    half = interp.load(gpt2.model.checkpoint.path, dtype="float16")
    found, wanted = (interp.direct_attribution(one, pairs=PAIRS, neurons=0) for one in (half, gpt2.model))
    rounding = 0.05 * wanted["effect"].abs().max()
    assert found["effect"].tolist() == pytest.approx(wanted["effect"].tolist(), abs=rounding)


def test_under_interventions_the_rows_still_add_up_with_nothing_hidden_in_the_bias(llama):
    model, plain, _ = llama
    stack = [
        interp.ablate("zero", layer=2, component="attention"),
        interp.ablate("zero", head="2.1"),
        interp.hook(torch.neg, layer=1),
    ]
    changes = [put(0.0, 2, -1, "attention"), put(0.0, 3, -1, "head", 1), Change(1, -1, torch.neg)]
    found = interp.direct_attribution(model, pairs=PAIRS, interventions=stack)
    assert_close([total(found)], [mean(score(plain, pair, pair.clean, changes) for pair in PAIRS)])
    assert_close([effect_of(found, name) for name in ("attention 2", "2.1", "bias")], [0, 0, 0])
    assert "1.0" not in found["name"].tolist()
    below = found[(found["layer"] <= 1) & (found["component"] != "neuron")]
    assert_close([effect_of(found, "interventions")], [-2 * below["effect"].sum()])


def test_a_head_up_close_has_its_tokens_and_its_attention(routed):
    model, plain, _ = routed
    found, width = interp.inspect_part(model, pairs=PAIRS, part="1.2"), model.backend.shape.head_width
    for row, pair, subject in zip(found.itertuples(), PAIRS, (" Mary", " France"), strict=True):
        logits = written(plain, pair.clean, 2, "head", slice(2 * width, 3 * width))
        assert_close([row.effect], [difference(plain, pair, logits)])
        assert row.promotes == [plain.text([token]) for token in logits.topk(5).indices.tolist()]
        assert_close(row.weights, pattern := plain.pattern(pair.clean, 2)[2, -1])
        assert_close([row.on_subject], [pattern[row.tokens.index(subject)]])


def test_a_neuron_up_close_has_its_activation_on_each_fact(gpt2):
    model, plain, facts = gpt2
    found = interp.inspect_part(model, facts, part="neuron 2:7")
    assert found["prompt"].tolist() == list(map(statement, facts))
    assert_close(found["activation"], [plain.states(statement(fact), 2, "neuron")[-1, 7] for fact in facts])


@pytest.mark.slow
def test_families_that_differ_are_split_as_far_as_they_can_be_or_refused(tmp_path):
    def found(family):
        model = interp.load(tiny.save(tmp_path / family, *tiny.build(family)), backend="nnsight")
        return interp.direct_attribution(model, pairs=PAIRS)

    assert effect_of(experts := found("mixtral"), "bias") == pytest.approx(0, abs=1e-3)
    assert "neuron" not in experts["component"].tolist()
    assert effect_of(linear := found("qwen3.5"), "bias") == pytest.approx(0, abs=1e-3)
    assert {"attention 1", "1.0"} <= set(linear["name"])
    with pytest.raises(InputError, match="not read from a plain sum"):
        found("gemma4")
