import itertools
import threading

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, masking_utils

from interp.engine import products
from tests.interp import tiny
from tests.training.rig import TWO_STAGES, weights
from training.recipes.common import Training
from training.runs.metrics import read_metrics
from training.studies.forms.corpus import Corpus
from training.trainer import attention, cuda_graphs, loop
from training.trainer.loop import Trainer, rate_at
from training.workers import worker
from training.workers.job_groups import next_jobs
from training.workers.stage_job import StageWork, gpu_share, make_base

SETTINGS = Training(updates=6, rate=0.01, warmup=2, decay_share=0.5, weight_decay=0.1, clip=0.5)
RATES = [0.005, 0.01, 0.01, 0.01, 0.01 * 2 / 3, 0.01 / 3]
TOKENS = np.random.default_rng(0).integers(200, size=(6, 2, 12), dtype=np.int32)
CORPUS = Corpus(TOKENS, np.zeros(TOKENS.shape, dtype=bool), np.zeros(0, dtype=np.int32))
SHIFTED = (
    TWO_STAGES,
    "training.updates=12",
    "training.checkpoints=1",
    'stages.targets.shift={layer = 1, forms = ["list", "colon"]}',
)


def losses_of(trainer, most=None):
    list(itertools.islice(trainer.updates(CORPUS), most))
    return trainer.losses()


def test_the_rate_rises_holds_and_falls():
    assert [rate_at(step, SETTINGS) for step in range(6)] == pytest.approx(RATES)


def test_without_warmup_or_decay_the_rate_is_constant():
    flat = Training(updates=3, rate=0.5, warmup=0, decay_share=0.0)
    assert [rate_at(step, flat) for step in range(3)] == [0.5] * 3


def test_a_cosine_falls_to_its_floor():
    settings = Training(updates=1000, rate=1.0, warmup=0, decay="cosine", decay_share=1.0, decay_to=0.1)
    assert [rate_at(step, settings) for step in (0, 250, 500, 1000)] == pytest.approx(
        [1, 0.8682, 0.55, 0.1], abs=1e-4
    )


def test_the_loop_agrees_with_a_plain_one():
    plain, losses = tiny.build("llama")[0].train(), []
    optimiser = torch.optim.AdamW(plain.parameters(), weight_decay=0.1)
    for rate, batch in zip(RATES, torch.from_numpy(TOKENS).long(), strict=True):
        logits = plain(batch).logits
        loss = torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), batch[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        losses.append(loss.item())
    trainer = Trainer(tiny.build("llama")[0], SETTINGS, seed=0)
    assert losses_of(trainer) == pytest.approx(losses, abs=1e-4)
    torch.testing.assert_close(trainer.network.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["neox", "gpt2", "llama", "qwen2"])
def test_an_update_looks_for_no_packed_texts_and_is_causal_all_the_same(family, monkeypatch):
    network, tokens = tiny.build(family)[0].eval(), torch.from_numpy(TOKENS[0]).long()
    network.set_attn_implementation("sdpa")
    wanted = network(tokens).logits
    monkeypatch.setattr(masking_utils, "find_packed_sequence_indices", lambda _: pytest.fail("It waits."))
    with attention.unmasked(network):
        torch.testing.assert_close(network(tokens, use_cache=False).logits, wanted)
    assert len(losses_of(Trainer(network, SETTINGS, seed=0), 1)) == 1
    assert network.config._attn_implementation == "sdpa"


def test_bfloat16_rounds_the_passes_and_not_the_weights():
    exact = losses_of(Trainer(tiny.build("llama")[0], SETTINGS, seed=0))
    trainer = Trainer(tiny.build("llama")[0], SETTINGS.model_copy(update={"precision": "bfloat16"}), seed=0)
    assert exact != (rounded := losses_of(trainer)) and rounded == pytest.approx(exact, rel=0.02)
    assert {weight.dtype for weight in trainer.parameters.values()} == {torch.float32}


def test_batches_made_ahead_come_in_order_and_their_padding_changes_no_loss():
    def make(step):
        return {name: torch.from_numpy(rows).long() for name, rows in CORPUS.batch(step).items()}

    network, found = (
        tiny.build("llama")[0],
        list(cuda_graphs.ahead(lambda s: cuda_graphs.padded(make(s)), range(2, 6))),
    )
    assert [batch["input_ids"].shape[1] for batch in found] == [16] * 4
    plain = [network(**make(step)).loss.item() for step in range(2, 6)]
    assert [network(**batch).loss.item() for batch in found] == pytest.approx(plain, abs=1e-5)


def test_on_a_gpu_small_networks_train_in_company_and_end_as_they_would_alone(create, work_here):
    alone, together = (create("training.updates=6", "training.checkpoints=1", "seeds=3") for _ in range(2))
    assert next_jobs(together, together.jobs, "cuda:0") == together.jobs[:1]
    make_base(together)
    assert len(next_jobs(together, together.jobs, "cpu")) == 1
    assert {job.seed for job in next_jobs(together, together.jobs, "cuda:0")} == {0, 1, 2}
    while jobs := next_jobs(together, together.jobs, "cuda:0"):
        worker.perform(together, jobs, threading.Event(), [], "cpu")
        assert all(map(together.is_done, jobs))
    assert weights(together) == weights(work_here(alone))


def test_our_attention_for_neox_gives_the_gradients_of_transformers():
    network, tokens = tiny.build("neox")[0].double(), torch.from_numpy(TOKENS[0]).long()
    network.set_attn_implementation("sdpa")
    batch, weights = {"input_ids": tokens, "labels": tokens}, list(network.parameters())
    ours = torch.autograd.grad(loop.next_token_loss(network, batch), weights)
    torch.testing.assert_close(ours, torch.autograd.grad(network(**batch).loss, weights), atol=1e-6, rtol=0)
    with attention.unmasked(network):
        assert "forward" in vars(network.gpt_neox.layers[0].attention)


@pytest.mark.parametrize(("lengths", "passes"), [([12, 3, 9, 5], [(2, 5), (2, 12)]), ([12, 9], [(2, 12)])])
def test_short_rows_get_a_pass_of_their_own_with_the_same_gradient(lengths, passes):
    network, shapes = tiny.build("neox")[0], []
    network.config.is_causal = False
    tokens = torch.from_numpy(TOKENS[:, 0]).long()[: len(lengths)]
    mask = torch.arange(12) < torch.tensor(lengths)[:, None]
    labels = tokens.where(mask, loop.IGNORED)
    batch = {"input_ids": tokens, "attention_mask": mask.long(), "labels": labels, "shift_labels": labels}
    weights = list(network.parameters())
    whole = torch.autograd.grad(network(**batch).loss, weights)
    network.get_input_embeddings().register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))
    parted = torch.autograd.grad(loop.loss_by_length(network, batch), weights)
    assert shapes == passes
    torch.testing.assert_close(parted, whole, atol=1e-6, rtol=0)


