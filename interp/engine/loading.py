"""From a name, a folder or a network in memory to a `Model`."""

import copy
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from shutil import rmtree
from typing import Any, get_args

import torch

from interp.base import memory
from interp.base.errors import InputError, require_choice
from interp.base.footprint import LARGE, Footprint, Quantization
from interp.engine import adapters, devices, quantization, splitting, weights
from interp.engine.batching import collect
from interp.engine.holding import Holding
from interp.engine.logit_check import differ, probe_logits, probe_tokens
from interp.engine.models import BackendName, Model
from interp.engine.rows import Row
from interp.store.checkpoints import Checkpoint, find

_bases: weakref.WeakKeyDictionary[Model, Callable[[], Model]] = weakref.WeakKeyDictionary()
_holdings: weakref.WeakKeyDictionary[Model, Holding] = weakref.WeakKeyDictionary()
_making_base = threading.Lock()


@dataclass(frozen=True)
class _Options:
    holding: Holding
    backend: str
    fast: bool
    merge: bool | None


def load(
    name: str | Path | torch.nn.Module,
    *,
    tokenizer: Any = None,
    base: str | Path | None = None,
    device: str | None = None,
    dtype: str = "float32",
    quantize: Quantization | None = None,
    max_memory: Mapping[str, str | int] | None = None,
    backend: BackendName = "transformer-lens",
    allow_pickle: bool = False,
    fast: bool = True,
    merge: bool | None = None,
) -> Model:
    """Load a shipped or trained model by its name, a folder, or Hugging Face's NAME or NAME@REVISION.

    You can also give a transformers or PEFT model that is in memory, with its `tokenizer`. It is copied, and
    yours is not changed. `base` replaces the base model that an adapter names. It also supplies the tokenizer
    for a folder that has none.

    An adapter shares the weights of its base. Under 1 GB of them, or with `merge=True`, it is merged into a
    copy instead, if that does not change its logits. Passes are then a little faster. `merge=False` never
    merges, and nor is an adapter merged into a quantised or split base.

    `quantize` holds the linear maps' weights in `int8` or `nf4`. `device="auto"` spreads the model over the
    GPUs, the CPU and the disk, within `max_memory`, such as `{"cuda:0": "20GB", "cpu": "8GB"}`.

    By default the model runs in float32, whatever its file holds, and on a GPU if there is one. A model that
    TransformerLens cannot hook runs on nnsight. `fast=False` turns the fast route off, so every pass runs
    whole, through the backend's hooks.
    """
    require_choice("backend", backend, get_args(BackendName))
    options = _Options(Holding.of(device, dtype, quantize, max_memory), backend, fast, merge)
    with devices.computing(options.holding.device):
        if isinstance(name, torch.nn.Module):
            model = _adopt(name, tokenizer, options)
        else:
            model = _open(find(name, allow_pickle=allow_pickle, base=base), tokenizer, options)
    model.notes += devices.notes(device)
    return model


def base_of(model: Model) -> Model | None:
    """The model that an adapter was trained on, with its own tokenizer. None for a model that is no adapter.

    It is made once. It shares the weights of an unmerged adapter; that of a merged one is read from its
    files. So a PEFT model in memory has a base only if it was loaded with `merge=False`.
    """
    with devices.computing(model.backend.device), _making_base:
        return make() if (make := _bases.get(model)) else None


def holding_of(model: Model) -> Holding:
    """As it was asked for."""
    return _holdings[model]


def _open(checkpoint: Checkpoint, tokenizer: Any, options: _Options) -> Model:
    fingerprint, notes, holding, shared = checkpoint.fingerprint, list[str](), options.holding, None
    with weights.BUILDING:
        adapted = weights.needs_adapter(checkpoint)
        own = weights.read_tokenizer(checkpoint) if tokenizer is None else copy.deepcopy(tokenizer)
        if not adapted:
            network = holding.shared(checkpoint)
        elif not _merges(checkpoint, options) or (
            (network := _merged(adapters.attach(holding.read(checkpoint), checkpoint, notes))) is None
        ):
            wrapped = adapters.attach(shared := holding.shared(checkpoint), checkpoint, notes, share=True)
            network = adapters.unmerged(wrapped, checkpoint.name)
        if adapted:
            weights.add_end_tokens(network, checkpoint)
    model = _build(
        checkpoint,
        fingerprint + ("" if tokenizer is None else weights.digest({}, own)),
        network,
        own,
        options,
    )
    if checkpoint.model_files and checkpoint.adapter_files and checkpoint.adapter_settings:
        notes.append(
            f"{checkpoint.name} holds both a whole model and an adapter. "
            + (
                "The adapter is applied once."
                if adapted
                else "The adapter is already merged into the weights."
            )
        )
        if not adapted:
            _bases[model] = cache(lambda: _open(checkpoint.named_base(), None, options))
    if (trained := checkpoint.trained_in) and trained != model.quantize:
        notes.append(
            f"{checkpoint.name} was trained on its base in {trained}, and may answer less well on another. "
            f"Load it in {trained} (--quantize {trained})."
        )
    if adapted:
        _bases[model] = cache(partial(_open_base, checkpoint, shared, options))
    model.notes += dict.fromkeys(notes)
    return model


