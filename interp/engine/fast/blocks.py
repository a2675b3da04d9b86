"""A network's own blocks, made ready for the fast route."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor
from transformers import AttentionInterface

from interp.engine import products
from interp.engine.architectures import Layout, twin
from interp.specs.interventions import Site

_ATTENTION = "recallscope"
_WIDE = 512


class Pass(Protocol):
    """What the blocks call on while they run."""

    needed: Tensor | None  # the places whose state after the last block is used, unless all may be

    def visit(self, point: Site, value: Tensor) -> Tensor: ...

    def attend(self, *parts: Tensor, scaling: float, window: int | None, cap: float | None) -> Tensor: ...


RUNNING: ContextVar[Pass] = ContextVar("pass")


def covers(layout: Layout, config: Any) -> bool:
    """Some rotary encodings change with the longest position of a pass."""
    config = config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = {one.get("rope_type") for one in (rope, *rope.values()) if isinstance(one, dict)}
    causal = getattr(config, "is_causal", True) and not getattr(config, "use_bidirectional_attention", False)
    return layout.architecture.fast and causal and not kinds & {"dynamic", "longrope"}


class Blocks:
    """A twin of the network whose attention and sites call on the pass that runs in this thread.

    The last MLP gets only the tokens that predict, unless one of its modules must see `every_token`.
    """

    def __init__(self, network: Any, layout: Layout, *, every_token: bool = False) -> None:
        AttentionInterface.register(_ATTENTION, _attend)
        network, self._architecture = twin(network), layout.architecture
        config = network.config.get_text_config()
        config._attn_implementation = _ATTENTION
        self.blocks = list(network.get_submodule(layout.blocks))
        self.norm = network.get_submodule(layout.paths[Site("final", len(self.blocks))])
        self.key_heads: int = getattr(config, "num_key_value_heads", config.num_attention_heads)
        self._body, self._unembedding = network.get_submodule(layout.body), network.get_output_embeddings()
        self._cap = getattr(network.config, self._architecture.logit_cap or "", None)
        self._layer_types = config.layer_types if self._architecture.rotary_by_layer_type else None
        for site, path in layout.paths.items():
            if site.component in ("attention", "mlp"):
                network.get_submodule(path).register_forward_hook(partial(_visit_output, site))
            elif site.component == "neuron":
                network.get_submodule(path).register_forward_pre_hook(partial(_visit_input, site))
        if not every_token:
            self.blocks[-1].mlp.forward = partial(_where_needed, self.blocks[-1].mlp.forward)
        products.use_one_dnn(network, _WIDE)

    def embed(
        self, tokens: Int[Tensor, " place"], positions: Int[Tensor, " place"]
    ) -> tuple[Float[Tensor, "1 place width"], list[tuple[Tensor, ...]]]:
        """The stream at layer 0, and each block's rotary encodings, if it has any."""
        stream = self._body.get_input_embeddings()(tokens[None])
        if learned := self._architecture.position_embedding:
            return stream + self._body.get_submodule(learned)(positions[None]), [()] * len(self.blocks)
        rotary = partial(self._body.rotary_emb, stream, positions[None])
        if self._layer_types is None:
            return stream, [rotary()] * len(self.blocks)
        by_type = {kind: rotary(kind) for kind in set(self._layer_types)}
        return stream, [by_type[kind] for kind in self._layer_types]

    def unembed(self, states: Float[Tensor, "place width"]) -> Float[Tensor, "place vocabulary"]:
        """Of the stream before the final norm."""
        logits: Tensor = self._unembedding(self.norm(states))
        return (logits / self._cap).tanh() * self._cap if self._cap else logits


def _where_needed(mlp: Callable[[Tensor], Tensor], states: Float[Tensor, "1 place width"]) -> Tensor:
    if (needed := RUNNING.get().needed) is None:
        return mlp(states)
    found = mlp(states[:, needed.to(states.device)])
    return found.new_zeros(states.shape).index_copy(1, needed.to(found.device), found)


def _visit_input(site: Site, _module: Any, inputs: tuple[Tensor]) -> Tensor:
    return RUNNING.get().visit(site, inputs[0])


def _visit_output(site: Site, _module: Any, _inputs: Any, output: Any) -> Any:
    visit = RUNNING.get().visit
    return (visit(site, output[0]), *output[1:]) if isinstance(output, tuple) else visit(site, output)


def _attend(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    parts = (rearrange(one, "1 head place width -> place head width") for one in (query, key, value))
    window, cap = options.get("sliding_window"), options.get("softcap")
    return RUNNING.get().attend(*parts, scaling=scaling, window=window, cap=cap), None