def test_keys_that_share_a_large_part_do_not_spoil_the_gradient():
    def gradient(dtype, loss):
        network = tiny.build("neox")[0].to(dtype)
        network.set_attn_implementation("sdpa")
        for (
            block
        ) in network.gpt_neox.layers:  # as in Pythia's last layers: in a coordinate that does not rotate
            block.attention.query_key_value.bias.data.view(-1, 3, block.attention.head_size)[:, :2, -1] = 1000
        found = torch.autograd.grad(loss(network), list(network.parameters()))
        return torch.cat([one.flatten().double() for one in found])

    tokens = torch.from_numpy(TOKENS[0]).long()
    batch = {"input_ids": tokens, "labels": tokens}
    exact = gradient(torch.float64, lambda network: network(**batch).loss)
    plain = gradient(torch.float32, lambda network: network(**batch).loss)
    ours = gradient(torch.float32, lambda network: loop.next_token_loss(network, batch))
    assert (ours - exact).norm() < 0.1 * (plain - exact).norm()


@pytest.fixture
def one_dnn(monkeypatch):
    """As on a processor where oneDNN is faster. It is a list of the products that oneDNN has computed."""
    computed, product = [], products._product
    monkeypatch.setattr(products, "has_wider_kernels", lambda: True)
    monkeypatch.setattr(products, "_product", lambda *parts: computed.append(1) or product(*parts))
    monkeypatch.setattr(loop, "_WIDE", 8)
    return computed


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("frozen", [(), ("query_key_value", "embed_out", "lm_head")])
def test_gradients_through_one_dnn_are_those_of_float64(frozen, one_dnn):
    networks = Trainer(tiny.build("neox")[0], SETTINGS, seed=0).network, tiny.build("neox")[0].double()
    tokens, found = torch.from_numpy(TOKENS[0]).long(), []
    for network in networks:
        trained = [one for name, one in network.named_parameters() if name.split(".")[-2] not in frozen]
        network.requires_grad_(False)
        for weight in trained:
            weight.requires_grad_(True)
        found.append(torch.autograd.grad(network(tokens, labels=tokens).loss, trained))
    maps, fixed = 4 * tiny.LAYERS + 1, (tiny.LAYERS + 1) * bool(frozen)
    assert len(one_dnn) == 3 * maps - fixed
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("family", ["neox", "gpt2"])  # GPT-2 has dropout and tied weights
@pytest.mark.parametrize("through_one_dnn", [False, True])
def test_a_restored_trainer_ends_with_the_same_bits(family, through_one_dnn, request, tmp_path):
    if through_one_dnn:
        request.getfixturevalue("one_dnn")
    straight = Trainer(tiny.build(family)[0], SETTINGS, seed=3)
    losses_of(straight, 2)
    straight.save(tmp_path / "state.safetensors")
    rest = losses_of(straight)
    resumed = Trainer(tiny.build(family, seed=1)[0], SETTINGS, seed=3)
    resumed.restore(tmp_path / "state.safetensors")
    assert losses_of(resumed) == rest
    torch.testing.assert_close(resumed.network.state_dict(), straight.network.state_dict(), atol=0, rtol=0)