def _merges(adapter: Checkpoint, options: _Options) -> bool:
    holding = options.holding
    if holding.quantizes(adapter) or holding.limits is not None:
        return False
    if options.merge is not None:
        return options.merge
    needed = Footprint.of(adapter.weights).bytes(holding.dtype)
    return needed < LARGE and 2 * needed < memory.free_bytes(holding.device)


def _open_base(adapter: Checkpoint, network: Any, options: _Options) -> Model:
    """`network` is the base's, if it is in memory."""
    if (base := adapter.adapter_base) and network is None:
        return _open(base, None, options)
    with weights.BUILDING:
        tokenizer = weights.read_tokenizer(base or adapter)
        network = options.holding.shared(adapter) if network is None else network
    fingerprint = base.fingerprint if base else f"{adapter.fingerprint}-base"
    base = base or replace(adapter, name=f"{adapter.name} (without its adapter)")
    return _build(base, fingerprint, network, tokenizer, options)


def _adopt(given: Any, tokenizer: Any, options: _Options) -> Model:
    if type(given).__module__.startswith("transformer_lens."):
        raise InputError(
            "A TransformerLens model cannot be loaded. To analyse changed weights, change model.hf_model and "
            "load that."
        )
    if tokenizer is None or not hasattr(given, "generate"):
        raise InputError("Give a causal language model of transformers with its tokenizer: tokenizer=...")
    name = getattr(given, "name_or_path", "") or type(given).__name__
    for config in getattr(given, "peft_config", {}).values():
        adapters.require_supported("in memory", config)
    holding = options.holding
    held_otherwise = quantization.kind_of(given) or splitting.is_split(given)
    if held_otherwise or holding.quantize or holding.limits is not None:
        raise InputError(
            "A model in memory is copied whole, so it cannot be quantised or split. Save it or its adapter "
            "with save_pretrained, and load that folder."
        )
    count = sum(weight.numel() for weight in given.parameters())
    memory.require_room(name, count, holding.dtype, holding.device)

    def copied() -> Any:
        return weights.copy_network(given, holding.dtype).to(holding.device)

    if not hasattr(given, "get_base_model"):  # no PeftModel, though transformers may have put an adapter in
        network = copied()
    elif options.merge is False or (network := _merged(copied())) is None:
        network = adapters.unmerged(copied(), "in memory")
    model = _in_memory(f"{name} (in memory)", network, tokenizer := copy.deepcopy(tokenizer), options)
    if hasattr(network, "peft_config") and adapters.keeps_base(network):
        base = f"{name} (in memory, without its adapter)"
        _bases[model] = cache(lambda: _in_memory(base, adapters.without(network), tokenizer, options))
    return model


def _in_memory(name: str, network: Any, tokenizer: Any, options: _Options) -> Model:
    folder = Path(tempfile.mkdtemp())
    network.config.save_pretrained(folder)  # a checkpoint is a folder with a configuration
    fingerprint = weights.digest(network.state_dict(), tokenizer, network.config.to_json_string())
    model = _build(Checkpoint(name, folder), fingerprint, network, tokenizer, options)
    weakref.finalize(model, rmtree, folder, True)
    return model


def _merged(wrapped: Any) -> Any | None:
    return None if adapters.is_lost_to_rounding(wrapped) else adapters.merge(wrapped)


def _build(
    checkpoint: Checkpoint, fingerprint: str, network: Any, tokenizer: Any, options: _Options
) -> Model:
    model = Model(checkpoint, fingerprint, network, tokenizer, options.backend, options.fast)
    _holdings[model] = options.holding
    if hasattr(network, "peft_config") and model.mask_token is None:
        (found,) = collect(model, [Row(probe_tokens(network))], lambda _, outcome: outcome.logits)
        if differ(probe_logits(network)[-1], found, network.dtype):
            raise InputError(
                f"The unmerged adapter {checkpoint.name} does not give peft's logits here. Choose the "
                "backend nnsight (--backend nnsight)."
            )
    return model
