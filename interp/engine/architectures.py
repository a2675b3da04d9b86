"""What is known of each family of networks, and where a given network has its sites."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from interp.base.errors import InputError
from interp.specs.interventions import Site


@dataclass(frozen=True)
class Architecture:
    """One family. A site's field lists paths within a block, and the first that exists counts.

    The defaults are Llama's. `attention` and `mlp` are read where they are added to the stream.
    """

    pattern: tuple[str, ...] = ("self_attn",)  # computes the attention pattern
    head: tuple[str, ...] = ("self_attn.o_proj",)  # its input is the heads' outputs
    attention: tuple[str, ...] = ("self_attn",)
    neuron: tuple[str, ...] = ("mlp.down_proj",)  # its input is the neurons' activations
    mlp: tuple[str, ...] = ("mlp",)
    final: tuple[str, ...] = ("norm",)  # beside the list of blocks
    position_embedding: str | None = None  # a learned one, beside the list of blocks; else rotary
    rotary_by_layer_type: bool = False
    logit_cap: str | None = None  # the setting that holds it; attention is handed its own cap
    fast: bool = False  # the fast route is proven on it, and TransformerLens is known to hook it


_LLAMA = Architecture(fast=True)
_NORMED_OUTPUTS = replace(
    _LLAMA, attention=("post_attention_layernorm",), mlp=("post_feedforward_layernorm",)
)
_GEMMA_2 = replace(_NORMED_OUTPUTS, logit_cap="final_logit_softcapping")
_LINEAR_ATTENTION = Architecture(attention=("self_attn", "linear_attn"))

# By the `model_type` of the text model's configuration.
ARCHITECTURES = {
    "gemma": _LLAMA,
    "gemma2": _GEMMA_2,
    "gemma3_text": replace(_GEMMA_2, rotary_by_layer_type=True),
    "gemma4_text": replace(_GEMMA_2, fast=False),  # its layers share keys, and have embeddings of their own
    "gpt2": Architecture(
        pattern=("attn",),
        head=("attn.c_proj",),
        attention=("attn",),
        neuron=("mlp.c_proj",),
        final=("ln_f",),
        position_embedding="wpe",
        fast=True,
    ),
    "gpt_neox": Architecture(
        pattern=("attention",),
        head=("attention.dense",),
        attention=("attention",),
        neuron=("mlp.dense_4h_to_h",),
        final=("final_layer_norm",),
        fast=True,
    ),
    "gpt_oss": Architecture(),  # its softmax has a sink
    "llama": _LLAMA,
    "ministral3": Architecture(),  # it scales queries by their position
    "mistral": _LLAMA,
    "mixtral": _LLAMA,
    "olmo2": _NORMED_OUTPUTS,
    "olmo3": replace(_NORMED_OUTPUTS, rotary_by_layer_type=True),
    "phi": replace(_LLAMA, head=("self_attn.dense",), neuron=("mlp.fc2",), final=("final_layernorm",)),
    "phi3": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "qwen3_5_text": _LINEAR_ATTENTION,
    "qwen3_moe": _LLAMA,
    "smollm3": _LLAMA,
}

_ATTENTIONS = ("self_attn", "attn", "attention", "self_attention")
_MLPS = ("mlp", "feed_forward", "ffn", "block_sparse_moe")
# For a family without a record: the names that most give their parts.
_USUAL = Architecture(
    pattern=_ATTENTIONS,
    head=tuple(f"{a}.{b}" for a in _ATTENTIONS for b in ("o_proj", "c_proj", "dense", "out_proj")),
    attention=("post_self_attn_layernorm", *_ATTENTIONS, "linear_attn"),
    neuron=tuple(f"{a}.{b}" for a in _MLPS for b in ("down_proj", "c_proj", "dense_4h_to_h", "fc2")),
    mlp=("post_mlp_layernorm", *_MLPS),
    final=("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f", "final_norm", "layer_norm"),
)


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    width: int
    head_width: int  # the largest, where layers differ
    vocabulary: int
    context: int | None
    parameters: int


class Layout:
    """One network's sites. `paths` has the module of each that exists, with no head's or neuron's number."""

    def __init__(self, network: Any) -> None:
        config, self.blocks = network.config.get_text_config(), blocks_path(network)
        self.body, modules = self.blocks.rpartition(".")[0], dict(network.named_modules())
        self.recorded = config.model_type in ARCHITECTURES
        self.architecture = ARCHITECTURES.get(config.model_type, _USUAL)
        if not self.recorded and f"{self.blocks}.0.post_feedforward_layernorm" in modules:
            self.architecture = replace(_USUAL, attention=_NORMED_OUTPUTS.attention, mlp=_NORMED_OUTPUTS.mlp)
        layers, heads = config.num_hidden_layers, getattr(config, "num_attention_heads", 0)
        self.paths = {Site("residual", k): f"{self.blocks}.{max(k - 1, 0)}" for k in range(layers + 1)}
        parts = ("pattern", "head", "attention", "neuron", "mlp")
        sought = {Site(part, k + 1): f"{self.blocks}.{k}" for k in range(layers) for part in parts}  # type: ignore[arg-type]
        for site, parent in (sought | {Site("final", layers): self.body}).items():
            paths = (f"{parent}.{name}".lstrip(".") for name in getattr(self.architecture, site.component))
            if path := next((path for path in paths if path in modules), None):
                self.paths[site] = path
        self.modules = {site: modules[path] for site, path in self.paths.items()}
        self.unembedding = network.get_output_embeddings()
        # Of all of a layer's heads, or neurons, side by side.
        self.widths = {
            site: width
            for site, path in self.paths.items()
            if site.component in ("head", "neuron") and (width := _input_width(modules[path]))
        }
        of_heads = [width for site, width in self.widths.items() if site.component == "head"]
        self.shape = Shape(
            layers=layers,
            heads=heads,
            width=config.hidden_size,
            head_width=max(of_heads, default=config.hidden_size) // max(heads, 1),
            vocabulary=config.vocab_size,
            context=getattr(config, "max_position_embeddings", None),
            parameters=network.num_parameters(),
        )


