import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import BloomConfig, BloomForCausalLM, Gemma3Config, Gemma3ForConditionalGeneration

import interp
from interp import InputError
from interp.base import memory
from interp.engine import batching
from interp.engine.rows import Row
from tests.interp import tiny
from tests.interp.reference import Change, Plain, assert_close

PROMPT = "The capital of Quixland is"


def logits(model, prompt=PROMPT):
    return batching.collect(model, [Row(model.prompt(prompt).tokens)], lambda _, outcome: outcome.logits)[0]


def rewrite_weights(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


def rewrite_config(folder, **settings):
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | settings)
    )


@pytest.fixture
def folder(tmp_path, llama):
    return shutil.copytree(llama.model.checkpoint.path, tmp_path / "model")


@pytest.mark.parametrize("name", tiny.FAMILIES)
@pytest.mark.parametrize("tied", [True, False])
def test_a_sharded_folder_with_added_tokens_gives_the_logits_of_the_network_saved(tmp_path, name, tied):
    network, tokenizer = tiny.build(name, tie_word_embeddings=tied)
    tokenizer.add_tokens(["Quixland"])
    network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
    tiny.save(tmp_path, network, tokenizer, max_shard_size="60KB")
    model = interp.load(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert "Quixland" in model.tokens(PROMPT)
    assert_close(logits(model), Plain(tmp_path, network).logits(PROMPT))


def adapt(base, targets, **options):
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False, **options)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return peft.get_peft_model(base, config)


@pytest.mark.parametrize(
    ("name", "target"), [("neox", "query_key_value"), ("gpt2", "c_attn"), ("llama", "v_proj")]
)
def test_a_lora_adapter_gives_the_logits_that_peft_gives_also_on_a_fused_map(
    specimens, tmp_path, name, target
):
    base = specimens(name).model.checkpoint.path
    adapted = adapt(Plain(base).network, [target], fan_in_fan_out=name == "gpt2")
    adapted.save_pretrained(tmp_path)
    expected = Plain(base, adapted).logits(PROMPT)
    assert (expected - specimens(name).plain.logits(PROMPT)).abs().max() > 0.1
    assert_close(logits(interp.load(tmp_path)), expected)


def test_an_adapter_that_added_tokens_brings_their_embeddings(folder, tmp_path):
    plain = Plain(folder)
    plain.tokenizer.add_tokens(["Quixland"])
    plain.network.resize_token_embeddings(len(plain.tokenizer), mean_resizing=False)
    adapted = adapt(plain.network, ["v_proj"])
    adapter = tiny.save(tmp_path / "adapter", adapted, plain.tokenizer, save_embedding_layers=True)
    assert_close(logits(interp.load(adapter)), Plain(adapter, adapted).logits(PROMPT))


@pytest.mark.filterwarnings("ignore:Found unexpected adapter keys")
def test_an_adapter_with_weights_that_its_base_has_no_place_for_is_refused(folder, tmp_path):
    adapt(Plain(folder).network, ["q_proj", "v_proj"]).save_pretrained(tmp_path / "adapter")
    settings = tmp_path / "adapter" / "adapter_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"target_modules": ["q_proj"]}))
    with pytest.raises(InputError, match="v_proj"):
        interp.load(tmp_path / "adapter")


def test_weights_saved_from_a_compiled_model_are_refused(folder):
    rewrite_weights(folder, lambda weights: {f"_orig_mod.{key}": value for key, value in weights.items()})
    with pytest.raises(InputError, match="would be random"):
        interp.load(folder)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"intermediate_size": 48}, "mlp"),
        ({"num_hidden_layers": 4}, r"layers\.3"),
        ({"num_hidden_layers": 2}, r"layers\.2"),
    ],
)
def test_weights_that_do_not_fit_the_configuration_are_refused(folder, settings, named):
    rewrite_config(folder, **settings)
    with pytest.raises(InputError, match=named):
        interp.load(folder)


def test_a_value_head_or_an_old_buffer_beside_the_weights_does_no_harm(folder, llama):
    extra = {"v_head.weight": torch.ones(1, 32), "model.layers.0.self_attn.masked_bias": torch.ones(1)}
    rewrite_weights(folder, lambda weights: weights | extra)
    assert_close(logits(interp.load(folder)), llama.plain.logits(PROMPT))


