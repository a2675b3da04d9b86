"""The models in memory, which all of a server's browsers share. torch is first imported here."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import interp
from interp.base.footprint import LARGE, Footprint
from interp.base.memory import free_bytes
from interp.store.checkpoints import Checkpoint

if TYPE_CHECKING:
    from interp.engine.models import Model

_MOST_MODELS = 8
_HEADROOM, _SPARE = 1.5, 2**30  # for what loading and TransformerLens copy; and bytes for a batch
_models: dict[tuple[Any, ...], Model] = {}  # the one used last comes last
_importing, _loading, _listing = threading.Lock(), threading.Lock(), threading.Lock()


@cache
def function(name: str) -> Callable[..., Any]:
    with _importing:  # two threads that import torch at once can deadlock
        found: Callable[..., Any] = getattr(interp, name)
    return found


def model(
    checkpoint: Checkpoint,
    device: str | None,
    dtype: str,
    backend: str,
    keep: Sequence[Checkpoint] = (),
    *,
    quantize: str | None = None,
    max_memory: Mapping[str, str] | None = None,
) -> Model:
    """To make room, those that were used longest ago go first; but none to `keep`."""
    options = {"device": device, "dtype": dtype, "quantize": quantize, "max_memory": max_memory}
    options |= {"backend": backend, "base": checkpoint.base}
    key = checkpoint, checkpoint.fingerprint, str(options)
    if (found := _models.get(key)) is None:
        with _loading:
            if (found := _models.get(key)) is None:
                load = function("load")
                _make_room(Footprint.of(checkpoint.weights).bytes(dtype, quantize), device, keep)
                found = _models[key] = load(checkpoint.name, allow_pickle=checkpoint.allow_pickle, **options)
    with _listing:
        _models.pop(key, None)
        _models[key] = found
    return found


def _make_room(needed: int, device: str | None, keep: Sequence[Checkpoint]) -> None:
    from interp.engine.devices import pick_device

    place = pick_device(device)
    for key in [key for key in list(_models) if key[0] not in keep]:
        if len(_models) < _MOST_MODELS and _HEADROOM * needed + _SPARE < min(free_bytes(), free_bytes(place)):
            break
        with _listing:
            _models.pop(key, None)
        gc.collect()


def release_large() -> None:
    """For a worker that is about to load the same model."""
    with _listing:
        for key in [key for key, one in _models.items() if one.size >= LARGE]:
            del _models[key]
    if is_warm():
        from interp.engine.holding import release

        release()


def use_threads(*, one: bool) -> None:
    from interp.engine import threads

    threads.use(one=one)


def is_warm() -> bool:
    return "torch" in sys.modules


@cache
def warm_up() -> None:
    """Import the heavy libraries in the background, once."""
    threading.Thread(target=lambda: [function(name) for name in ("load", "probe")], daemon=True).start()
