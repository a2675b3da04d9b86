"""Quantised and split models. The expected logits are those of plain transformers and peft."""

import copy
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import peft
import pytest
import torch
import transformers
from transformers.integrations import accelerate

import interp
from interp import InputError
from interp.base import hardware, memory
from interp.base.footprint import DoesNotFit, Footprint, as_bytes
from interp.engine import loading, quantization, splitting
from interp.engine.batching import collect
from interp.engine.holding import Holding
from interp.engine.loading import base_of
from interp.engine.rows import Row
from interp.specs.interventions import Site
from interp.store.checkpoints import TRAINED_IN, find
from tests.devices.pretend import pretend
from tests.interp import tiny
from tests.interp.reference import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
slow = partial(pytest.param, marks=pytest.mark.slow)
TOKENS = (1, 40, 7, 91, 23, 5)
LORA = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
CONFIGS = {
    "int8": {"load_in_8bit": True},
    "nf4": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
}
ROUTES = {"fast": {}, "hooks": {"fast": False}, "nnsight": {"backend": "nnsight"}}


def within(size):
    return {
        "device": "auto",
        "max_memory": {one.name: 0 for one in hardware.survey().devices} | {"cpu": size},
    }


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("base"), *tiny.build("llama"))


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    return saved_adapter(base, tmp_path_factory.mktemp("adapter"), LORA)


def saved_adapter(base, folder, config):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        peft.get_peft_model(read(base), copy.deepcopy(config)).save_pretrained(folder)
    return folder


def read(folder, kind=None, **more):
    config = transformers.BitsAndBytesConfig(**CONFIGS[kind], **more) if kind else None
    options = {"quantization_config": config} if kind else {}
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, device_map="cpu", **options
    )


def unpacked(folder, kind):
    return read(folder, kind).dequantize().float()


def plain(network):
    return network.eval()(input_ids=torch.tensor([TOKENS])).logits[0, -1].detach()


def logits(model, *others):
    return collect(model, [Row(TOKENS), *map(Row, others)], lambda _, outcome: outcome.logits)[0]


def gradients(model):
    sites = (Site("residual", 1), Site("neuron", 2), Site("head", 3))
    row = Row(TOKENS, reads=sites, metric=lambda logits: logits[7] - logits[9])
    return torch.cat([one.flatten() for one in collect(model, [row], lambda _, found: found.gradients)[0]])


def addresses(model):
    return {weight.data_ptr() for weight in model._network.parameters()}


@pytest.mark.parametrize("kind", [slow("int8"), "nf4"])
@pytest.mark.parametrize(
    ("family", "route"),
    [
        ("llama", "fast"),
        *(
            slow(*case)
            for case in [("llama", "hooks"), ("llama", "nnsight"), ("gpt2", "fast"), ("gpt2", "hooks")]
        ),
        *(slow(family, "fast") for family in ("neox", "gemma3", "mixtral", "qwen3.5")),
    ],
)
def test_a_quantised_model_computes_with_its_unpacked_weights_whatever_its_batch(
    kind, family, route, tmp_path
):
    folder = tiny.save(tmp_path, *tiny.build(family))
    model, wanted = (
        interp.load(folder, device="cpu", quantize=kind, **ROUTES[route]),
        plain(unpacked(folder, kind)),
    )
    assert (wanted - plain(read(folder))).abs().max() > 2e-3
    assert_close(logits(model), wanted)
    assert_close(logits(model, tuple(range(30, 50))), wanted)
    assert model.backend.shape.parameters == read(folder).num_parameters()
    attrs = interp.complete(model, ["Peru is"]).attrs
    assert (attrs["quantize"], attrs["dtype"]) == (kind, "float32")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONFIGS)
