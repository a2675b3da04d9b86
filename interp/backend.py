"""One forward pass with named sites, on TransformerLens. Its hook names do not leave this module."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from interp.errors import InputError
from interp.interventions import Site

# Takes and returns [batch, position, width]. For `head` the width is all heads side by side, and for
# `pattern` the tensor is [batch, head, query, key].
Hook: TypeAlias = Callable[[Tensor], Tensor]

_POINTS = {
    "residual": "hook_out",
    "attention": "hook_attn_out",
    "mlp": "hook_mlp_out",
    "head": "attn.o.hook_in",
    "pattern": "attn.hook_pattern",
}


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    width: int
    head_width: int
    vocabulary: int
    context: int | None
    parameters: int


class LensBackend:
    """Runs the whole pass: the bridge saves no work by starting midway."""

    name = "transformer-lens"

    def __init__(self, folder: str, network: Any, tokenizer: Any) -> None:
        """Takes `network` and `tokenizer` over, and changes both for good."""
        accepted = inspect.signature(network.forward).parameters
        # A padding token attends to nothing. Its softmax, which many models take in float32, is NaN when
        # the mask's least value becomes minus infinity: on the way there from float64, or in float16's sum.
        self.can_pad = "position_ids" in accepted and network.dtype in (torch.float32, torch.bfloat16)
        self._causal = getattr(network.config, "is_causal", True)
        self.can_cache = "past_key_values" in accepted and self._causal
        self._can_skip_logits = "logits_to_keep" in accepted
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        settings, parameters = network.config.get_text_config(), network.num_parameters()
        self._bridge = TransformerBridge.boot_transformers(
            folder, hf_model=network, tokenizer=tokenizer, device=self.device, dtype=self.dtype
        )
        self._bridge.eval().requires_grad_(False)
        config = self._bridge.cfg
        self.shape = Shape(
            layers=config.n_layers,
            heads=config.n_heads,
            width=config.d_model,
            head_width=config.d_head,
            vocabulary=settings.vocab_size,
            context=getattr(settings, "max_position_embeddings", None),
            parameters=parameters,
        )
        self._points = self._bridge.hook_dict

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        hooks: Mapping[Site, Hook],
        cache: Any = None,
        *,
        keep_cache: bool = False,
        last: int = 1,
        training: bool = False,
    ) -> tuple[Tensor, Any]:
        """The `last` positions' logits and the cache. `mask` covers the cached tokens and then `tokens`.

        `training` keeps gradients, and switches dropout on.
        """
        options: dict[str, Any] = {"logits_to_keep": last} if self._can_skip_logits else {}
        if self.can_pad or not self._causal:
            options["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        if not self._causal:  # the bridge keeps to any other mask's causal part
            hidden = (1 - mask[:, None, None, :].to(self.dtype)) * torch.finfo(self.dtype).min
            mask = hidden.expand(-1, 1, mask.shape[1], -1)
        if keep_cache or cache is not None:
            options |= {"past_key_values": cache, "use_cache": True, "return_type": "logits_and_cache"}
        reached: set[Site] = set()

        def visit(value: Tensor, hook: Any, site: Site) -> Tensor:
            reached.add(site)
            flat = value if site.component == "pattern" else value.reshape(*tokens.shape, -1)
            return hooks[site](flat).reshape(value.shape)

        points = {site: self._point(site) for site in hooks}
        try:
            for site, point in points.items():
                point.add_hook(partial(visit, site=site))
            if training:
                self._bridge.train()
            with torch.set_grad_enabled(training):
                output = self._bridge(tokens, attention_mask=mask, **options)
        finally:
            if training:
                self._bridge.eval()
            for point in points.values():
                point.remove_hooks()
        if skipped := hooks.keys() - reached:
            raise _no_such_site(min(skipped))
        logits, cache = output if "return_type" in options else (output, None)
        return logits[:, -last:], cache

    def _point(self, site: Site) -> Any:
        if site.component == "final" and "ln_final.hook_out" in self._points:
            name = "ln_final.hook_out"
        elif site.layer == 0:
            name = "blocks.0.hook_in"
        else:
            name = f"blocks.{site.layer - 1}.{_POINTS.get(site.component, 'hook_out')}"
        if name not in self._points:
            raise _no_such_site(site)
        return self._points[name]


def _no_such_site(site: Site) -> InputError:
    return InputError(
        f"TransformerLens does not expose the {site.component} site at layer {site.layer} of this "
        "architecture. Use the residual stream."
    )
