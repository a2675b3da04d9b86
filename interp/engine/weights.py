"""Reading a Hugging Face folder safely: every weight accounted for, and none of its code run."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import torch
import transformers
import xxhash
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer

from interp.base import memory
from interp.base.errors import InputError, gist, listing, require_choice
from interp.engine import adapters, quantization, splitting
from interp.engine.architectures import twin
from interp.engine.leftover_adapters import is_merged
from interp.engine.turn_ends import listed
from interp.store import hub
from interp.store.checkpoints import ADAPTER, Checkpoint

# transformers switches torch's process-wide default dtype while it builds a model.
BUILDING = threading.Lock()
DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "float64": torch.float64,
}
_OTHER_FORMATS = (
    ("*.gguf", "the GGUF"),
    ("*.onnx", "the ONNX"),
    ("consolidated*", "Mistral's or Meta's own"),
)


def read_tokenizer(checkpoint: Checkpoint) -> Any:
    folder = checkpoint.tokenizer_folder
    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # a damaged file raises whatever its parser does
        raise InputError(f"The tokenizer of {checkpoint.name} does not load: {gist(error)}") from error


def read_network(checkpoint: Checkpoint, dtype: str, **options: Any) -> Any:
    """A plain transformers model that can be trained and saved. An adapter is merged in."""
    if not needs_adapter(checkpoint):
        return read_base(checkpoint, dtype, **options)
    base = read_base(checkpoint, dtype, **options)
    if quantization.kind_of(base) or splitting.is_split(base):
        raise InputError(
            f"The adapter {checkpoint.name} would have to be merged into its base, which cannot be done when "
            "that is quantised or split. Merge it with peft's merge_and_unload, and give the merged model."
        )
    wrapped = adapters.attach(base, checkpoint, [])
    if (network := adapters.merge(wrapped)) is None:
        raise InputError(
            f"The adapter {checkpoint.name} does not merge into its base without changing its logits. It can "
            "be analysed, but not trained on."
        )
    add_end_tokens(network, checkpoint)
    return network.requires_grad_(True)


def needs_adapter(checkpoint: Checkpoint) -> bool:
    """Whether the folder has an adapter that is not in the weights yet."""
    if checkpoint.adapter_settings is None:
        return False
    if checkpoint.model_files and not checkpoint.adapter_files:
        return False
    _require_readable(checkpoint, checkpoint.adapter_files)
    return not (checkpoint.model_files and is_merged(checkpoint))


def read_base(checkpoint: Checkpoint, dtype: str, **options: Any) -> Any:
    """The network before the folder's adapter, if it has one, is attached."""
    if base := checkpoint.adapter_base:
        return read_network(base, dtype, **options)
    require_choice("precision", dtype, DTYPES)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # its report on the weights is acted on below
    _require_readable(checkpoint, files := checkpoint.model_files)
    _require_plain(checkpoint)
    quantization.keep_off_the_hub()
    packing = quantization.packing_in_slabs() if "quantization_config" in options else nullcontext()
    try:
        with _without_adapter(checkpoint.path) as folder, _without_mapping(), memory.giving_back(), packing:
            network, report = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=DTYPES[dtype],
                use_safetensors=files[0].suffix == ".safetensors",
                weights_only=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **options,
            )
            if checkpoint.quantization:
                quantization.cast_the_rest(network, DTYPES[dtype])
            quantization.settle(network)
            splitting.settle(network)
    except Exception as error:
        raise InputError(
            f"{checkpoint.name} does not load as a causal language model: {gist(error)}"
        ) from error
    _require_all(checkpoint, [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    # A head for another task, or a mask that an old release saved, may be left over; the body's weights not.
    body = f"{network.base_model_prefix}."
    _require_used(
        checkpoint,
        [key for key in report["unexpected_keys"] if key.startswith(body) and key.endswith(".weight")],
    )
    return network.eval()


def add_end_tokens(network: Any, adapter: Checkpoint) -> None:
    """Those that an adapter's own generation_config.json names."""
    if not (file := adapter.path / "generation_config.json").is_file():
        return
    try:
        own = json.loads(file.read_bytes()).get("eos_token_id")
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error}.") from error
    ends = [*listed(network.generation_config.eos_token_id), *listed(own)]
    network.generation_config.eos_token_id = list(dict.fromkeys(ends)) or None


def copy_network(given: Any, dtype: str) -> Any:
    """A frozen copy of a model in memory, without what a trainer wrapped around it."""
    network = twin(getattr(given, "_orig_mod", given), own_weights=True)
    for weight in network.parameters():  # not its buffers: rotary frequencies stay in float32
        weight.data = weight.data.to(DTYPES[dtype]) if weight.is_floating_point() else weight.data
    for module in network.modules():
        # A trainer replaces `forward`: for mixed precision, or with one that calls the original network.
        if hasattr(module, "generate") or "_original_forward" in vars(module):
            vars(module).pop("forward", None)
            vars(module).pop("_original_forward", None)
    network.set_attn_implementation("eager")
    return network.eval().requires_grad_(False)


def digest(weights: Mapping[str, torch.Tensor], tokenizer: Any, settings: str = "") -> str:
    """A fingerprint of what has no files."""
    found = xxhash.xxh3_64(json.dumps([settings, sorted(tokenizer.get_vocab().items())]).encode())
    for weight in weights.values():
        found.update(weight.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return found.hexdigest()


def _require_plain(checkpoint: Checkpoint) -> None:
    try:
        config = json.loads((checkpoint.path / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"The config.json of {checkpoint.name} is damaged: {error}.") from error
    if "auto_map" in config and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{checkpoint.name} needs code of its own (trust_remote_code), which recallscope never runs. In "
            "a notebook you can load it yourself, and pass it to interp.load with its tokenizer."
        )


def _require_readable(checkpoint: Checkpoint, files: list[Path]) -> None:
    if not files:
        other = next((kind for pattern, kind in _OTHER_FORMATS if any(checkpoint.path.glob(pattern))), None)
        raise InputError(
            f"{checkpoint.name} holds no weights"
            + (f" but those in {other} format, which is not read" if other else "")
            + ". Save the model there with save_pretrained."
        )
    if files[0].suffix != ".safetensors" and not checkpoint.allow_pickle:
        raise hub.pickle_refusal(checkpoint.name)


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """transformers applies any adapter that it finds beside the weights, and has no option not to."""
    if not (folder / ADAPTER).is_file():
        yield folder
        return
    with TemporaryDirectory() as links:
        for file in folder.iterdir():
            if file.name != ADAPTER:
                (Path(links) / file.name).symlink_to(file.absolute())
        yield Path(links)


@contextmanager
def _without_mapping() -> Iterator[None]:
    """transformers maps the files until the last weight is converted, so they count as a second copy."""

    def opened(*arguments: Any, **options: Any) -> Any:
        return safe_open(*arguments, **options | ({"backend": "pread"} if "backend" in options else {}))

    with mock.patch("transformers.modeling_utils.safe_open", opened):
        yield


def _require_all(checkpoint: Checkpoint, absent: list[str]) -> None:
    if absent:
        raise InputError(
            f"{len(absent)} weights of {checkpoint.name} are missing or of another shape, and would be "
            f"random: {listing(sorted(absent), most=3)}. Save the model again with save_pretrained, "
            "outside any wrapper such as torch.compile."
        )


def _require_used(checkpoint: Checkpoint, unused: list[str]) -> None:
    if unused:
        raise InputError(
            f"{len(unused)} weights of {checkpoint.name} have no place in its configuration, and would be "
            f"dropped: {listing(sorted(unused), most=3)}. Save the model again with save_pretrained."
        )
