"""Reading a Hugging Face folder safely: every weight accounted for, and none of its code run."""

from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from interp.checkpoints import Checkpoint
from interp.errors import InputError, gist, listing, require_choice

DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "float64": torch.float64,
}


def pick_device(device: str | None) -> torch.device:
    """The device that was named, by default a GPU when there is one."""
    gpus = torch.cuda.device_count()
    present = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    present += ["mps"] if torch.backends.mps.is_available() else []
    if device is None:
        return torch.device(present[1] if len(present) > 1 else "cpu")
    if device not in present:
        raise InputError(f"This machine has no device {device!r}. Choose from: {listing(present)}.")
    return torch.device(device)


def read_tokenizer(checkpoint: Checkpoint) -> Any:
    if not any(any(checkpoint.path.glob(pattern)) for pattern in ("tokenizer.*", "vocab*", "*.model")):
        if base := checkpoint.adapter_base:
            return read_tokenizer(base)
        raise InputError(
            f"{checkpoint.name} holds no tokenizer. Save it there with tokenizer.save_pretrained(folder)."
        )
    try:
        return AutoTokenizer.from_pretrained(checkpoint.path, trust_remote_code=False)
    except Exception as error:  # a damaged file raises whatever its parser does
        raise InputError(f"The tokenizer of {checkpoint.name} does not load: {gist(error)}") from error


def read_network(checkpoint: Checkpoint, dtype: str, *, allow_pickle: bool = False, **options: Any) -> Any:
    """The transformers model, with a LoRA adapter merged in."""
    require_choice("precision", dtype, DTYPES)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # its report on the weights is acted on below
    safe = any(checkpoint.path.glob("*.safetensors"))
    if not safe and not allow_pickle:
        raise InputError(
            f"{checkpoint.name} holds no weights in safetensors. If they are in a pickle "
            "(pytorch_model.bin) that you trust, pass --allow-pickle."
        )
    if base := checkpoint.adapter_base:
        return _merge(read_network(base, dtype, allow_pickle=allow_pickle, **options), checkpoint)
    try:
        network, report = AutoModelForCausalLM.from_pretrained(
            checkpoint.path,
            dtype=DTYPES[dtype],
            use_safetensors=safe,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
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


def _merge(network: Any, adapter: Checkpoint) -> Any:
    from peft import PeftConfig, PeftModel

    if (tokens := len(read_tokenizer(adapter))) > network.get_input_embeddings().num_embeddings:
        network.resize_token_embeddings(tokens)
    try:
        wrapped = PeftModel(network, PeftConfig.from_pretrained(adapter.path))
        report = wrapped.load_adapter(adapter.path, "default")
    except Exception as error:
        raise InputError(f"The adapter {adapter.name} does not fit its base: {gist(error)}") from error
    _require_all(adapter, report.missing_keys)
    _require_used(adapter, [key for key in report.unexpected_keys if ".lora_" in key])
    return wrapped.merge_and_unload().eval()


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
