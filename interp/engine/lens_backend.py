"""The backend on TransformerLens's hooks."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from torch import Tensor

from interp.base.errors import InputError
from interp.engine import devices, splitting
from interp.engine.architectures import twin
from interp.engine.backend import Backend, Visit
from interp.engine.logit_check import differ, probe_logits
from interp.engine.weights import BUILDING
from interp.specs.interventions import Site

_POINTS = {
    "residual": "hook_out",
    "attention": "hook_attn_out",
    "mlp": "hook_mlp_out",
    "head": "attn.o.hook_in",
    "pattern": "attn.hook_pattern",
    "neuron": "mlp.out.hook_in",
}


def bridge_of(network: Any, tokenizer: Any) -> Any:
    """A TransformerLens bridge that shares the network's weights. It changes only copies of the two.

    Some of its adapters import code from the folder that they are given, so they get an empty one. Its
    loader of image processors would run `pip install torchvision`, and only text is analysed here.
    """
    if splitting.is_split(network):
        raise InputError("it is split over several devices")
    with devices.computing(network.device):
        bridge = _built(network, tokenizer)
        # It rebuilds attention, and drops what it does not know of, such as an adapter on a fused map.
        causal = getattr(network.config, "is_causal", True)  # else it needs the mask that `forward` makes
        if causal and differ(probe_logits(network), probe_logits(network, bridge), network.dtype):
            raise InputError("its logits differ from those of transformers")
    return bridge


def _built(network: Any, tokenizer: Any) -> Any:
    own = twin(network)
    own.config.architectures = [type(network).__name__]  # picks the adapter; a config.json can name any
    with BUILDING, TemporaryDirectory() as empty:
        from transformer_lens.model_bridge import TransformerBridge
        from transformer_lens.model_bridge.sources.transformers import source

        with mock.patch.object(source, "load_modality_processor"):
            bridge = TransformerBridge.boot_transformers(
                empty,
                hf_model=own,
                tokenizer=copy.deepcopy(tokenizer),
                device=network.device,
                dtype=network.dtype,
            )
    return bridge.eval().requires_grad_(False)


class LensBackend(Backend):
    """`otherwise` hears why TransformerLens cannot hook the network, and gives a backend to do its passes."""

    name = "transformer-lens"

    def __init__(self, network: Any, tokenizer: Any, otherwise: Callable[[Exception], Backend]) -> None:
        super().__init__(network)
        self._parts, self._otherwise = (network, tokenizer), otherwise
        self._bridge: Any = None
        self._points: dict[str, Any] = {}
        self._stand_in: Backend | None = None

    def boot(self) -> None:
        """Takes seconds, so it can wait for the first pass."""
        if self._points or self._stand_in:
            return
        try:
            bridge = bridge_of(*self._parts)
        except Exception as error:  # its adapters raise whatever an unknown module makes them raise
            self._stand_in = self._otherwise(error)
            self.name = self._stand_in.name
        else:
            self._bridge, self._points = bridge, bridge.hook_dict

    def _network(self) -> Any:
        self.boot()
        return self._stand_in._network() if self._stand_in else self._bridge.original_model

    def _run(
        self, tokens: Tensor, options: dict[str, Any], sites: list[Site], visit: Visit
    ) -> tuple[Tensor, Any]:
        if self._stand_in:
            return self._stand_in._run(tokens, options, sites, visit)
        bridge, mixed = self._bridge, set()

        def hook(site: Site, value: Tensor, hook: Any) -> Tensor:
            if site.component == "head":
                mixed.add(site.layer)
            found = visit(site, value) if site in sites else value
            if site.component == "pattern" and site.layer in mixed and found is not value:
                raise self._no_such_site(site)  # it is only shown, after it has been used
            return found

        points = {site: self._point(site) for site in sites}
        for head in (Site("head", site.layer) for site in sites if site.component == "pattern"):
            with suppress(InputError):
                points[head] = self._point(head)
        try:
            for site, point in points.items():
                point.add_hook(partial(hook, site))
            if "use_cache" not in options:
                return bridge(tokens, **options), None
            logits, cache = bridge(tokens, **options, return_type="logits_and_cache")
            return logits, cache
        finally:
            for point in points.values():
                point.remove_hooks()

    def _point(self, site: Site) -> Any:
        if site.component in ("attention", "mlp") and self.layout.recorded:
            # Its own names for these stand before the norm in some families, and after it in others.
            return self._network().get_submodule(self.layout.paths[site]).hook_out
        if site.component == "final" and "ln_final.hook_out" in self._points:
            name = "ln_final.hook_out"
        elif site.layer == 0:
            name = "blocks.0.hook_in"
        else:
            name = f"blocks.{site.layer - 1}.{_POINTS.get(site.component, 'hook_out')}"
        if name not in self._points:
            raise self._no_such_site(site)
        return self._points[name]
