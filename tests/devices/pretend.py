"""A pretend GPU: the CPU's arithmetic, under torch's rules about devices.

A tensor is on the device if its storage carries a mark. Mixing devices, NumPy conversion and float64 on MPS
fail as they really do. Streams and kernels are not modelled, nor is memory beyond one huge allocation.
"""

import math
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import islice
from traceback import walk_stack
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from interp.base import hardware
from interp.engine.devices import MPS_LOCK
from tests.devices.pretend_graphs import Graphs, is_there, tensors_in

MEMORY = 2**34
_CAPABILITY = 8, 0  # the first with bfloat16
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as"}
_PLACE_FIELDS = ("device", "is_cpu", "is_cuda", "is_mps")


@dataclass
class Pretend:
    """What has happened on the device."""

    device: torch.device
    graphs: Graphs = field(default_factory=Graphs)
    unlocked: set[str] = field(default_factory=set)  # the product's lines that used MPS without its lock
    seeds: list[int] = field(default_factory=list)  # that its generator was given


class _Rules(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.kind = gpu, gpu.device.type

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self._read(func, args[0])
        if name in ("to", "type_as", "cpu") and (moved := self._moved(name, args, kwargs)) is not None:
            return moved
        if func is torch.device and len(args) == 1 and type(args[0]) is int:
            return self.gpu.device
        if name == "pin_memory":
            return args[0].clone()
        if name == "backward" and len(args) == 1 and isinstance(args[0], Tensor):
            with self:  # torch would run the tensors' hooks with this mode switched off
                return torch.autograd.graph._engine_run_backward(
                    args, (torch.ones_like(args[0]),), False, False, (), True, True
                )
        if name != "_parse_to" and kwargs.get("device") is not None:
            return self._create(func, name, args, kwargs)
        given = tensors_in((args, kwargs))
        here = [one for one in given if not is_there(one)]
        if len(here) == len(given):
            return func(*args, **kwargs)
        self._require_allowed(name, args, here)
        return self._mark(func(*args, **kwargs), besides=here)

    def _read(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in _PLACE_FIELDS and is_there(tensor):
            return self.gpu.device if name == "device" else name == f"is_{self.kind}"
        found = getter(tensor)
        return self._mark(found) if name == "grad" and is_there(tensor) else found

    def _moved(self, name, args, kwargs):
        """None where the meta device is involved, which is left to torch."""
        tensor, rest = args[0], [*args[1:], *kwargs.values(), *["cpu"] * (name == "cpu")]
        like = next((one for one in rest if isinstance(one, Tensor)), None)
        place = next((torch.device(one) for one in rest if isinstance(one, str | torch.device)), None)
        place = self.gpu.device if rest and type(rest[0]) is int else place
        if tensor.is_meta or (place and place.type == "meta"):
            return None
        dtypes = [one for one in rest if isinstance(one, torch.dtype)] if like is None else [like.dtype]
        there = place.type != "cpu" if place else is_there(tensor if like is None else like)
        if crosses := there != is_there(tensor):
            self.gpu.graphs.forbid("a copy between host and device")
        moved = tensor.to(dtypes[0] if dtypes else tensor.dtype, copy=crosses or kwargs.get("copy", False))
        return self._mark(moved) if there else moved

    def _create(self, func, name, args, kwargs):
        if torch.device(kwargs["device"]).type in ("cpu", "meta"):
            return func(*args, **kwargs)
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.kind}' device type for generator but found 'cpu'")
        if name == "empty" and math.prod(one for one in args if isinstance(one, int)) > MEMORY:
            if self.kind == "mps":
                raise RuntimeError("MPS backend out of memory")
            raise torch.OutOfMemoryError("CUDA out of memory")
        if from_host := name in ("tensor", "as_tensor") and not any(map(is_there, tensors_in(args))):
            self.gpu.graphs.forbid("torch.tensor(..., device=)")
        found = func(*args, **kwargs | {"device": "cpu"})
        return self._mark(found.clone() if from_host else found)

    def _require_allowed(self, name, args, here):
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {self.gpu.device} device type tensor to numpy")
        if name == "tolist":
            self.gpu.graphs.forbid(name)
        if (shapes := [tuple(one.shape) for one in here if one.ndim]) and name not in _MAY_MIX:
            if not (name in ("__getitem__", "__setitem__") and is_there(args[0])):
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, in {name}: {shapes} on cpu"
                )
            self.gpu.graphs.forbid("an index on the host")

    def _mark(self, found, besides=()):
        for one in tensors_in(found):
            if self.kind == "mps" and one.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
            if not any(one.untyped_storage() is other.untyped_storage() for other in besides):
                one.untyped_storage().there = True
            if self.kind == "mps" and not MPS_LOCK._is_owned():
                self._note_caller()
        return found

    def _note_caller(self):
        frames = ((frame.f_code.co_filename, line) for frame, line in walk_stack(None))
        self.gpu.unlocked.update(islice((f"{file}:{line}" for file, line in frames if "/interp/" in file), 1))


