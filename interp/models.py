"""A loaded model: a checkpoint in TransformerLens hooks, with its tokenizer and its fingerprint."""

import copy
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from interp.backend import LensBackend
from interp.checkpoints import Checkpoint, find
from interp.errors import InputError, gist, require_choice
from interp.facts import Facts
from interp.interventions import Component, Site
from interp.pretrained import pick_device, read_network, read_tokenizer
from interp.tokenizer import Prompt, Tokenizer

# transformers switches torch's process-wide default dtype while it builds a model.
_LOADING = threading.Lock()


class Model:
    """Made by `load`. One model may serve many threads."""

    def __init__(self, checkpoint: Checkpoint, device: str | None, dtype: str, allow_pickle: bool) -> None:
        self.checkpoint, self.name, self.dtype = checkpoint, checkpoint.name, dtype
        self.fingerprint = checkpoint.fingerprint
        self.device = str(pick_device(device))
        self.lock = threading.Lock()
        with _LOADING:
            network = read_network(checkpoint, dtype, allow_pickle=allow_pickle, attn_implementation="eager")
            pretrained, causal = read_tokenizer(checkpoint), getattr(network.config, "is_causal", True)
            self.mask_token: int | None = None if causal else pretrained.mask_token_id
            if not causal and self.mask_token is None:
                raise InputError(
                    f"{self.name} is not causal (is_causal is false in its config.json), and has no mask "
                    "token to be asked with. Choose a causal language model."
                )
            ends = network.generation_config.eos_token_id
            ends = [*(ends if isinstance(ends, list) else [ends]), pretrained.eos_token_id]
            folder = str((checkpoint.adapter_base or checkpoint).path)
            try:
                self.backend = LensBackend(folder, network.to(self.device), copy.deepcopy(pretrained))
            except (ValueError, AttributeError, KeyError, NotImplementedError, AssertionError) as error:
                raise InputError(
                    f"TransformerLens cannot hook {self.name}, a {type(network).__name__}: {gist(error)}"
                ) from error
        self.tokenizer = Tokenizer(pretrained)
        self.end_tokens = frozenset(token for token in ends if token is not None)
        shape = self.backend.shape
        self.layers, self.heads, self.width = shape.layers, shape.heads, shape.width

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.layers} layers of width {self.width}, {self.dtype}, {self.device}>"

    @property
    def facts(self) -> Facts:
        """The facts that this checkpoint is tested on."""
        return self.checkpoint.facts()

    def tokens(self, text: str) -> list[str]:
        """A prompt's tokens as the model gets them, special ones included."""
        return self.tokenizer.pieces(self.prompt(text).tokens)

    def prompt(self, prompt: str | Prompt) -> Prompt:
        return prompt if isinstance(prompt, Prompt) else self.tokenizer.prompt(prompt)

    def answer(self, prompt: Prompt, answer: str) -> tuple[int, ...]:
        """The tokens of an answer as it would follow the prompt."""
        tokens = self.tokenizer.answer(prompt, answer)
        self.require_embedded(tokens, f"The answer {answer!r}")
        return tokens

    def require_causal(self, what: str) -> None:
        if self.mask_token is not None:
            raise InputError(
                f"{what} needs a model that predicts the next token, and {self.name} fills in masks. Ask it "
                "its facts, compare its states, or probe it; or choose a causal model."
            )

    def require_embedded(self, tokens: Iterable[int], what: str) -> None:
        if max(tokens) >= self.backend.shape.vocabulary:
            raise InputError(
                f"{what} holds a token that {self.name} has no embedding for. After adding tokens to a "
                "tokenizer, call resize_token_embeddings and save the model again."
            )

    def sites(
        self, component: Component, layers: Iterable[int] | None = None, head: int | None = None
    ) -> list[Site]:
        """A component at the given layers, or at all that have it; each is checked to exist."""
        require_choice("component", component, get_args(Component))
        first = 0 if component == "residual" else 1
        if head is not None and component != "head":
            raise InputError(f"A head's number goes with the component head, not with {component}.")
        if head is not None and head not in range(self.heads):
            raise InputError(f"{self.name} has no head {head}. Choose from 0 to {self.heads - 1}.")
        chosen = list(range(first, self.layers + 1) if layers is None else dict.fromkeys(layers))
        if not chosen:
            raise InputError(f"Give at least one layer, from {first} to {self.layers}.")
        for layer in chosen:
            if layer not in range(first, self.layers + 1):
                raise InputError(
                    f"Layer {layer} is out of range for the {component} site of {self.name}. Choose from "
                    f"{first} to {self.layers}: 0 is the embedding output, and k the output of block k."
                )
        # A row of a result holds NumPy's numbers.
        return [Site(component, int(layer), None if head is None else int(head)) for layer in chosen]

    def width_at(self, site: Site) -> int:
        return self.backend.shape.head_width if site.component == "head" else self.width

    def is_trivial(self, site: Site) -> bool:
        """At layer 0 a patch of the stream swaps a token, and at the last it copies the source's output."""
        return site.component == "residual" and site.layer in (0, self.layers)


def load(
    name: str | Path, *, device: str | None = None, dtype: str = "float32", allow_pickle: bool = False
) -> Model:
    """Load a shipped or trained model by name, a folder, or a model from Hugging Face.

    It runs in float32 whatever its file holds, and on a GPU when there is one, unless told otherwise.
    """
    return Model(find(name, allow_pickle=allow_pickle), device, dtype, allow_pickle)