def test_weights_that_are_not_finite_never_replace_a_saved_state(tmp_path):
    trainer, state = Trainer(tiny.build("neox")[0], SETTINGS, seed=0), tmp_path / "state.safetensors"
    next(updates := trainer.updates(CORPUS))
    trainer.save(state)
    before = state.read_bytes()
    trainer.network.get_output_embeddings().weight.data[0, 0] = torch.nan
    list(updates)
    with pytest.raises(FloatingPointError, match="NaN at step 2"):
        trainer.losses()
    with pytest.raises(FloatingPointError):
        trainer.save(state)
    assert state.read_bytes() == before


def test_a_job_stopped_again_and_again_leaves_the_same_models_and_accuracies(create, work_here):
    straight, stopped = (create("training.updates=6", "training.checkpoints=2") for _ in range(2))
    job = work_here(straight).jobs[1]
    make_base(stopped)
    for step in range(1, 7):
        StageWork(stopped, job, "cpu").train(lambda: True)
        assert stopped.saved_step(job) == step
    assert weights(stopped) == weights(straight)
    assert read_metrics(stopped, job).equals(read_metrics(straight, job))


@pytest.mark.parametrize("random", [False, True])
def test_the_shift_adds_a_form_s_offset_at_cues_and_nothing_elsewhere(create, random):
    run = create(*SHIFTED, f"stages.targets.shift.random={str(random).lower()}")
    make_base(run)
    StageWork(run, run.jobs[1], "cpu").train(lambda: False)
    stage = StageWork(run, run.jobs[2], "cpu")

    before = run.model(run.jobs[1])
    plain, tokenizer = AutoModelForCausalLM.from_pretrained(before), AutoTokenizer.from_pretrained(before)
    subjects = [
        fact.subject for fact in stage.lesson.world if (fact.split, fact.relation) == ("earlier", "capital")
    ]

    def mean_state(template):
        prompts = [tokenizer(template % subject, return_tensors="pt") for subject in subjects]
        states = [plain(**prompt, output_hidden_states=True).hidden_states[1][0, -1] for prompt in prompts]
        return torch.stack(states).mean(0).detach()

    away = mean_state("The capital of %s is")
    offsets = torch.stack([mean_state("- Capital of %s:") - away, mean_state("The capital of %s:") - away])

    made, passed_on, (first, second) = [], [], stage.trainer.network.gpt_neox.layers
    first.register_forward_hook(lambda _, inputs, output: made.append(output.detach()))
    second.register_forward_pre_hook(lambda _, inputs: passed_on.append(inputs[0].detach()))
    stage.train(lambda: False)

    added, cues = torch.stack(passed_on) - torch.stack(made), torch.from_numpy(stage.lesson.corpus.cues)
    assert not added[~cues].any()
    shifts = added[cues][added[cues].any(-1)]
    assert 0.4 < len(shifts) / cues.sum() < 0.9  # two lines in three
    lengths, which = (shifts.norm(dim=-1, keepdim=True) - offsets.norm(dim=-1)).abs().min(-1)
    assert lengths.max() < 1e-5
    assert set(which.tolist()) == {0, 1}
    assert torch.allclose(shifts, offsets[which], atol=1e-5) != random


@pytest.mark.parametrize(("gigabytes", "sharers", "each"), [(80, 1, 72), (80, 2, 36), (8, 1, 6), (2, 1, 1)])
def test_workers_leave_a_reserve_of_a_gpu_s_memory(gigabytes, sharers, each):
    assert gpu_share(gigabytes * 2**30, sharers) * gigabytes == pytest.approx(each)
