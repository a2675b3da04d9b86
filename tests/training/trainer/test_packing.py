import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from tests.interp import tiny
from training.trainer import packing
from training.trainer.packing import Target

# They share starts of several lengths; one is a start of another, and one comes twice.
TARGETS = [
    Target((5, 6, 7, 8, 9, 10), 3),
    Target((5, 6, 7, 20, 21), 3),
    Target((30, 31, 32, 33, 34, 35, 36)),
    Target((5, 6, 7, 8), 2),
    Target((5, 6, 40, 8, 9, 10), 4),
    Target((5, 6, 7, 20, 21), 3),
]


def loss_of(network, targets, packed=True):
    return packing.loss(network, packing.on_device(packing.batch_of(targets, packed=packed), network))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple), min_size=1, max_size=8))
def test_a_row_holds_each_start_once_and_a_token_sees_only_its_own(sequences):
    row, paths = packing.tree(sequences)
    assert len(row["ends"]) == len({own[:end] for own in sequences for end in range(1, len(own) + 1)})
    for own, path in zip(sequences, paths, strict=True):
        assert tuple(row["input_ids"][0, path]) == own
        assert list(row["position_ids"][0, path]) == list(range(len(own)))
        assert [at for at in range(path[-1] + 1) if path[-1] < row["ends"][at]] == path


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_loss_and_the_gradient_are_those_of_transformers_on_a_padded_batch(family, packed):
    network, _ = tiny.build(family)
    inputs = torch.tensor([one.tokens + (0,) * (7 - len(one.tokens)) for one in TARGETS])
    scored = torch.tensor([[one.first <= at < len(one.tokens) for at in range(7)] for one in TARGETS])
    expected = network(inputs, labels=inputs.masked_fill(~scored, -100)).loss
    found, weights = loss_of(network, TARGETS, packed), list(network.parameters())
    assert packing.packs(network, 7, 100)
    assert found.item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, weights) for one in (found, expected)), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_row_of_many_blocks_gives_the_gradient_of_a_padded_batch(family):
    network, _ = tiny.build(family)
    targets = [Target((5, 6, 7 + n % 2, *range(10 + n, 14 + 3 * n)), 2) for n in range(9)]
    assert packing.batch_of(targets)["input_ids"].size > 96
    packed, padded = (
        torch.autograd.grad(loss_of(network, targets, one), list(network.parameters()))
        for one in (True, False)
    )
    torch.testing.assert_close(packed, padded, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_padding_at_the_end_of_a_row_changes_no_gradient(family):
    network, _ = tiny.build(family)
    longer = packing.rounded_up(batch := packing.batch_of(TARGETS), 32)
    assert batch["input_ids"].size < longer["input_ids"].size == 32
    found, expected = (
        torch.autograd.grad(
            packing.loss(network, packing.on_device(one, network)), list(network.parameters())
        )
        for one in (longer, batch)
    )
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_a_soft_target_gives_the_divergence_from_the_teacher():
    (teacher, tokenizer), (student, _) = tiny.build("llama"), tiny.build("llama", seed=1)
    whole = packing.softened(teacher, TARGETS[2:3], len(tokenizer))
    with torch.no_grad():
        wanted, found = (
            one(torch.tensor([TARGETS[2].tokens])).logits[0, :-1].log_softmax(-1)
            for one in (teacher, student)
        )
    divergence = (wanted.exp() * (wanted - found)).sum(-1).mean().item()
    assert loss_of(student, whole).item() == pytest.approx(divergence, abs=1e-3)
    few = packing.softened(teacher, TARGETS, 3)
    assert loss_of(teacher, few).item() == pytest.approx(0, abs=1e-5)
    assert 0.01 < loss_of(student, few[2:3]).item() < divergence
    mixed = loss_of(student, [few[2], TARGETS[0]]).item()
    assert 9 * mixed == pytest.approx(
        6 * loss_of(student, few[2:3]).item() + 3 * loss_of(student, TARGETS[:1]).item(), abs=1e-3
    )


@pytest.mark.parametrize("family", ["gpt2", "qwen2"])
def test_packed_decoding_says_what_generate_says(family):
    network, _ = tiny.build(family)
    prompts = [one.tokens for one in TARGETS]
    said = packing.continuations(network, prompts, lambda index, own: len(own) > index)
    for index, prompt in enumerate(prompts):
        alone = network.generate(
            torch.tensor([prompt]), max_new_tokens=index + 1, do_sample=False, eos_token_id=None
        )
        assert said[index] == tuple(alone[0, len(prompt) :].tolist())


def test_a_short_window_and_alibi_rule_packing_out():
    assert not packing.packs(tiny.build("mistral")[0], 7, 100)
    config = transformers.BloomConfig(vocab_size=50, hidden_size=16, n_layer=1, n_head=2)
    assert not packing.packs(transformers.BloomForCausalLM(config).eval(), 7, 100)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_rounding_of_large_logits_does_not_rule_packing_out(dtype):
    network, _ = tiny.build("llama")
    network.get_output_embeddings().register_forward_hook(lambda module, given, logits: logits * 1e6)
    assert packing.packs(network.to(dtype), 7, 100)
