"""A PEFT adapter on a network: attached as peft attaches it, and merged only where that changes nothing."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from interp.base.errors import InputError, gist, listing
from interp.engine import splitting
from interp.engine.architectures import twin
from interp.engine.logit_check import differ, probe_logits
from interp.store.checkpoints import Checkpoint

_NAME = "default"
_MOST_LOST = 0.05  # of an adapter's change to the weights, to rounding
_PROMPT_METHODS = {
    "PROMPT_TUNING": "prompt tuning",
    "MULTITASK_PROMPT_TUNING": "multitask prompt tuning",
    "P_TUNING": "P-tuning",
    "PREFIX_TUNING": "prefix tuning",
}


def require_supported(name: str, config: Any) -> None:
    """The analyses take a network whose layers treat each token alike, and that sees only the prompt."""
    kind = config.peft_type.value
    if config.is_prompt_learning or config.is_adaption_prompt:
        problem = f"was made by {_PROMPT_METHODS.get(kind, kind)}, which adds virtual tokens to each prompt"
    elif getattr(config, "alora_invocation_tokens", None):
        problem = "is an activated LoRA (aLoRA), which acts only after its invocation tokens"
    elif getattr(config, "megatron_config", None):
        problem = "is in Megatron's format"
    elif config.task_type not in (None, "CAUSAL_LM", "FEATURE_EXTRACTION"):
        problem = f"is for the task {config.task_type}, and not for generating text with a causal model"
    else:
        return
    raise InputError(
        f"The adapter {name} {problem}. recallscope cannot analyse that kind. It reads PEFT adapters that "
        "change a model's weights, such as LoRA and DoRA."
    )


def attach(network: Any, adapter: Checkpoint, notes: list[str], *, share: bool = False) -> Any:
    """The `PeftModel`. It takes the network over; or with `share` leaves it as it is, and shares weights."""
    from peft import PeftConfig, PeftModel, load_peft_weights

    try:
        config = PeftConfig.from_pretrained(str(adapter.path))
        saved = load_peft_weights(str(adapter.path), device="cpu")
    except Exception as error:  # a damaged file raises whatever its parser does
        raise InputError(f"The adapter {adapter.name} does not load: {gist(error)}") from error
    require_supported(adapter.name, config)
    saved = {
        key.removeprefix("base_model.model.").replace(".base_layer.", "."): w for key, w in saved.items()
    }
    if splitting.is_offloaded(network):
        _require_plain_lora(adapter.name, config, saved, network)
    if share:
        network = _sharing(network, saved, config)
    notes += _resize(network, saved, adapter.name)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(tie_word_embeddings|tied)")  # `merge` unties them
            wrapped = PeftModel(network, config)
            splitting.place_adapter(network)
            report = wrapped.load_adapter(str(adapter.path), _NAME, torch_device="cpu")
    except Exception as error:
        reason = " ".join(str(error).split()).partition("state_dict for PeftModel: ")[2][:300] or gist(error)
        raise InputError(f"The adapter {adapter.name} does not fit its base: {reason}") from error
    # A saved embedding matrix is harmless where the network has it under the other of two tied names.
    unused = [key for key in report.unexpected_keys if _NAME in key.split(".") or ".lora_" in key]
    for keys, problem in ((report.missing_keys, "lacks weights for"), (unused, "has no place for")):
        if keys:
            raise InputError(
                f"The adapter {adapter.name} does not fit its base: it {problem} "
                f"{listing(sorted(keys), most=3)}. Name the model that it was trained on (--base MODEL), or "
                "save it again with save_pretrained, outside any wrapper such as torch.compile."
            )
    return wrapped.eval().requires_grad_(False)


def _require_plain_lora(name: str, config: Any, saved: Mapping[str, Tensor], network: Any) -> None:
    """Other adapters read or replace the base's weights, which are not there between two uses."""
    absent = {key for key, weight in network.named_parameters(remove_duplicate=False) if weight.is_meta}
    unusual = ("use_dora", "target_parameters", "trainable_token_indices", "layer_replication")
    plain = config.peft_type == "LORA" and not any(getattr(config, one, None) for one in unusual)
    if not plain or _subtracts(config) or absent & saved.keys():
        raise InputError(
            f"The adapter {name} reads or replaces weights of its base that are not on the main device, as a "
            "plain LoRA does not. Allow more memory (--max-memory DEVICE=SIZE), or quantise the model "
            "instead (--quantize nf4)."
        )


