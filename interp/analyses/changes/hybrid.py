"""A private twin of a model, in which each token can take some parts' weights from a donor.

A row of the engine says which tokens do, through edits that set marks at a site of no other use. So grafts
share batches and work as any edits do, and the two models themselves are only read.
"""

import copy
import inspect
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias, cast

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from interp.analyses.changes.parts import Unit
from interp.engine import devices
from interp.engine.architectures import twin
from interp.engine.backend import Backend, Visit
from interp.engine.fast.blocks import RUNNING, Blocks
from interp.engine.models import Model
from interp.engine.rows import Edit
from interp.specs.interventions import Site

Marks: TypeAlias = dict[tuple[int, str], Bool[Tensor, "batch position"]]  # by layer and part, in this pass

_PARTS = "attention", "mlp"
_ON, _OFF = torch.ones(1), torch.zeros(1)


def marking(layer: int, part: str, tokens: tuple[int, ...] | None, *, on: bool = True) -> Edit:
    """Switch a part over to the donor, or back, at these tokens. None is all of them, decoded ones too."""
    return Edit(_site(layer)._replace(neuron=_PARTS.index(part)), tokens, "replace", _ON if on else _OFF)


def hybrid(host: Model, donor: Mapping[Unit, nn.Module], fixed: Collection[Unit] = ()) -> Model:
    """The `fixed` units are the donor's at every token. Its others that work per token follow the marks."""
    marks: Marks = {}
    with devices.computing(host.backend.device):
        network = twin(host._network)
        for unit in fixed:
            if unit.whole:
                network.set_submodule(unit.path, twin(donor[unit]))
                continue
            for name, weight in donor[unit].named_parameters(recurse=False):
                setattr(network.get_submodule(unit.path), name, weight)
        model = copy.copy(host)
        model._network, model.backend, model.lock = network, _TorchHooks(network, marks), threading.Lock()
        for unit in (one for one in donor if one.per_token):
            own, other = network.get_submodule(unit.path), twin(donor[unit])
            network.set_submodule(unit.path, _Switch(own, other, _reader(marks, unit)))
        model.blocks = Blocks(network, model.backend.layout, every_token=True) if host.blocks else None
    for layer, block in enumerate(model.blocks.blocks if model.blocks else (), 1):
        block.register_forward_pre_hook(partial(_mark_in_fast_pass, marks, layer))
    return model


def _site(layer: int) -> Site:
    return Site(cast(Any, "graft"), layer)


def _reader(marks: Marks, unit: Unit) -> Callable[[], Tensor | None]:
    """A function, because a twin of the network would get its own copy of anything else."""
    return lambda: marks.get((unit.layer, unit.part))


def _mark(marks: Marks, layer: int, visit: Visit, like: Float[Tensor, "batch position"]) -> None:
    found = visit(_site(layer), torch.zeros(*like.shape, len(_PARTS), device=like.device)).bool()
    for part, chosen in zip(_PARTS, found.unbind(-1), strict=True):
        if chosen.any():
            marks[layer, part] = chosen


def _mark_in_fast_pass(marks: Marks, layer: int, _block: Any, inputs: tuple[Tensor]) -> None:
    marks.clear()
    _mark(marks, layer, RUNNING.get().visit, inputs[0][..., 0])


class _Switch(nn.Module):
    """Two versions of a module that treats each token by itself. The marked tokens take the `other`."""

    def __init__(self, own: nn.Module, other: nn.Module, marked: Callable[[], Tensor | None]) -> None:
        super().__init__()
        self.own, self.other, self.marked = own, other, marked

    @property
    def weight(self) -> Any:
        """Some families look at its precision."""
        return self.own.weight

    def forward(self, *inputs: Tensor, **options: Any) -> Any:
        if (chosen := self.marked()) is None:
            return self.own(*inputs, **options)
        if chosen.all():
            return self.other(*inputs, **options)
        if len(inputs) > 1 or options or inputs[0].shape[:-1] != chosen.shape:
            own, other = (module(*inputs, **options) for module in (self.own, self.other))
            return torch.where(_spread(chosen, inputs[0]), other, own)
        own, other = self.own(inputs[0][~chosen][None]), self.other(inputs[0][chosen][None])
        rest = own[1:] if isinstance(own, tuple) else None  # a router's scores, which only training uses
        own, other = (own, other) if rest is None else (own[0], other[0])
        output = own.new_empty(*chosen.shape, own.shape[-1])
        output[~chosen], output[chosen] = own[0], other[0]
        return output if rest is None else (output, *rest)


def _spread(chosen: Bool[Tensor, "batch position"], value: Tensor) -> Tensor:
    """The marks, shaped for a value whose tokens are flattened or split into heads."""
    count = chosen.shape[1]
    # Gemma 3 norms its queries after it has put the heads before the positions.
    if value.ndim == 4 and value.shape[2] == count:  # noqa: SIM102
        if value.shape[1] != count or value.stride(1) < value.stride(2):
            return chosen[:, None, :, None]
    each = value[..., 0].numel() // chosen.numel()
    return chosen.flatten()[:, None].expand(-1, each).reshape(*value.shape[:-1], 1)


class _TorchHooks(Backend):
    """TransformerLens rebuilds attention from the weights that it finds, and would miss the switches."""

    name = "torch"

    def __init__(self, network: Any, marks: Marks) -> None:
        super().__init__(network)
        self._hybrid, self._marks = network, marks

    def _network(self) -> Any:
        return self._hybrid

    def _run(
        self, tokens: Tensor, options: dict[str, Any], sites: list[Site], visit: Visit
    ) -> tuple[Tensor, Any]:
        self._marks.clear()
        with ExitStack() as hooks:
            for site in sites:
                if site == _site(site.layer):
                    _mark(self._marks, site.layer, visit, tokens)
                elif site.component != "pattern":  # `forward` sees to those
                    hooks.enter_context(self._hook(site, partial(visit, site)))
            output = self._hybrid(input_ids=tokens, **{"use_cache": False} | options)
        return output.logits, getattr(output, "past_key_values", None)

    def _hook(self, site: Site, edit: Callable[[Tensor], Tensor]) -> Any:
        module = self._hybrid.get_submodule(self.layout.paths[site]) if site in self.layout.paths else None
        # Some parts, such as Bloom's, are handed the stream and add to it themselves.
        if module is None or "residual" in inspect.signature(module.forward).parameters:
            raise self._no_such_site(site)
        if site.layer == 0 or site.component in ("head", "neuron"):
            return module.register_forward_pre_hook(lambda _, inputs: (edit(inputs[0]), *inputs[1:]))
        return module.register_forward_hook(
            lambda _, __, out: (edit(out[0]), *out[1:]) if isinstance(out, tuple) else edit(out)
        )
