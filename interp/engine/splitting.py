"""A network that accelerate has spread over the GPUs, the CPU and the disk.

The residual stream stays on one main device. A block on another GPU hands its output back, and weights on the
CPU or the disk are brought in for each use. So the engine need not know where a block is.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from interp.base import hardware, memory
from interp.base.footprint import as_bytes

_SHARE = 0.75  # of a device's free memory, unless a limit is given; the rest is for batches
_FETCHING = threading.RLock()  # accelerate puts the weights into the module, and takes them out again

logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)  # it warns of what was asked for


def limits(given: Mapping[str, str | int]) -> dict[str, int]:
    """The bytes of weights that each device may hold. An Apple GPU's memory is the CPU's."""
    machine = hardware.survey()
    named = {machine.pick(name).name: as_bytes(size) for name, size in given.items()}
    names = [one.name for one in machine.devices]
    if "mps" in names:
        names, named = ["mps"], {"mps": min(named.values())} if named else {}
    free = {name: memory.free_bytes(torch.device(name)) for name in names}
    return {name: min(named.get(name, int(_SHARE * own)), own) for name, own in free.items()}


def options(room: Mapping[str, int], folder: str) -> dict[str, Any]:
    """For `from_pretrained`. `folder` gets those weights for the disk that cannot be read where they are."""
    sizes = {torch.device(name).index if ":" in name else name: one for name, one in room.items()}
    usable = {place: size for place, size in sizes.items() if size or place == "cpu"}
    return {"device_map": "auto", "max_memory": usable, "offload_folder": folder}


def settle(network: Any) -> None:
    """Call it while the folder that the network was read from is there, since that may be one of links."""
    if not is_split(network):
        return
    main = main_device(network)
    names = (str(_named(one)) for one in network.hf_device_map.values())
    network.places = sorted(set(names), key=lambda name: (name == "disk", name == "cpu", name))
    del network.hf_device_map  # or peft would spread the network anew, without the limits
    for module in network.modules():
        if not (hook := getattr(module, "_hf_hook", None)):
            continue
        if hook.offload:
            module.forward = partial(_fetched, module.forward)
        elif hook.execution_device is not None and torch.device(_named(hook.execution_device)) != main:
            hook.io_same_device = True
    for store in {id(one): one for one in map(_store, network.modules()) if one is not None}.values():
        for entry in store.index.values():
            if file := entry.get("safetensors_file"):
                entry["safetensors_file"] = str(Path(file).resolve())


def _store(module: nn.Module) -> Any:
    """What accelerate reads the module's weights from, if they are kept elsewhere."""
    return getattr(getattr(getattr(module, "_hf_hook", None), "weights_map", None), "dataset", None)


def _fetched(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    """A backward pass fetches the weights again. Otherwise the graph would keep all of them in memory."""

    def alone(*own: Any) -> Any:
        with _FETCHING:
            return forward(*own, **options)

    if not (torch.is_grad_enabled() and any(isinstance(one, Tensor) and one.requires_grad for one in inputs)):
        return alone(*inputs)
    with set_checkpoint_early_stop(False):  # which would leave the weights in the module
        return checkpoint(alone, *inputs, use_reentrant=False)


def place_adapter(network: Any) -> None:
    """peft has put new weights where their base's are, which for those that are kept elsewhere is nowhere."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    for layer in [one for one in network.modules() if hasattr(one, "adapter_layer_names")]:
        if not (hook := getattr(getattr(layer, "base_layer", None), "_hf_hook", None)):
            continue
        if hook.offload:
            for name in layer.adapter_layer_names:
                getattr(layer, name).to_empty(device=main_device(network))
        elif hook.io_same_device:
            add_hook_to_module(layer, AlignDevicesHook(hook.execution_device, io_same_device=True))


def is_split(network: Any) -> bool:
    return hasattr(network, "_hf_hook")


def is_offloaded(network: Any) -> bool:
    return any(weight.is_meta for weight in network.parameters())


def main_device(network: Any) -> torch.device:
    """Where the network takes its inputs. Its own `device` is that of its first weight."""
    return torch.device(_named(network._hf_hook.execution_device) if is_split(network) else network.device)


def _named(device: Any) -> Any:
    return f"cuda:{device}" if isinstance(device, int) else device