def merge(wrapped: Any) -> Any | None:
    """A plain network with the same logits. None if there is none; `wrapped` is used up either way."""
    expected, network = probe_logits(wrapped), wrapped.get_base_model()
    first, last = network.get_input_embeddings(), network.get_output_embeddings()
    if any(_plain(end) is not end for end in (first, last)) and _plain(first).weight is _plain(last).weight:
        # Merging into one of two tied matrices would change the other too.
        _plain(last).weight = nn.Parameter(_plain(last).weight.detach().clone(), requires_grad=False)
        network.config.tie_word_embeddings = network.config.get_text_config().tie_word_embeddings = False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(tie_word_embeddings|tied)")
            network = wrapped.merge_and_unload().eval()
    except Exception:  # each method refuses in its own way
        return None
    return None if differ(expected, probe_logits(network), network.dtype) else network


def is_lost_to_rounding(wrapped: Any) -> bool:
    """In half precision, a small change to a large weight rounds away."""
    from peft.tuners.lora import Linear

    if wrapped.dtype.itemsize >= 4:
        return False
    lost = whole = 0.0
    for layer in wrapped.modules():
        for name in layer.lora_A if isinstance(layer, Linear) else ():
            weight, change = layer.get_base_layer().weight, layer.get_delta_weight(name).float()
            lost += ((weight + change).to(weight.dtype).float() - weight - change).square().sum().item()
            whole += change.square().sum().item()
    return lost > _MOST_LOST**2 * whole


def unmerged(wrapped: Any, name: str) -> Any:
    """The transformers network with peft's layers in it."""
    network = wrapped.get_base_model()
    expected = probe_logits(wrapped)
    try:
        same = not differ(expected, probe_logits(network), network.dtype)
    except Exception:  # its layers miss what only the wrapper hands them
        same = False
    if not same:
        raise InputError(
            f"The adapter {name} is of the kind {wrapped.active_peft_config.peft_type.value}, which works "
            "only inside peft's own wrapper. recallscope cannot analyse that kind."
        )
    return network


def keeps_base(adapted: Any) -> bool:
    """Whether taking peft's layers out gives the base back. Some adapters change the base's own weights."""
    return not any(
        _subtracts(config) or getattr(config, "bias", "none") != "none"
        for config in adapted.peft_config.values()
    )


def _subtracts(config: Any) -> bool:
    """PiSSA, OLoRA and the like start by taking their own weights off the base's."""
    start = getattr(config, "init_lora_weights", True)
    return isinstance(start, str) and start not in ("gaussian", "eva", "orthogonal")


def without(adapted: Any) -> Any:
    """A network with peft's layers taken out. It shares the weights."""
    network = twin(adapted)
    waiting = [network]
    while waiting:
        for name, child in list((parent := waiting.pop()).named_children()):
            setattr(parent, name, plain := _plain(child))
            waiting.append(plain)
    del network.peft_config
    return network


def _plain(module: Any) -> Any:
    """The base's own module, out of peft's wrappers."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import AuxiliaryTrainingWrapper

    if isinstance(module, AuxiliaryTrainingWrapper):
        return _plain(module.original_module)
    return module.get_base_layer() if isinstance(module, BaseTunerLayer) else module


def _sharing(base: Any, saved: Mapping[str, Tensor], config: Any) -> Any:
    """A twin with its own copy of each weight that loading the adapter overwrites."""
    network = twin(base, own_weights=_subtracts(config))
    for name, weight in network.named_parameters(remove_duplicate=False):
        if name in saved and type(weight) is nn.Parameter:
            weight.data = weight.data.clone()
    return network


def _resize(network: Any, saved: Mapping[str, Tensor], name: str) -> list[str]:
    """To the number of tokens that the adapter was trained with, which only its weights tell."""
    ends = network.get_input_embeddings(), network.get_output_embeddings()
    first, last = (next(path for path, one in network.named_modules() if one is end) for end in ends)
    axes = {f"{first}.weight": 0, f"{last}.weight": 0, f"{first}.lora_embedding_A": 1}
    axes[f"{last}.lora_B.weight"] = 0
    before = ends[0].weight.shape[0]
    rows = next((saved[key].shape[axis] for key, axis in axes.items() if key in saved), before)
    if rows == before:
        return []
    network.resize_token_embeddings(rows, mean_resizing=False)
    for end in (network.get_input_embeddings(), network.get_output_embeddings()):
        with torch.no_grad():  # in place of random numbers
            end.weight[before:] = end.weight[:before].mean(0)
    if rows < before or all(f"{path}.weight" in saved for path in (first, last)):
        return []
    return [
        f"The adapter {name} was trained with {rows - before} added tokens, and does not hold all their "
        "embeddings. The mean embedding stands in. Save it with save_embedding_layers=True."
    ]
