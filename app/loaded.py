"""The models in memory, which all of a server's browsers share. torch is first imported here."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import psutil

import interp
from interp.checkpoints import find

if TYPE_CHECKING:
    from interp.models import Model

_MOST_MODELS, _MEMORY_SHARE = 8, 0.3
_models: dict[tuple[Any, ...], Model] = {}  # the one used last comes last
_importing, _loading, _listing = threading.Lock(), threading.Lock(), threading.Lock()


@cache
def function(name: str) -> Callable[..., Any]:
    with _importing:  # two threads that import torch at once can deadlock
        found: Callable[..., Any] = getattr(interp, name)
    return found


def model(name: str, device: str | None, dtype: str, allow_pickle: bool) -> Model:
    key = (name, find(name, allow_pickle=allow_pickle).fingerprint, device, dtype)
    if (found := _models.get(key)) is None:
        with _loading:
            load = function("load")
            found = _models.get(key) or load(name, device=device, dtype=dtype, allow_pickle=allow_pickle)
            _keep(key, found)
    _keep(key, found)
    return found


def _keep(key: tuple[Any, ...], used: Model) -> None:
    with _listing:
        _models.pop(key, None)
        _models[key] = used
        room = _MEMORY_SHARE * psutil.virtual_memory().total
        while len(_models) > _MOST_MODELS or (len(_models) > 2 and sum(map(_bytes, _models.values())) > room):
            del _models[next(iter(_models))]


def _bytes(one: Model) -> int:
    return one.backend.shape.parameters * one.backend.dtype.itemsize


def is_warm() -> bool:
    return "torch" in sys.modules


@cache
def warm_up() -> None:
    """Import the heavy libraries in the background, once."""
    threading.Thread(target=lambda: [function(name) for name in ("load", "probe")], daemon=True).start()
