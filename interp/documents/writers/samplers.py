"""Replies from a chat model: one on this machine, or one behind an OpenAI-compatible API."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from interp.base.errors import InputError, gist
from interp.store.checkpoints import find

Sampler: TypeAlias = Callable[[Sequence[str], int], list[str]]  # from prompts and a seed
_SECONDS, _RETRIES = 120, 2


@dataclass
class Local:
    """At temperature 0 it decodes greedily."""

    model: str
    device: str
    temperature: float
    most_tokens: int

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        import torch

        from interp.base import memory
        from interp.engine.devices import multiplies_bfloat16
        from interp.engine.weights import BUILDING, read_network, read_tokenizer

        checkpoint, device = find(self.model), torch.device(self.device)
        # Rounding would change a greedy reply, while a sampled one is as good.
        rounds = device.type != "cpu" or (self.temperature and multiplies_bfloat16(device))
        dtype = "bfloat16" if rounds else "float32"
        memory.require_room(checkpoint.name, memory.parameters(checkpoint.weights), dtype, device)
        with BUILDING:
            tokenizer, network = read_tokenizer(checkpoint), read_network(checkpoint, dtype)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return network.to(self.device), tokenizer

    def __call__(self, prompts: Sequence[str], seed: int, most_tokens: int | None = None) -> list[str]:
        from interp.engine import devices

        network, tokenizer = self.loaded
        chat = bool(tokenizer.chat_template)
        texts = [
            tokenizer.apply_chat_template(
                [{"role": "user", "content": one}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
            if chat
            else f"{one}\n\n"
            for one in prompts
        ]
        given = tokenizer(
            texts, return_tensors="pt", padding=True, padding_side="left", add_special_tokens=not chat
        )
        sampling = {"temperature": self.temperature} if self.temperature else {}
        with devices.computing(network.device), devices.seeded(network.device, seed):
            made = network.generate(
                **given.to(self.device),
                do_sample=bool(sampling),
                max_new_tokens=most_tokens or self.most_tokens,
                pad_token_id=tokenizer.pad_token_id,
                **sampling,
            ).cpu()
        return list(tokenizer.batch_decode(made[:, given["input_ids"].shape[1] :], skip_special_tokens=True))


@dataclass
class Endpoint:
    """Only the key in `key_variable` is sent, and only to `url`. No message shows it."""

    model: str
    url: str
    key_variable: str | None
    temperature: float
    most_tokens: int

    @cached_property
    def client(self) -> Any:
        import openai

        if self.key_variable and not os.environ.get(self.key_variable):
            raise InputError(f"The variable {self.key_variable} is not set. Set it, then resume the run.")
        return openai.OpenAI(
            base_url=self.url.rstrip("/").removesuffix("/chat/completions"),
            api_key=os.environ[self.key_variable]
            if self.key_variable
            else "none",  # or it takes OPENAI_API_KEY
            timeout=_SECONDS,
            max_retries=_RETRIES,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def __call__(self, prompts: Sequence[str], seed: int) -> list[str]:
        client = self.client
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda text: self._ask(client, text), prompts))

    def _ask(self, client: Any, text: str) -> str:
        import openai

        unsent = ["OpenAI-Organization", "OpenAI-Project", *["Authorization"] * (not self.key_variable)]
        # OpenAI's own newer models refuse the older name, which is the only one that other servers all know.
        limit = "max_completion_tokens" if client.base_url.host == "api.openai.com" else "max_tokens"
        try:
            answer = client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": text}],
                temperature=self.temperature,
                extra_headers=dict.fromkeys(unsent, openai.omit),
                **{limit: self.most_tokens},
            )
            return str(answer.choices[0].message.content or "")
        except (openai.OpenAIError, ValueError, LookupError, TypeError, AttributeError) as error:
            told = (
                f"status {error.status_code}, {error.body}"
                if isinstance(error, openai.APIStatusError)
                else str(error)
            )
            told = gist(ValueError(told.replace(client.api_key, "***") if self.key_variable else told))
            raise InputError(
                f"{self.url} gave no chat completion: {told.rstrip('.')}. The replies so far "
                "are kept, so the run can be resumed."
            ) from None
