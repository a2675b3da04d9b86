"""Which model writes an exam. Only `open_writer` needs torch."""

from __future__ import annotations

import json
import os
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from interp.base.errors import InputError
from interp.store.checkpoints import find

if TYPE_CHECKING:
    from interp.documents.drafts import Writer

USUAL, SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "google/flan-t5-base"
KEY_VARIABLE = "RECALLSCOPE_WRITER_KEY"
_ROOM = {
    "float32": 9e9,
    "bfloat16": 5e9,
}  # bytes for the usual writer, its reader and a batch
_ENDPOINT = re.compile(r"(?:(?P<model>\S+?)@)?(?P<url>(?i:https?)://.*)")


def open_writer(name: str | None, device: str | None = None) -> Writer:
    """A Hugging Face name, a folder, or MODEL@URL for an OpenAI-compatible API.

    By default it is the usual writer, or the small one where memory is short.
    """
    from interp.documents.writers import chat, samplers

    if name and (endpoint := _ENDPOINT.fullmatch(name.strip())):
        model, url = endpoint["model"], endpoint["url"].rstrip("/")
        sampler = samplers.Endpoint(model, url, _key_variable(model, url), 0, chat.MOST_TOKENS)
        return chat.ChatWriter(model, f"{model}@{url}", sampler)
    from interp.base.memory import free_bytes
    from interp.documents.writers.few_shot import FewShotWriter
    from interp.documents.writers.small import SmallWriter
    from interp.engine.devices import multiplies_bfloat16, pick_device

    place = pick_device(device)
    dtype = "bfloat16" if multiplies_bfloat16(place) else "float32"
    name = name or (USUAL if min(free_bytes(), free_bytes(place)) > _ROOM[dtype] else SMALL)
    if name == USUAL:
        return FewShotWriter(name, str(place), dtype)
    if name == SMALL:
        return SmallWriter(name, name, str(place))
    checkpoint = find(name)
    shown = checkpoint.path.name if checkpoint.name.startswith(("/", "~", ".")) else checkpoint.name
    config = checkpoint.path / "config.json"
    if config.is_file() and json.loads(config.read_bytes()).get("is_encoder_decoder"):
        return SmallWriter(shown, checkpoint.fingerprint, str(place), source=name)
    return chat.ChatWriter(
        shown, checkpoint.fingerprint, samplers.Local(name, str(place), 0, chat.MOST_TOKENS)
    )


def _key_variable(model: str | None, url: str) -> str | None:
    """OpenAI's own variable goes to OpenAI alone."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(
            "The writer's address is no URL. Write it as MODEL@http://localhost:8000/v1."
        ) from error
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"Keep passwords and keys out of the writer's address. Set the variable {KEY_VARIABLE}."
        )
    if not model:
        raise InputError(f"Name the model that the server is to run, as in --writer MODEL@{url}.")
    names = [KEY_VARIABLE, *["OPENAI_API_KEY"] * (parts.hostname == "api.openai.com")]
    return next((name for name in names if os.environ.get(name)), None)
