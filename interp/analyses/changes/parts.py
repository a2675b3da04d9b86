"""A network's weights by layer and part, the same way whether an adapter is merged or not."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from interp.analyses.changes.pairing import mismatch, require_same_shape
from interp.base.errors import InputError, gist
from interp.engine.architectures import Layout
from interp.engine.models import Model
from interp.engine.quantization import unpacked
from interp.specs.interventions import Site

ENDS = "embedding", "unembedding"
_OF_ATTENTION = re.compile(r"attn|attention|input_layernorm|ln_1|norm_?1")


@dataclass(frozen=True)
class Unit:
    """The module at `path` in both models. Unless it is `whole`, its children's weights do not count.

    `name` is its path within a block. `per_token` says that it treats each token by itself.
    """

    path: str
    name: str
    layer: int
    part: str
    whole: bool
    per_token: bool

    def module(self, model: Model) -> nn.Module:
        found: nn.Module = model._network.get_submodule(self.path)
        return found

    def plain(self, model: Model) -> nn.Module:
        """With any adapter merged in, on a copy. A small change would round away in half precision."""
        exact = torch.promote_types(model.backend.dtype, torch.float32)
        module = unpacked(self.module(model), exact)
        if not (self.whole and any(map(_is_adapter, module.modules()))):
            return module
        try:
            merged: nn.Module = _merged(copy.deepcopy(module).to(exact))
        except Exception as error:  # each method refuses in its own way
            raise InputError(
                f"The adapter in {model.name} is not a change to the weights of {self.path}: {gist(error)}"
            ) from error
        return merged

    def weights(self, model: Model, base: Model) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each one's name, and its value in the model and in the base. Added tokens are cut off."""
        own, other = (dict(self.plain(one).named_parameters(recurse=self.whole)) for one in (model, base))
        if own.keys() != other.keys():
            raise mismatch(model, base, f"only one of them has {self.path}.{min(own.keys() ^ other.keys())}")
        for name, weight in own.items():
            after, before = weight.detach(), other[name].detach()
            if not all(one.is_floating_point() and not one.is_meta for one in (after, before)):
                raise InputError("Weights that are quantised in this way cannot be compared.")
            if self.part in ENDS and after.shape[1:] == before.shape[1:]:
                after, before = after[: len(before)], before[: len(after)]
            if after.shape != before.shape:
                shapes = f"{list(after.shape)} and {list(before.shape)}"
                raise mismatch(model, base, f"{self.path}.{name} has the shapes {shapes}")
            yield name, after, before


def units(model: Model, base: Model) -> list[Unit]:
    """Each weight is in one of them. A tied matrix is in both ends."""
    require_same_shape(model, base)
    if split := next((one for one in (model, base) if one.is_split), None):
        raise InputError(
            f"{split.name} is split ({' + '.join(split.places)}), and comparing or grafting weights needs "
            "them in one device's memory. Quantise it instead (--quantize nf4)."
        )
    own, other = (list(_units(one._network, one.backend.layout)) for one in (model, base))
    if lone := {one.path for one in own} ^ {one.path for one in other}:
        raise mismatch(model, base, f"only one of them has {min(lone)}")
    return own


def _units(network: Any, layout: Layout) -> Iterator[Unit]:
    # A mixture of experts sorts its tokens, so it counts as one module.
    experts = {
        path
        for site, path in layout.paths.items()
        if site.component == "mlp" and Site("neuron", site.layer) not in layout.paths
    }
    unembedding, inside = network.get_output_embeddings(), None
    for path, module in network.named_modules():
        if inside and path.startswith(f"{inside}."):
            continue
        whole = _is_adapter(module) or path in experts or not any(True for _ in module.children())
        inside = path if whole else None
        if next(module.parameters(recurse=whole), None) is None:
            continue
        if path.startswith(f"{layout.blocks}."):
            block, _, name = path.removeprefix(f"{layout.blocks}.").partition(".")
            layer = int(block) + 1
            per_token = path in experts or (whole and _is_per_token(module))
            yield Unit(path, name, layer, _part(layout, layer, path, name), whole, per_token)
            continue
        name, layer, part = path.removeprefix(f"{layout.body}."), 0, "other"
        if module is unembedding or path == layout.paths.get(Site("final", layout.shape.layers)):
            layer, part = layout.shape.layers, "unembedding"
        elif path.startswith(f"{layout.body}."):
            part = "embedding"
        yield Unit(path, name, layer, part, whole, False)


def _part(layout: Layout, layer: int, path: str, name: str) -> str:
    """A norm belongs to the part that it serves, and to attention if it serves both."""
    if name == "post_attention_layernorm":  # Llama's comes before the MLP, and Gemma 2's ends attention
        return "attention" if path == layout.paths.get(Site("attention", layer)) else "mlp"
    return "attention" if _OF_ATTENTION.search(name.partition(".")[0]) else "mlp"


def _is_per_token(module: nn.Module) -> bool:
    """GPT-2's linear maps are called Conv1D. torch's own Conv1d does mix tokens."""
    kinds = [type(one).__name__ for one in module.modules()]
    return "Conv1d" not in kinds and any(re.search("Linear|Norm|Conv1D", kind) for kind in kinds)


def _is_adapter(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("peft.") for kind in type(module).__mro__)


def _merged(module: Any) -> Any:
    """Uses the module up."""
    if _is_adapter(module) and hasattr(module, "original_module"):
        return module.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
    if _is_adapter(module):
        module.merge()
        return _merged(module.base_layer)
    for name, child in list(module.named_children()):
        setattr(module, name, _merged(child))
    return module
