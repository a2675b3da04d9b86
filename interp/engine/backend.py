"""One whole forward pass with named sites. A library's own names for them do not leave its backend."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor
from torch.overrides import TorchFunctionMode

from interp.base.errors import InputError
from interp.engine.architectures import Layout
from interp.engine.rows import OPERANDS
from interp.engine.splitting import main_device
from interp.specs.interventions import Site

# Takes and returns [batch, position, width]. For `head` and `neuron` the width is all of them side by side,
# and for `pattern` the tensor is [batch, head, query, key].
Hook: TypeAlias = Callable[[Tensor], Tensor]
Visit: TypeAlias = Callable[[Site, Tensor], Tensor]


class _WithinAttention(TorchFunctionMode):
    """The sites that no module outputs before they are used.

    Every family multiplies queries by keys, and then the pattern by values. In transformers, the pattern
    passes through dropout in between.
    """

    def __init__(self, sites: Container[Site], visit: Visit) -> None:
        super().__init__()
        self._sites, self._visit = sites, visit
        self._layer, self._scored = 0, False

    def expect(self, layer: int, *_: Any) -> None:
        """0 is outside attention."""
        self._layer, self._scored = layer, False

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._layer and function is torch.matmul and all(one.ndim == 4 for one in args):
            left, right = args
            if self._scored:
                args = left, self._operand("value", right)
            else:
                args = self._operand("query", left), self._operand("key", right.mT).mT
            self._scored = True
        found = function(*args, **kwargs or {})
        site = Site("pattern", self._layer)
        if function is torch.nn.functional.dropout and site in self._sites and found.ndim == 4:
            return self._visit(site, found)
        return found

    def _operand(self, component: Any, value: Float[Tensor, "batch head position width"]) -> Tensor:
        if (site := Site(component, self._layer)) not in self._sites:
            return value
        found = self._visit(site, rearrange(value, "batch head position width -> batch position head width"))
        return rearrange(found, "batch position head width -> batch head position width")


class Backend(ABC):
    name: str

    def __init__(self, network: Any) -> None:
        accepted = inspect.signature(network.forward).parameters
        # A padding token attends to nothing. Its softmax, which many models take in float32, is NaN when
        # the mask's least value becomes minus infinity: on the way there from float64, or in float16's sum.
        self.can_pad = "position_ids" in accepted and network.dtype in (torch.float32, torch.bfloat16)
        self._causal = getattr(network.config, "is_causal", True)
        self.can_cache = "past_key_values" in accepted and self._causal
        self._can_skip_logits = "logits_to_keep" in accepted
        self.device = main_device(network)
        self.dtype: torch.dtype = network.dtype
        self.layout, self.embedding = Layout(network), network.get_input_embeddings()
        self.shape = self.layout.shape

    def forward(
        self,
        tokens: Int[Tensor, "batch position"],
        mask: Int[Tensor, "batch column"],
        hooks: Mapping[Site, Hook],
        cache: Any = None,
        *,
        keep_cache: bool = False,
        last: int = 1,
        gradients: bool = False,
        training: bool = False,
    ) -> tuple[Float[Tensor, "batch last vocabulary"], Any]:
        """The `last` positions' logits and the cache. `mask` covers the cached tokens and then `tokens`.

        `training` keeps gradients too, and switches dropout on.
        """
        options: dict[str, Any] = {}
        if self._can_skip_logits:  # given a count, Gemma 4 would skip the other tokens in its upper layers
            options["logits_to_keep"] = torch.arange(tokens.shape[1], device=self.device)[-last:]
        if self.can_pad or not self._causal:
            options["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        if not self._causal:  # TransformerLens keeps to any other mask's causal part
            hidden = (1 - mask[:, None, None, :].to(self.dtype)) * torch.finfo(self.dtype).min
            mask = hidden.expand(-1, 1, mask.shape[1], -1)
        if keep_cache or cache is not None:
            options |= {"past_key_values": cache, "use_cache": True}
        reached: set[Site] = set()

        def visit(site: Site, value: Tensor) -> Tensor:
            home, value = value.device, value.to(self.device)  # a block may be on another GPU
            if site.component == "pattern":  # it may be offered twice: by the watch, and by the library
                value = value if site in reached else hooks[site](value)
            else:
                value = hooks[site](value.reshape(*tokens.shape, -1)).reshape(value.shape)
            reached.add(site)
            return value.to(home)

        network = self._network()
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(gradients or training))
            if training:
                stack.callback(network.train().eval)
            inner = {Site("pattern", one.layer) for one in hooks if one.component in ("pattern", *OPERANDS)}
            if inner:
                watch = stack.enter_context(_WithinAttention(hooks, visit))
                for site in inner & self.layout.paths.keys():
                    module = network.get_submodule(self.layout.paths[site])
                    stack.enter_context(module.register_forward_pre_hook(partial(watch.expect, site.layer)))
                    stack.enter_context(module.register_forward_hook(partial(watch.expect, 0)))
            outer = [site for site in hooks if site.component not in OPERANDS]
            logits, cache = self._run(tokens, options | {"attention_mask": mask}, outer, visit)
            if skipped := hooks.keys() - reached:
                raise self._no_such_site(min(skipped))
            return logits[:, -last:], cache

    @contextmanager
    def last_logits_only(self) -> Iterator[list[Tensor]]:
        """A pass in here unembeds one position. The list gets the states of all that it was asked for."""
        kept: list[Tensor] = []

        def keep(_module: Any, inputs: tuple[Tensor]) -> Tensor:
            kept.append(inputs[0])
            return inputs[0][:, -1:]

        with self._network().get_output_embeddings().register_forward_pre_hook(keep):
            yield kept

    def unembed(self, states: Float[Tensor, "state width"]) -> Float[Tensor, "state vocabulary"]:
        """The logits of kept states.

        They stand in for one token's in a pass, so that the network applies its own scale or cap to them.
        """
        token = torch.zeros(1, 1, dtype=torch.long, device=self.device)
        unembedding = self._network().get_output_embeddings()
        with unembedding.register_forward_pre_hook(lambda *_: states[None]), torch.no_grad():
            return self._run(token, {}, [], lambda _, value: value)[0][0]

    @abstractmethod
    def _network(self) -> Any:
        """The transformers network that `_run` calls."""

    @abstractmethod
    def _run(
        self, tokens: Tensor, options: dict[str, Any], sites: list[Site], visit: Visit
    ) -> tuple[Tensor, Any]:
        """Call the network, with the value at each site replaced by what `visit` makes of it."""

    def _no_such_site(self, site: Site) -> InputError:
        return InputError(
            f"The backend {self.name} does not expose the {site.component} site at layer {site.layer} of "
            "this architecture. Use the residual stream."
        )