def test_a_float16_file_is_analysed_in_float32_unless_the_user_says_otherwise(tmp_path):
    network, tokenizer = tiny.build("neox")
    tiny.save(tmp_path, network.half(), tokenizer)
    expected = Plain(tmp_path).logits(PROMPT)
    assert_close(logits(interp.load(tmp_path)), expected)
    coarse = interp.load(tmp_path, dtype="bfloat16")
    assert 5e-3 < (logits(coarse) - expected).abs().max() < 1
    assert interp.complete(coarse, PROMPT).attrs["dtype"] == "bfloat16"


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_padding_and_interventions_work_in_another_precision(family, dtype):
    stack = [interp.Intervention(operation="project_out", layer=1, vector=range(32), position="all")]
    prompts = ["a", PROMPT]
    found = interp.states(interp.load(family.model.name, dtype=dtype), prompts, interventions=stack)
    expected = interp.states(family.model, prompts, interventions=stack)
    assert (found - expected).norm() < 0.03 * expected.norm()


def test_a_nan_is_reported_by_every_kind_of_analysis(folder, llama):
    rewrite_weights(folder, lambda weights: weights | {"model.norm.weight": torch.full([32], torch.nan)})
    model = interp.load(folder)
    for analysis in (
        lambda: interp.evaluate(model, llama.facts),
        lambda: interp.similarity(model, llama.facts, "statement", "list"),
        lambda: interp.patch_pairs(model, interp.Pair("To Mary", "To Tom", "to", "is")),
    ):
        with pytest.raises(InputError, match="produced NaN"):
            analysis()


def test_an_overflow_in_float16_points_to_float32(llama):
    stack = [interp.Intervention(operation="add", layer=1, vector=[1e6] * 32)]
    with pytest.raises(InputError, match="weaker intervention, or run it in float32"):
        interp.complete(interp.load(llama.model.name, dtype="float16"), PROMPT, interventions=stack)


def test_a_pickle_loads_only_when_allowed(folder, llama):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="--allow-pickle"):
        interp.load(folder)
    assert_close(logits(interp.load(folder, allow_pickle=True)), llama.plain.logits(PROMPT))


