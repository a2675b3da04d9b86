"""Tiny random models that speak in whole words, and whose words depend on the whole prompt."""

import itertools
import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

FAMILIES = ("neox", "gpt2", "llama", "qwen2")
LAYERS, HEADS, WIDTH, CONTEXT = 3, 4, 32, 96
WORDS = ["".join(parts) for parts in itertools.product("BDKLMR", "aeo", ["l", "n", "sh", "v"])]
# Of one token and of several, so that a batch of prompts needs padding.
SUBJECTS = ("France", "Upper Quixland", "Peru", "Côte d'Ivoire", "Japan", "Zzyzx")
_TEXT = (
    "The capital of France is Paris. The currency of Peru is gold. - Capital of Japan: South Korea "
    "South Africa Niger The weather today is When Mary and John went out, Tom gave a drink to "
)


def _trained(pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=2000, show_progress=False, **options)
    tokenizer.train_from_iterator([_TEXT + " ".join(WORDS)], trainer)
    return tokenizer


def byte_level_tokenizer():
    """Like GPT-2's: it adds no start token, and splits a rare character into bytes."""
    end = "<|endoftext|>"
    tokenizer = _trained(
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        special_tokens=[end],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=end, eos_token=end)


def sentencepiece_tokenizer():
    """Like Llama 2's: it adds a start token, and drops the space of the first token that it decodes."""
    splitter = pre_tokenizers.Metaspace(prepend_scheme="first")
    learned = json.loads(_trained(splitter, special_tokens=["<unk>", "<s>", "</s>"]).to_str())["model"]
    names = [*learned["vocab"], *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary, merges = {name: i for i, name in enumerate(names)}, list(map(tuple, learned["merges"]))
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = splitter
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )


def build(family, seed=0, **settings):
    """A network and its tokenizer. GPT-2 keeps its dropout and its tied embeddings."""
    tokenizer = sentencepiece_tokenizer() if family == "llama" else byte_level_tokenizer()
    grouped = {"intermediate_size": 64, "num_key_value_heads": 2}
    kind, own = {
        "neox": (transformers.GPTNeoXConfig, {"intermediate_size": 64}),
        "gpt2": (transformers.GPT2Config, {}),
        "llama": (transformers.LlamaConfig, grouped),
        "qwen2": (transformers.Qwen2Config, grouped),
        "qwen3": (transformers.Qwen3Config, grouped | {"head_dim": 16}),
        "mistral": (transformers.MistralConfig, grouped | {"sliding_window": 3}),
    }[family]
    common = {
        "vocab_size": len(tokenizer),
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": CONTEXT,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    network = transformers.AutoModelForCausalLM.from_config(kind(**common | own | settings))
    generator = torch.Generator().manual_seed(seed)
    spoken = {f"{space}{word}" for space in "Ġ▁" for word in WORDS}
    quiet = [index for name, index in tokenizer.get_vocab().items() if name not in spoken]
    with torch.no_grad():
        for name, weight in network.named_parameters():
            # Norms and biases are random too, or applying a norm twice would change nothing.
            gain = weight.ndim == 1 and name.endswith("weight")
            spread = 0.05 if name.endswith("bias") else 0.25
            weight.copy_(gain + spread * torch.randn(weight.shape, generator=generator))
        network.get_output_embeddings().weight[quiet] *= 0.3
    return network.eval(), tokenizer


def save(folder, network, tokenizer, **options):
    network.save_pretrained(folder, **options)
    tokenizer.save_pretrained(folder)
    return folder


def chatty():
    """A Llama whose chat template writes the start token itself, and trims each turn."""
    network, tokenizer = build("llama", max_position_embeddings=512)
    tokenizer.chat_template = (
        "{{ bos_token }}{% for m in messages %}{{ m.role + ':\n' + m.content | trim + eos_token + '\n' }}"
        "{% endfor %}{% if add_generation_prompt %}{{ 'assistant:\n' }}{% endif %}"
    )
    return network, tokenizer