def _input_width(linear: Any) -> int | None:
    """GPT-2's linear maps call it `nx`."""
    return getattr(linear, "in_features", None) or getattr(linear, "nx", None)


def blocks_path(network: Any) -> str:
    """The text model's largest list of a module for each layer. A vision tower may have one too."""
    config = network.config.get_text_config()
    count = config.num_hidden_layers
    lists = {n: m for n, m in network.named_modules() if isinstance(m, nn.ModuleList) and len(m) == count}
    if not lists:
        raise InputError(f"This {type(network).__name__} has no list of {count} blocks to hook.")

    def rank(name: str) -> tuple[bool, int]:
        owner = getattr(network.get_submodule(name.rpartition(".")[0]), "config", None)
        return type(owner) is type(config), sum(weight.numel() for weight in lists[name].parameters())

    return str(max(lists, key=rank))


def twin(network: Any, *, own_weights: bool = False) -> Any:
    """A frozen network that can be hooked and rebuilt without harm to this one. It shares the weights."""
    kept: dict[int, Any] = {
        id(weight): nn.Parameter(weight.detach().clone() if own_weights else weight.detach(), False)
        for weight in network.parameters()
        if type(weight) is nn.Parameter
    }
    if not own_weights:  # quantised weights are of other classes, or are buffers
        kept = {id(one): one for one in (*network.parameters(), *network.buffers())} | kept
    for module in network.modules():
        elsewhere = [getattr(vars(module).get("_hf_hook"), "weights_map", None)]  # accelerate's
        scales = [
            vars(module).get(name) for name in ("quant_state", "state") if not own_weights
        ]  # bitsandbytes's
        kept |= {id(one): one for one in (*elsewhere, *scales)}
    with torch.no_grad():
        return copy.deepcopy(network, kept).eval()