def test_code_in_a_models_folder_is_never_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    rewrite_config(folder, model_type="own", auto_map=classes)
    with pytest.raises(InputError, match="needs code of its own"):
        interp.load(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("claimed", ["InternLM2", "OpenELM", "MiniCPM"])
def test_code_that_an_adapter_of_transformer_lens_would_import_is_never_run(folder, llama, claimed):
    (folder / f"modeling_{claimed.lower()}.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    rewrite_config(folder, architectures=[f"{claimed}ForCausalLM"])
    model = interp.load(folder, fast=False)
    assert_close(logits(model), llama.plain.logits(PROMPT))
    assert not (folder / "ran").exists()


def test_a_multimodal_model_without_processor_files_installs_nothing(tmp_path, monkeypatch):
    tokenizer, started = tiny.sentencepiece_tokenizer(), []
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = size | {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 16}
    config = Gemma3Config(text_config=text, vision_config=size | {"image_size": 32, "patch_size": 2})
    network = Gemma3ForConditionalGeneration(config).eval()
    tiny.save(tmp_path, network, tokenizer)
    monkeypatch.setattr("subprocess.check_call", lambda command, **_: started.append(command))
    model = interp.load(tmp_path, fast=False)
    expected = network(**tokenizer(PROMPT, return_tensors="pt")).logits[0, -1].detach()
    assert_close(logits(model), expected)
    assert (model.backend.name, started) == ("transformer-lens", [])


@pytest.mark.parametrize(
    "file", ["config.json", "model.safetensors", "tokenizer.json", "adapter_config.json"]
)
def test_a_damaged_file_is_one_clear_error(folder, file):
    if file == "adapter_config.json":
        (folder / "config.json").unlink()
    (folder / file).write_text('{"cut": ')
    with pytest.raises(InputError, match=r"does not load|damaged"):
        interp.load(folder)


def test_a_folder_without_a_tokenizer_says_how_to_add_one(folder):
    for file in folder.glob("token*"):
        file.unlink()
    with pytest.raises(InputError, match=r"tokenizer\.save_pretrained"):
        interp.load(folder)


def test_a_token_without_an_embedding_says_to_resize(folder):
    tokenizer = Plain(folder).tokenizer
    tokenizer.add_tokens(["Quixland"])
    tokenizer.save_pretrained(folder)
    model = interp.load(folder)
    for analysis in (
        lambda: interp.complete(model, PROMPT),
        lambda: interp.evaluate(model, [interp.Fact("Peru", "capital", "Quixland")], ["Of {subject}:\n"]),
        lambda: interp.logit_lens(model, "Peru:\n", answer="Quixland"),
        lambda: interp.patch_pairs(model, interp.Pair("Peru:\n", "Japan:\n", "Quixland", "to")),
    ):
        with pytest.raises(InputError, match="resize_token_embeddings"):
            analysis()


def test_a_model_that_is_not_causal_and_has_no_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="not causal"):
        interp.load(tiny.save(tmp_path, *tiny.build("neox", is_causal=False)))


def test_what_transformer_lens_cannot_hook_runs_on_nnsight_and_says_so(tmp_path):
    folder = tiny.save(tmp_path, *tiny.build("neox", attention_bias=False))
    said = interp.complete(
        interp.load(folder), PROMPT, interventions=[interp.ablate("zero", layer=2, component="mlp")]
    )
    assert said["output"].item() == Plain(folder).say(
        PROMPT, 8, [Change(2, Plain(folder).index(PROMPT, "last"), torch.zeros_like, "mlp")]
    )
    assert said.attrs["backend"] == "nnsight"
    assert "runs on nnsight" in said.attrs["notes"][0]


def test_nnsight_refuses_a_part_whose_output_is_the_whole_stream(tmp_path):
    tokenizer = tiny.byte_level_tokenizer()
    network = BloomForCausalLM(BloomConfig(vocab_size=len(tokenizer), hidden_size=16, n_layer=2, n_head=2))
    model = interp.load(tiny.save(tmp_path, network, tokenizer), backend="nnsight")
    assert interp.states(model, [PROMPT]).shape == (1, 3, 16)
    with pytest.raises(InputError, match="does not expose the mlp site"):
        interp.states(model, [PROMPT], component="mlp")


@pytest.mark.parametrize("lora", [False, True])
def test_a_model_in_memory_is_analysed_as_it_is_and_left_unharmed(folder, tmp_path, lora):
    plain = Plain(folder)
    network = adapt(plain.network, ["v_proj"]) if lora else plain.network
    expected = Plain(folder, network).logits(PROMPT)
    network.train()
    before = {name: (weight.clone(), weight.requires_grad) for name, weight in network.named_parameters()}
    model = interp.load(network, tokenizer=plain.tokenizer)
    interp.attention(model, PROMPT, layer=1)  # which needs TransformerLens
    assert network.training
    for name, weight in network.named_parameters():
        assert torch.equal(weight, before[name][0]) and weight.requires_grad == before[name][1]
        weight.data += 1  # the user trains on
    network.save_pretrained(tmp_path / "saved")
    assert_close(logits(model), expected)
    assert interp.load(network, tokenizer=plain.tokenizer).fingerprint != model.fingerprint
    with pytest.raises(InputError, match="with its tokenizer"):
        interp.load(network)


def test_a_trainers_folder_opens_on_its_last_checkpoint_with_the_tokenizer_above(tmp_path):
    for step in (500, 1000):
        network, tokenizer = tiny.build("llama", seed=step)
        network.save_pretrained(tmp_path / "out" / f"checkpoint-{step}")
    with pytest.raises(InputError, match="--base"):
        interp.load(tmp_path / "out")
    base = tiny.save(tmp_path / "base", *tiny.build("llama"))
    expected = Plain(base, network).logits(PROMPT)
    assert_close(logits(interp.load(tmp_path / "out", base=base)), expected)
    tokenizer.save_pretrained(tmp_path / "out")
    model = interp.load(tmp_path / "out")
    assert model.name.endswith("checkpoint-1000")
    assert_close(logits(model), expected)


def test_an_adapter_whose_base_has_moved_loads_once_that_is_named(folder, tmp_path):
    (adapted := adapt(Plain(folder).network, ["v_proj"])).save_pretrained(tmp_path / "adapter")
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"is an adapter, and needs its base \(--base"):
        interp.load(tmp_path / "adapter")
    assert_close(logits(interp.load(tmp_path / "adapter", base=moved)), Plain(moved, adapted).logits(PROMPT))


def test_a_model_that_will_not_fit_is_refused_with_the_numbers(llama, folder, monkeypatch):
    count = llama.plain.network.num_parameters()
    monkeypatch.setattr(memory, "free_bytes", lambda device=None: 3 * count)
    with pytest.raises(InputError, match=f"its {count:,} parameters take 1 MB in float32.*bfloat16"):
        interp.load(folder)
    assert interp.load(folder, dtype="bfloat16").dtype == "bfloat16"


def test_the_fingerprint_follows_the_contents_and_not_the_path(folder, llama):
    fingerprints = [interp.load(folder).fingerprint]
    rewrite_weights(folder, lambda weights: weights | {"model.norm.weight": torch.ones(32)})
    fingerprints.append(interp.load(folder).fingerprint)
    rewrite_config(folder, rms_norm_eps=0.1)
    fingerprints.append(interp.load(folder).fingerprint)
    assert fingerprints[0] == llama.model.fingerprint
    assert len(set(fingerprints)) == 3
