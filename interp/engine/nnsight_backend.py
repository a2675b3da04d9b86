"""The backend on nnsight: for architectures that TransformerLens lacks, and as a check on it."""

import inspect
from functools import reduce
from typing import Any

import nnsight
from torch import Tensor

from interp.engine.architectures import twin
from interp.engine.backend import Backend, Visit
from interp.specs.interventions import Site

# A trace has to reach the modules in the order in which they run.
_ORDER = ("head", "attention", "neuron", "mlp", "residual", "final")


class _Traced(nnsight.NNsight):  # type: ignore[misc]
    device = None  # or it moves the inputs to the first weight, which in a split model may be on the disk


class NnsightBackend(Backend):
    name = "nnsight"

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self._twin = twin(network)
        self._traced = _Traced(self._twin)

    def _network(self) -> Any:
        return self._twin

    def _run(
        self, tokens: Tensor, options: dict[str, Any], sites: list[Site], visit: Visit
    ) -> tuple[Tensor, Any]:
        traced = [site for site in sites if site.component != "pattern"]  # `forward` sees to those
        ordered = sorted(traced, key=lambda site: (site.layer, _ORDER.index(site.component)))
        modules, outputs = [self._module(site) for site in ordered], []
        with self._traced.trace(input_ids=tokens, **{"use_cache": False} | options):
            for site, module in zip(ordered, modules, strict=True):
                if site.layer == 0 or site.component in ("head", "neuron"):
                    module.input = visit(site, module.input)
                elif isinstance(output := module.output, tuple):
                    module.output = (visit(site, output[0]), *output[1:])
                else:
                    module.output = visit(site, output)
            outputs.append(self._traced.output)
        return outputs[0].logits, getattr(outputs[0], "past_key_values", None)

    def _module(self, site: Site) -> Any:
        if (path := self.layout.paths.get(site)) is None:
            raise self._no_such_site(site)
        # Some parts, such as Bloom's, are handed the stream and add to it themselves.
        takes = inspect.signature(self._twin.get_submodule(path).forward).parameters
        if site.component in ("attention", "mlp") and "residual" in takes:
            raise self._no_such_site(site)
        return reduce(
            lambda outer, name: outer[int(name)] if name.isdecimal() else getattr(outer, name),
            path.split("."),
            self._traced,
        )
