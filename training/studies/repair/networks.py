"""The network that a repair trains, and saving it as what the user brought."""

import copy
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from transformers.pytorch_utils import Conv1D

from interp.base import memory
from interp.base.files import write_text
from interp.engine import adapters, quantization
from interp.engine.architectures import twin
from interp.engine.holding import Holding
from interp.engine.logit_check import differ, probe_logits
from interp.engine.weights import add_end_tokens, needs_adapter, read_network, read_tokenizer
from interp.store.checkpoints import ADAPTER, Checkpoint
from training.recipes.forms import Lora
from training.trainer import networks

_NAME = "default"
_GENERATION = "generation_config.json"


def copy_model(source: Checkpoint, folder: Path, holding: Holding) -> None:
    """An adapter stays one, and names its base so that it is found from any folder.

    A quantised model becomes a blank adapter on itself, since nothing can be merged into its weights.
    """
    read_tokenizer(source).save_pretrained(folder)
    if base := source.adapter_base:
        for file in filter(Path.is_file, [*source.adapter_files, source.path / _GENERATION]):
            shutil.copyfile(file, folder / file.name)
    elif not holding.quantizes(source):
        read_network(source, holding.dtype).save_pretrained(folder)
        return
    else:
        blank = networks.with_lora(_borrowed(base := source, holding), Lora(rank=1, alpha=1), 0)
        blank.save_pretrained(folder, save_embedding_layers=False)
    name, _, revision = base.name.partition("@")
    on_hub = f"models--{name.replace('/', '--')}" in base.path.parts
    named = {"base_model_name_or_path": name if on_hub else str(base.path.resolve())}
    named |= {"revision": revision} if on_hub and revision else {}
    settings = json.loads(((source.path if source.adapter_base else folder) / ADAPTER).read_bytes())
    write_text(folder / ADAPTER, json.dumps(settings | named, indent=2))


def frozen(checkpoint: Checkpoint, holding: Holding) -> Any:
    """A network to ask, which shares the weights of a model that is loaded already."""
    if not needs_adapter(checkpoint):
        return _borrowed(checkpoint, holding)
    if holding.quantizes(checkpoint):
        return _adapted(checkpoint, holding)
    return read_network(checkpoint, holding.dtype).to(holding.device).eval()


def _borrowed(checkpoint: Checkpoint, holding: Holding) -> Any:
    """Before its adapter."""
    network = twin(holding.shared(checkpoint))
    with suppress(ValueError, ImportError):  # an architecture that has only the eager kind
        network.set_attn_implementation("sdpa")
    return network


def _adapted(adapter: Checkpoint, holding: Holding) -> Any:
    holding.keep(adapter)  # for the model that is scored, and for the next job
    wrapped = adapters.attach(_borrowed(adapter, holding), adapter, [], share=True)
    add_end_tokens(wrapped.get_base_model(), adapter)
    return wrapped


def trainable(start: Checkpoint, lora: Lora, holding: Holding, seed: int) -> Any:
    """A `PeftModel` that computes what `start` does. Only its adapter's own weights need a gradient."""
    if not start.adapter_base:
        network = read_network(start, holding.dtype)
        count = network.num_parameters()
        network = networks.with_lora(network, lora, seed).to(holding.device)
        memory.require_room("The merged copy that the repair saves", count, holding.dtype, holding.device)
        return network
    wrapped = _adapted(start, holding)
    torch.manual_seed(seed)
    network = _widened(wrapped, lora) or wrapped
    for name, weight in network.named_parameters():
        weight.requires_grad_(f".{network.base_model.prefix}" in name)
    return network


def _widened(wrapped: Any, lora: Lora) -> Any | None:
    """The LoRA with more rank, on every linear map. None for another kind of adapter, which stays as it is.

    Its old part goes on learning, so the repair can undo directly what the fine-tune overdid.
    """
    config = copy.deepcopy(wrapped.active_peft_config)
    changes_base = config.peft_type != "LORA" or config.init_lora_weights not in (True, False, "gaussian")
    if changes_base or not isinstance(config, LoraConfig) or config.layer_replication:
        return None
    adapted = wrapped.get_base_model()
    old = {path: layer for path, layer in adapted.named_modules() if isinstance(layer, LoraLayer)}
    plain = adapters.without(adapted)
    saved_whole = tuple(config.modules_to_save or ())
    linear = [
        path
        for path, module in plain.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and module is not plain.get_output_embeddings()
        and not any(f".{name}." in f".{path}." for name in saved_whole)
    ]
    rank = max(layer.r[_NAME] for layer in old.values())
    blank = rank == 1 and not any(one.any() for name, one in adapted.named_parameters() if "_B." in name)
    config.r = lora.rank + (0 if blank else rank)
    config.lora_alpha, config.use_rslora = round(config.r * lora.alpha / lora.rank), False
    config.target_modules, config.exclude_modules = {*linear, *old}, None
    config.rank_pattern, config.alpha_pattern, config.lora_dropout = {}, {}, 0.0
    config.layers_to_transform = config.layers_pattern = None
    config.init_lora_weights, config.base_model_name_or_path = True, None  # `save` names the base
    wide, weights = get_peft_model(plain, config).eval(), dict(adapted.named_parameters())
    for name, weight in wide.get_base_model().named_parameters():
        if _NAME in name.split(".") and name in weights:
            own, path = weights[name].data, name.partition(".lora_")[0]
            if ".lora_B." in name or ".lora_embedding_B." in name:
                own = own * old[path].scaling[_NAME] * config.r / config.lora_alpha
            weight.data[tuple(map(slice, own.shape))] = own
    return None if differ(probe_logits(wrapped), probe_logits(wide), wide.dtype) else wide


def round_frozen(network: Any) -> None:
    """Autocast would round these weights to bfloat16 in every pass. The embeddings stay as they are."""
    tied = {id(one.weight) for one in network.modules() if isinstance(one, torch.nn.Embedding)}
    kept = set(network.get_output_embeddings().modules())
    for module in network.modules():
        if type(module) is torch.nn.Linear and module not in kept:
            weight = module.weight
            if weight.dtype == torch.float32 and not weight.requires_grad and id(weight) not in tied:
                weight.data = weight.data.bfloat16()


def save(network: Any, start: Checkpoint, folder: Path, dtype: str, step: int) -> None:
    """An adapter on the original base if `start` is an adapter, and else a whole model."""
    tokenizer = read_tokenizer(start)
    if not start.adapter_base:
        networks.save_whole(networks.merged(network), tokenizer, folder, dtype, step)
        return
    config, settings = network.active_peft_config, start.adapter_settings or {}
    config.base_model_name_or_path = settings["base_model_name_or_path"]
    network.save_pretrained(folder, save_embedding_layers=_holds_embeddings(network, start))
    (folder / "README.md").unlink(missing_ok=True)  # peft's empty model card
    tokenizer.save_pretrained(folder)
    if (kind := quantization.kind_of(network)) and not start.quantization:
        Checkpoint(start.name, folder).note_trained_in(kind)
    if (start.path / _GENERATION).is_file():
        shutil.copyfile(start.path / _GENERATION, folder / _GENERATION)


def _holds_embeddings(network: Any, adapter: Checkpoint) -> bool:
    """As a fine-tune's with added tokens does, beside the modules that it saves anyway."""
    from peft import load_peft_weights

    first = network.get_input_embeddings()
    path = next(path for path, module in network.named_modules() if module is first)
    saved = {key.replace(".base_layer.", ".") for key in load_peft_weights(str(adapter.path), device="cpu")}
    return f"{path}.weight" in saved and not hasattr(first, "modules_to_save")
