"""The backend on TransformerLens's hooks."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from interp.anatomy import twin
from interp.backend import Backend
from interp.interventions import Site
from interp.pretrained import BUILDING

_POINTS = {
    "residual": "hook_out",
    "attention": "hook_attn_out",
    "mlp": "hook_mlp_out",
    "head": "attn.o.hook_in",
    "pattern": "attn.hook_pattern",
}


class LensBackend(Backend):
    name = "transformer-lens"

    def __init__(self, folder: Path, network: Any, tokenizer: Any) -> None:
        super().__init__(network)
        self._parts = folder, network, tokenizer
        self._bridge: Any = None
        self._points: dict[str, Any] = {}

    def boot(self) -> None:
        """Takes seconds, so it waits for the first pass. The bridge changes what it is given for good."""
        if self._points:
            return
        folder, network, tokenizer = self._parts
        with BUILDING:
            from transformer_lens.model_bridge import TransformerBridge

            bridge = TransformerBridge.boot_transformers(
                str(folder),
                hf_model=twin(network),
                tokenizer=copy.deepcopy(tokenizer),
                device=self.device,
                dtype=self.dtype,
            )
        self._bridge, self._points = bridge.eval().requires_grad_(False), bridge.hook_dict

    def _run(
        self,
        tokens: Tensor,
        options: dict[str, Any],
        sites: list[Site],
        visit: Callable[[Site, Tensor], Tensor],
        training: bool,
    ) -> tuple[Tensor, Any]:
        self.boot()
        bridge = self._bridge
        points = {site: self._point(site) for site in sites}
        try:
            for site, point in points.items():
                point.add_hook(lambda value, hook, site=site: visit(site, value))
            if training:
                bridge.train()
            if "use_cache" not in options:
                return bridge(tokens, **options), None
            logits, cache = bridge(tokens, **options, return_type="logits_and_cache")
            return logits, cache
        finally:
            if training:
                bridge.eval()
            for point in points.values():
                point.remove_hooks()

    def _point(self, site: Site) -> Any:
        if site.component == "final" and "ln_final.hook_out" in self._points:
            name = "ln_final.hook_out"
        elif site.layer == 0:
            name = "blocks.0.hook_in"
        else:
            name = f"blocks.{site.layer - 1}.{_POINTS.get(site.component, 'hook_out')}"
        if name not in self._points:
            raise self._no_such_site(site)
        return self._points[name]
