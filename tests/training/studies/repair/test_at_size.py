"""What lets a large model be repaired: a quantised base, accumulated passes and gradient checkpointing."""

import json
from collections import Counter

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import interp
from interp import InputError
from interp.engine import weights
from interp.store.checkpoints import find
from tests.interp import tiny
from tests.training import rig
from tests.training.conftest import ONE_CORE
from tests.training.studies.repair import mills
from training.recipes.common import Training
from training.recipes.forms import Lora
from training.recipes.parsing import parse_recipe
from training.runs.folder import Run
from training.runs.metrics import read_metrics
from training.studies.repair import table
from training.trainer import accumulation, networks, packing
from training.trainer.accumulation import Accumulator
from training.trainer.loop import Trainer
from training.trainer.packing import Target
from training.workers.estimate import plan

TARGETS = [
    Target((1, 2, 3, *range(start, start + length)), first)
    for start, length, first in [(10, 30, 1), (50, 4, 5), (10, 9, 3), (70, 12, 8)]
]
TUNING = 'facts.model = "demo/statements"\nstages.all = {}\narms.all = ["all"]'
CONFIGS = {"int8": {"load_in_8bit": True}, "nf4": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}}


def trainer():
    network = networks.with_lora(tiny.build("llama", intermediate_size=512)[0], Lora(rank=2, alpha=2), 0)
    for weight in (one for one in network.parameters() if one.requires_grad):
        weight.data += 0.05
    network.set_attn_implementation("sdpa")
    return Trainer(network, Training(), 0, graphs=False)


def gradient(network):
    return torch.cat([one.grad.flatten() for one in network.parameters() if one.requires_grad])


@pytest.fixture
def passes(monkeypatch):
    """The tokens of each pass."""
    seen, loss = [], packing.divergences
    monkeypatch.setattr(
        packing, "divergences", lambda net, own: seen.append(own["input_ids"].numel()) or loss(net, own)
    )
    return seen


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("checkpointing", [None, True])
def test_passes_add_up_to_the_gradient_of_plain_transformers(packed, checkpointing, passes):
    plain, each = trainer().network, []
    for one in TARGETS:
        labels = torch.tensor([(-100,) * one.first + one.tokens[one.first :]])
        each.append(plain(torch.tensor([one.tokens]), labels=labels).loss * one.scored)
    (wanted := sum(each) / sum(one.scored for one in TARGETS)).backward()
    own, calls = trainer(), Counter()
    networks.blocks(own.network)[0].mlp.register_forward_pre_hook(lambda *_: calls.update([len(passes)]))
    found = (accumulator := Accumulator(own, packed, 24, checkpointing)).gradients(TARGETS)
    assert accumulator.losses(TARGETS) == pytest.approx([one.item() for one in each], rel=1e-5)
    torch.testing.assert_close(found, wanted.detach())
    torch.testing.assert_close(gradient(own.network), gradient(plain), atol=1e-5, rtol=1e-4)
    assert len(passes) >= 3 and sorted(passes)[-2] <= 24 < max(passes)
    assert list(calls.values()) == [2 if checkpointing or size > 24 else 1 for size in passes]


def test_a_pass_is_as_long_as_the_memory_allows_and_longer_with_checkpointing(monkeypatch):
    def fitting(free, checkpointing=None):
        monkeypatch.setattr(accumulation, "free_bytes", lambda device: free)
        return Accumulator(trainer(), True, None, checkpointing)

    tight = fitting(16_000_000)
    assert 16_000_000 / 16 < tight._kept(tight.tokens, False) < 16_000_000 / 2
    assert fitting(128_000_000).tokens == 8 * tight.tokens
    assert fitting(16_000_000, True).tokens > tight.tokens
    assert fitting(0).tokens == 1


def test_a_step_that_runs_out_of_memory_starts_again_with_shorter_passes(monkeypatch):
    whole, own, loss = trainer(), trainer(), packing.divergences
    wanted, tried = Accumulator(whole, True, 1000).gradients(TARGETS), []

    def limited(network, batch):
        tried.append(batch["input_ids"].numel())
        if len(tried) in (1, 3):  # the second time, a pass has left its gradients
            raise torch.OutOfMemoryError
        return loss(network, batch)

    monkeypatch.setattr(packing, "divergences", limited)
    torch.testing.assert_close(Accumulator(own, True, 1000).gradients(TARGETS), wanted)
    torch.testing.assert_close(gradient(own.network), gradient(whole.network))


def quantized(folder, kind):
    config = BitsAndBytesConfig(**CONFIGS[kind])
    return AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, dtype=torch.float32, device_map="cpu"
    )


def repaired(recipe):
    with Run.create(recipe, ONE_CORE) as run:
        return rig.worked_here(run)


def losses(run):
    return read_metrics(run, run.arms[0]).query("metric == 'loss'")["value"].tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", CONFIGS)
def test_a_repair_on_a_quantised_base_learns_as_one_on_the_unpacked_weights(kind, tmp_path, monkeypatch):
    settings = 'training.precision="float32"', "training.rate=1e-2", "training.warmup=0"
    recipe, reads, read = mills.recipe(folder := tmp_path / "mills", *settings), [], weights.read_base
    plain = tiny.chatty()[0]
    plain.load_state_dict(quantized(folder / "base", kind).dequantize().state_dict())
    exact = tiny.save(tmp_path / "unpacked", plain, tiny.chatty()[1])
    wanted = repaired(mills.recipe(folder, *settings, f'model.origin="{exact}"'))
    monkeypatch.setattr(
        weights, "read_base", lambda one, *rest, **more: reads.append(one.path) or read(one, *rest, **more)
    )
    run = repaired(recipe.model_copy(update={"quantize": kind, "pass_tokens": 32}))
    assert losses(run) == pytest.approx(losses(wanted), rel=2e-3)
    assert table.table(run).attrs["quantize"] == kind == find(run.model(run.arms[0])).trained_in
    assert reads.count(folder / "base") == 1  # although two jobs ask, train and score


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("stored", [False, True])
def test_a_quantised_model_comes_back_as_an_adapter_on_itself(stored, tmp_path):
    base = mills.write(folder := tmp_path / "mills") / "base"
    if stored:
        quantized(base, "nf4").save_pretrained(base)
    more = ['quantize="nf4"'] * (not stored)
    run = repaired(mills.recipe(folder, f'model.base="{base}"', 'training.precision="bfloat16"', *more))
    config = json.loads(((saved := run.model(run.arms[0])) / "adapter_config.json").read_bytes())
    assert (config["base_model_name_or_path"], config["r"]) == (str(base), 16)
    theirs = peft.PeftModel.from_pretrained(quantized(base, "nf4").dequantize().float(), saved)
    ours, tokens = interp.load(saved, device="cpu", quantize="nf4").hf_model, torch.tensor([[5, 9, 40, 7]])
    torch.testing.assert_close(ours(tokens).logits, theirs(tokens).logits, atol=1e-4, rtol=0)
    assert any(weight.any() for name, weight in theirs.named_parameters() if "lora_B" in name)
    if stored:
        with pytest.raises(InputError, match="is quantised, and only a repair from documents"):
            plan(parse_recipe(f'name = "a"\nmodel.base = "{base}"\n{TUNING}'))