def test_an_adapter_runs_unmerged_on_a_base_that_is_quantised_now_or_was_before(
    kind, base, adapter, tmp_path
):
    whole = peft.PeftModel.from_pretrained(unpacked(base, kind), adapter)
    shutil.copytree(base, stored := tmp_path / "stored")
    read(base, kind).save_pretrained(stored)
    assert find(stored).quantization == kind
    exact = interp.load(whole, tokenizer=transformers.AutoTokenizer.from_pretrained(base), device="cpu")
    for options in ({"quantize": kind}, {"base": stored}, {"base": stored, "quantize": kind, "merge": True}):
        model = interp.load(adapter, device="cpu", **options)
        assert model.quantize == base_of(model).quantize == kind
        assert_close(logits(model), plain(whole))
        assert_close(gradients(model), gradients(exact))
        assert_close(logits(base_of(model)), plain(unpacked(base, kind)))
        assert addresses(base_of(model)) < addresses(model)
    assert_close(logits(interp.load(adapter, device="cpu", quantize=kind, fast=False)), plain(whole))
    assert_close(plain(model.hf_model), plain(whole))
    changes = interp.weight_changes(model)
    assert set(changes["rank_90"].dropna()) <= {1, 2} and (changes["change"] > 0).sum() == 7 * tiny.LAYERS
    with pytest.raises(InputError, match=f"already quantised as {kind}"):
        interp.load(stored, quantize="int8" if kind == "nf4" else "nf4")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("more", [{}, {"bnb_4bit_use_double_quant": True}])
def test_a_map_that_is_unpacked_in_slabs_gives_the_same_numbers(kind, more, tmp_path, monkeypatch):
    """The MLP's width is no multiple of a block's."""
    folder = tiny.save(tmp_path / "plain", *tiny.build("llama", intermediate_size=72))
    shutil.copytree(folder, stored := tmp_path / "stored")
    read(folder, kind, **more).save_pretrained(stored)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    exact = interp.load(read(stored).dequantize().float(), tokenizer=tokenizer, device="cpu")
    monkeypatch.setattr(quantization, "_SLAB", 500)
    model = interp.load(stored, device="cpu")
    assert_close(logits(model), logits(exact))
    assert_close(gradients(model), gradients(exact))
    monkeypatch.setattr(quantization, "_PACKED", 640)
    assert_close(logits(interp.load(folder, device="cpu", quantize=kind)), plain(unpacked(folder, kind)))


@pytest.mark.slow
def test_bitsandbytes_fetches_no_code_and_asks_for_none(adapter, tmp_path):
    """It would on a processor with AVX-512 for bfloat16, also for an adapter that is not quantised."""
    (tmp_path / "kernels.py").write_text("def get_kernel(*_, **__): raise SystemExit('asked the hub')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    command = [sys.executable, "-c", f"import interp; interp.load({str(adapter)!r}, device='cpu')"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_a_checkpoint_that_qlora_saved_computes_in_the_precision_that_is_asked_for(base, tmp_path):
    shutil.copytree(base, stored := tmp_path / "stored")
    half = {"bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": torch.bfloat16}
    read(base, "nf4", **half).save_pretrained(stored)
    assert_close(logits(interp.load(stored, device="cpu")), plain(read(stored).dequantize().float()))
    assert interp.load(stored, device="cpu", dtype="bfloat16").dtype == "bfloat16"


@pytest.mark.parametrize(("family", "kind"), [("neox", "nf4"), slow("llama", "int8")])
def test_a_quantised_checkpoint_in_half_precision_computes_in_float32(family, kind, tmp_path):
    folder = tiny.save(tmp_path / "whole", *tiny.build(family))
    shutil.copytree(folder, stored := tmp_path / "stored")
    config = transformers.BitsAndBytesConfig(**CONFIGS[kind])
    transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.bfloat16, device_map="cpu", quantization_config=config
    ).save_pretrained(stored)
    model = interp.load(stored, device="cpu")
    assert {one.dtype for one in model._network.parameters() if one.is_floating_point()} == {torch.float32}
    expected = logits(interp.load(folder, device="cpu", quantize=kind))
    assert (logits(model) - expected).norm() < 0.1 * expected.norm()


def test_rounding_is_never_reported_as_a_change_to_the_weights(base, adapter):
    rounded = interp.load(base, device="cpu", quantize="nf4")
    with pytest.raises(InputError, match="only an adapter can be compared"):
        interp.weight_changes(rounded, interp.load(base, device="cpu"))
    changes = interp.weight_changes(interp.load(adapter, device="cpu", quantize="nf4"))
    assert changes["rank_90"].max() == LORA.r


def test_an_adapter_that_a_repair_trained_in_nf4_says_so_on_another_base(adapter, tmp_path):
    shutil.copytree(adapter, own := tmp_path / "own")
    shutil.copy(Path(__file__).parents[2] / "fixtures" / "base-quantization-v1.json", own / TRAINED_IN)
    assert "(--quantize nf4)" in " ".join(interp.load(own, device="cpu").notes)
    assert "(--quantize nf4)" not in " ".join(interp.load(own, device="cpu", quantize="nf4").notes)


