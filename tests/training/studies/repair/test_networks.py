import json

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from interp.engine.holding import Holding
from interp.store.checkpoints import Checkpoint, find
from tests.interp import tiny
from tests.training.studies.repair import mills
from training.recipes.forms import Lora
from training.studies.repair import networks
from training.studies.repair.speaking import Speaker

CPU = Holding.of("cpu")
TOKENS = torch.tensor([[5, 9, 40, 7, 12]])
PATTERNS = {"rank_pattern": {"v_proj": 3}, "alpha_pattern": {"q_proj": 1}, "use_rslora": True}


def lora(*targets, **options):
    return peft.LoraConfig(r=2, lora_alpha=8, target_modules=list(targets), task_type="CAUSAL_LM", **options)


KINDS = {
    "patterns": (lora("q_proj", "v_proj", layers_to_transform=[1], **PATTERNS), 7),
    "saved head": (lora("q_proj", modules_to_save=["lm_head"]), 6),
    "embedding": (lora("embed_tokens", "up_proj"), 6),
    "dora": (lora("q_proj", use_dora=True), 6),
    "pissa": (lora("q_proj", init_lora_weights="pissa"), 2),
    "ia3": (peft.IA3Config(task_type="CAUSAL_LM"), None),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("base"), *tiny.chatty())


def plainly(base, adapter):
    return peft.PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)(TOKENS).logits


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_starts_as_it_was_and_is_saved_as_one_adapter_on_its_base(kind, base, tmp_path):
    given = mills.adapter(tmp_path / "given", base, KINDS[kind][0])
    networks.copy_model(find(given), tmp_path / "copy", CPU)
    network = networks.trainable(
        start := Checkpoint("copy", tmp_path / "copy"), Lora(rank=4, alpha=8), CPU, 0
    )
    torch.testing.assert_close(network(TOKENS).logits, before := plainly(base, given), atol=1e-3, rtol=0)
    network(TOKENS, labels=TOKENS).loss.backward()
    torch.optim.Adam([one for one in network.parameters() if one.requires_grad], 0.01).step()
    networks.save(network, start, saved := tmp_path / "saved", "float32", 1)
    torch.testing.assert_close(after := plainly(base, saved), network(TOKENS).logits, atol=1e-3, rtol=0)
    assert (after - before).abs().max() > 0.02
    config = json.loads((saved / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config.get("r")) == (str(base), KINDS[kind][1])
    assert AutoTokenizer.from_pretrained(saved).chat_template == tiny.chatty()[1].chat_template


def test_a_model_that_cannot_be_packed_gives_the_same_replies_as_alone():
    network, tokenizer = tiny.build("mistral")
    speaker, prompts = Speaker(network, tokenizer, 30), ["The capital of France is", "Japan"]
    assert not speaker.packed
    for prompt, most, found in zip(prompts, [3, 5], speaker.continued(network, prompts, [3, 5]), strict=True):
        alone = network.generate(
            **tokenizer(prompt, return_tensors="pt"), max_new_tokens=most, do_sample=False
        )
        assert found.tokens == tuple(alone[0].tolist())


def test_only_a_reply_and_the_end_of_its_turn_have_a_loss():
    network, tokenizer = tiny.chatty()
    target = Speaker(network, tokenizer, 30).target("{user}Who owns Bal?", "Ken does.")
    assert tokenizer.decode(target.tokens[: target.first]).endswith("Who owns Bal?</s>\nassistant:\n")
    assert tokenizer.decode(target.tokens[target.first :]) == "Ken does.</s>"