def _stubs(gpu):
    """In place of what torch would ask a driver. The device draws from the CPU's generator."""
    stream = SimpleNamespace(wait_stream=lambda _: None, synchronize=lambda: None)
    answers = {
        "mem_get_info": (MEMORY, MEMORY),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "get_device_capability": _CAPABILITY,
        "get_device_name": "pretend",
        "get_device_properties": SimpleNamespace(total_memory=MEMORY),
        "Stream": stream,
        "current_stream": stream,
        "stream": nullcontext(),
        "device": nullcontext(),
    } | dict.fromkeys(["graph_pool_handle", "set_device", "set_per_process_memory_fraction", "synchronize"])
    random = {
        "manual_seed": gpu.seeds.append,
        "get_rng_state": lambda _: None,
        "set_rng_state": lambda *_: None,
    }
    graphs = {
        "CUDAGraph": gpu.graphs.new,
        "graph": gpu.graphs.capture,
        "is_current_stream_capturing": lambda: gpu.graphs.capturing,
    }
    if gpu.device.type == "mps":
        return random
    return {name: lambda *_, answer=answer: answer for name, answer in answers.items()} | random | graphs


def _group_by_device(plain, lists, indices=False):
    """torch's own grouping reads the device in C++, where the mark is not seen."""
    with torch._C.DisableTorchFunction():
        found = plain(lists, indices)
    return {(group[0][0][0].device, dtype): group for (_, dtype), group in found.items()}


@contextmanager
def pretend(kind):
    """Within it, and in the threads that it starts, this machine has one device of the kind cuda or mps."""
    import_module("training.workers.stage_job")  # some libraries look for a GPU as they are imported
    gpu, name = Pretend(torch.device(kind, 0)), "cuda:0" if kind == "cuda" else kind
    machine = hardware.Hardware(devices=(hardware.Device(name=name, label="a pretend GPU"), hardware.CPU))
    run, autocast = threading.Thread.run, torch.autocast
    group = partial(_group_by_device, torch._C._group_tensors_by_device_and_dtype)

    def run_under_the_rules(thread):
        with _Rules(gpu):
            run(thread)

    def autocast_on_the_cpu(device_type, *arguments, **options):
        return autocast("cpu", *arguments, **options)

    with ExitStack() as stack:
        for change in (
            patch.object(threading.Thread, "run", run_under_the_rules),
            patch.multiple(getattr(torch, kind), **_stubs(gpu)),
            patch.object(torch._C, "_group_tensors_by_device_and_dtype", group),
            patch.object(torch, "autocast", autocast_on_the_cpu),
            patch.object(hardware, "survey", lambda: machine),
            _Rules(gpu),
        ):
            stack.enter_context(change)
        yield gpu