def test_limits_are_read_as_accelerate_writes_them_and_never_exceed_what_is_free(monkeypatch):
    assert Holding.of("auto", max_memory={0: "1GB", "cpu": 8e9}).limits == (
        ("cpu", 8 * 10**9),
        ("cuda:0", 10**9),
    )
    monkeypatch.setattr(memory, "free_bytes", lambda device=None: 200)
    assert max(splitting.limits({"cpu": "64GB"}).values()) == 200


@pytest.mark.parametrize(
    ("size", "route"), [("200KB", "fast"), slow(0, "fast"), slow(0, "hooks"), slow("200KB", "nnsight")]
)
def test_a_split_model_with_an_adapter_gives_the_whole_one_s_numbers(size, route, base, adapter):
    model, whole = interp.load(adapter, **within(size), **ROUTES[route]), interp.load(adapter, device="cpu")
    assert model.places == ["cpu", "disk"][size == 0 :]
    assert_close(logits(model), plain(peft.PeftModel.from_pretrained(read(base), adapter)))
    assert_close(logits(base_of(model)), plain(read(base)))
    assert_close(gradients(model), gradients(whole))
    assert interp.complete(model, ["Peru is"]).attrs["device"] == " + ".join(model.places)
    held = [one for one in base_of(model)._network.parameters() if not one.is_meta]
    assert sum(one.nbytes for one in held) <= as_bytes(size)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "neox", "gemma3", "mixtral", "gpt-oss"])
def test_other_families_run_from_the_disk_for_several_threads_at_once(family, tmp_path):
    folder = tiny.save(tmp_path, *tiny.build(family))
    model = interp.load(folder, **within("150KB"))
    assert "disk" in model.places
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(logits, [model] * 8):
            assert_close(found, plain(read(folder)))


def test_a_backward_pass_keeps_no_weight_from_the_disk(base):
    network, saved = interp.load(base, **within(0))._network, []
    states = torch.ones(1, 5, tiny.WIDTH, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda one: saved.append(one.shape) or one, lambda one: one
    ):
        total = network.model.layers[0].mlp(states).sum()
    total.backward()
    assert saved and not [shape for shape in saved if len(shape) == 2]
    assert all(weight.is_meta for weight in network.parameters())


@pytest.mark.slow
def test_a_folder_with_a_model_and_its_adapter_is_still_read_after_it_has_loaded(base, adapter, tmp_path):
    shutil.copytree(base, both := tmp_path / "both")
    shutil.copytree(adapter, both, dirs_exist_ok=True)
    assert_close(logits(interp.load(both, **within(0))), logits(interp.load(adapter, device="cpu")))


@pytest.mark.slow
@pytest.mark.parametrize("route", ["fast", "nnsight"])
def test_blocks_on_another_device_are_edited_and_read_from_the_main_one(route, base, adapter, monkeypatch):
    """The CPU stands for the first GPU, since there is only one pretend one."""
    places = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb"], "cpu")
    places |= dict.fromkeys(["model.layers.1", "model.layers.2", "lm_head"], 0)
    monkeypatch.setattr(splitting, "options", lambda *_: {"device_map": places})
    monkeypatch.setattr(accelerate, "dispatch_model", partial(accelerate.dispatch_model, main_device="cpu"))
    pair = interp.Pair("The capital of Peru is", "The capital of Japan is", "Bal", "Ken")

    def numbers(model):
        maps = [interp.patch_pairs(model, [pair], by=by)["effect"] for by in ("token", "head")]
        maps.append(interp.direct_attribution(model, pairs=[pair])["effect"])
        return torch.cat([gradients(model), *(torch.tensor(one.to_numpy(float)).float() for one in maps)])

    wanted = numbers(interp.load(adapter, device="cpu"))
    with pretend("cuda"):
        model = interp.load(adapter, device="auto", **ROUTES[route])
        assert (model.device, model.places) == ("cpu", ["cuda:0", "cpu"])
        found = numbers(model)
    torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-3, equal_nan=True)


@pytest.mark.slow
def test_what_a_gpu_cannot_hold_comes_from_the_cpu(base, adapter):
    wanted = logits(interp.load(adapter, device="cpu"))
    with pretend("cuda"):
        model = interp.load(adapter, device="auto", max_memory={"cuda:0": "150KB", "cpu": "1GB"})
        assert (model.device, model.places) == ("cuda:0", ["cuda:0", "cpu"])
        found = logits(model)
    assert_close(found, wanted)


@pytest.mark.parametrize("settings", [{"use_dora": True}, slow({"modules_to_save": ["lm_head"]})])
def test_an_adapter_that_needs_weights_from_the_disk_is_refused(settings, base, tmp_path):
    saved_adapter(base, tmp_path, peft.LoraConfig(r=2, target_modules=["v_proj"], **settings))
    with pytest.raises(InputError, match="reads or replaces weights of its base"):
        interp.load(tmp_path, **within(0))


def test_a_large_model_its_adapters_and_its_base_have_one_copy_of_the_weights(base, adapter, monkeypatch):
    assert not addresses(interp.load(adapter)) & addresses(alone := interp.load(base))
    monkeypatch.setattr(loading, "LARGE", 1000)
    monkeypatch.setattr(memory, "free_bytes", lambda device=None: 1000)
    model = interp.load(adapter)
    assert addresses(alone) == addresses(base_of(model)) < addresses(model)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [None, *CONFIGS])
def test_the_footprint_is_what_the_loaded_weights_take(kind, base):
    held = interp.load(base, device="cpu", quantize=kind).size
    assert Footprint.of(find(base).weights).bytes("float32", kind) == held


@pytest.mark.parametrize(
    ("gigabytes", "options", "words"),
    [
        (24, {"dtype": "bfloat16"}, "fits in bfloat16, which takes 16.0 GB (--dtype bfloat16)"),
        (
            16,
            {"dtype": "float32", "quantize": "int8"},
            "fits in int8 with float32, which takes 11.0 GB (--quantize int8)",
        ),
        (8, {"dtype": "bfloat16", "quantize": "nf4"}, "takes 5.9 GB (--dtype bfloat16 --quantize nf4)"),
        (6, {"dtype": "bfloat16", "quantize": "nf4"}, "just fits, with little room for a batch, in nf4"),
        (4, {"device": "auto"}, "Even in nf4 it takes 5.9 GB"),
    ],
)
def test_a_refusal_names_the_first_option_that_fits(gigabytes, options, words):
    refusal = Footprint(7 * 10**9, 10**9).refusal("big", "float32", None, "cuda:0", gigabytes * 10**9)
    assert "8,000,000,000 parameters take 32.0 GB in float32" in str(refusal) and words in str(refusal)
    assert refusal.options == options


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.7, 0.45, 0.05])
def test_the_option_that_a_refusal_names_does_load(share, tmp_path, monkeypatch):
    folder = tiny.save(tmp_path, *tiny.build("llama", intermediate_size=1024))
    free = int(share * Footprint.of(find(folder).weights).bytes("float32"))
    monkeypatch.setattr(memory, "free_bytes", lambda device=None: free)
    with pytest.raises(DoesNotFit) as refused:
        interp.load(folder, device="cpu")
    model = interp.load(folder, **{"device": "cpu"} | refused.value.options)
    assert (model.dtype, model.quantize, model.is_split) != ("float32", None, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int4"}, "Unknown quantisation 'int4'. Choose from: int8, nf4"),
        ({"quantize": "nf4", "dtype": "float64"}, "cannot compute in float64"),
        ({"max_memory": {"cpu": "1GB"}}, "goes with the device auto"),
        ({"device": "auto", "max_memory": {"cpu": "lots"}}, "'lots' is not a size"),
        ({"device": "auto", "max_memory": {"cpu": "8"}}, "with its unit"),
        ({"device": "auto", "max_memory": {"cpu": -1}}, "is not a size"),
        ({"device": "auto", "max_memory": "8GB"}, "must be a dictionary"),
        ({"device": "auto", "max_memory": {"cuda:99": "1GB"}}, "no device 'cuda:99'"),
        (within("1KB") | {"quantize": "nf4"}, "must fit on the GPUs alone, or on the CPU alone"),
    ],
)
def test_a_wrong_option_is_refused(options, message, base):
    with pytest.raises(InputError, match=message):
        interp.load(base, **options)


def test_a_missing_library_is_named(base, tmp_path, monkeypatch):
    shutil.copytree(base, folder := tmp_path / "gptq")
    config = json.loads((folder / "config.json").read_bytes())
    settings = {"quantization_config": {"quant_method": "gptq", "bits": 4}}
    (folder / "config.json").write_text(json.dumps(config | settings))
    with pytest.raises(InputError, match="pip install"):
        interp.load(folder)
    monkeypatch.setattr(quantization, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs the extra quantize"):
        interp.load(base, quantize="int8")
