"""A loaded model: a network in a backend's hooks, with its tokenizer and its fingerprint."""

import copy
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, get_args

import torch
from torch import Tensor

from interp.base import memory
from interp.base.arguments import argument, checked
from interp.base.errors import InputError, gist, listing, require_choice
from interp.base.footprint import precision
from interp.data.facts import Facts
from interp.data.tokenizer import Prompt, Tokenizer
from interp.engine import devices, quantization, splitting, weights
from interp.engine.architectures import twin
from interp.engine.backend import Backend
from interp.engine.fast.blocks import Blocks, covers
from interp.engine.lens_backend import LensBackend, bridge_of
from interp.engine.rows import Row
from interp.engine.turn_ends import end_tokens
from interp.specs.interventions import AnyComponent, Component, Site, head_name, locate
from interp.store.checkpoints import Checkpoint

BackendName: TypeAlias = Literal["transformer-lens", "nnsight"]


def _nnsight(network: Any) -> Backend:
    with weights.BUILDING:
        from interp.engine.nnsight_backend import NnsightBackend

    with devices.computing(splitting.main_device(network)):
        return NnsightBackend(network)


def _fall_back(name: str, network: Any, notes: list[str], error: Exception) -> Backend:
    notes.append(
        f"{name} runs on nnsight, since TransformerLens cannot hook this {type(network).__name__} "
        f"({gist(error)[:100].rstrip('.')})."
    )
    return _nnsight(network)


class Model:
    """A loaded model, made by `load`. Several threads can use it at once.

    It has a `name`, a `dtype` and a `device`. `quantize` says how its weights are quantised, if they are, and
    `places` lists the devices that hold their `size` bytes. `layers`, `heads` and `width` give its shape. Its
    `notes` are added to each of its results.
    """

    def __init__(
        self, checkpoint: Checkpoint, fingerprint: str, network: Any, tokenizer: Any, backend: str, fast: bool
    ) -> None:
        self.checkpoint, self.name, self.fingerprint = checkpoint, checkpoint.name, fingerprint
        device = splitting.main_device(network)
        self.dtype, self.device = str(network.dtype).removeprefix("torch."), str(device)
        self.quantize, self.is_split = quantization.kind_of(network), splitting.is_split(network)
        self.size = quantization.bytes_of(network)
        self.places: list[str] = getattr(network, "places", [self.device])
        self.lock, self.notes = threading.Lock(), list[str]()
        causal = getattr(network.config, "is_causal", True)
        self.mask_token: int | None = None if causal else tokenizer.mask_token_id
        if not causal and self.mask_token is None:
            raise InputError(
                f"{self.name} is not causal (is_causal is false in its config.json), and has no mask "
                "token to be asked with. Choose a causal language model."
            )
        self._network = network
        self.backend = self._hooked(tokenizer, backend)
        layout = self.backend.layout
        covered = fast and self.backend.name == LensBackend.name and covers(layout, network.config)
        with devices.computing(device):
            self.blocks = Blocks(network, layout) if covered else None
        self.tokenizer = Tokenizer(tokenizer)
        self.end_tokens = end_tokens(network, self.tokenizer)
        self.layers, self.heads, self.width = layout.shape.layers, layout.shape.heads, layout.shape.width
        self._copied: list[tuple[Tensor, int]] = []  # the weights that users were handed, and their versions

    def _hooked(self, tokenizer: Any, wanted: str) -> Backend:
        if wanted != LensBackend.name:
            return _nnsight(self._network)
        # Without a reference to the model, whose weights are then freed as soon as it is dropped.
        lens = LensBackend(
            self._network, tokenizer, partial(_fall_back, self.name, self._network, self.notes)
        )
        config = self._network.config
        if not lens.layout.architecture.fast or (
            config.model_type == "gpt_neox" and not config.attention_bias
        ):
            lens.boot()
        return lens

    @cached_property
    def hf_model(self) -> Any:
        """The transformers model, as a copy with weights of its own: changing it changes no result here.

        To analyse it after a change, call `interp.load(model.hf_model, tokenizer=model.hf_tokenizer)`.
        """
        return self._handed_out(self._own_copy())

    @cached_property
    def hf_tokenizer(self) -> Any:
        """The transformers tokenizer, as a copy."""
        return copy.deepcopy(self.tokenizer.pretrained)

    @cached_property
    def bridge(self) -> Any:
        """A TransformerLens bridge, over a copy of the weights: changing it changes no result here."""
        network = self._own_copy()
        try:
            bridge = bridge_of(network, self.tokenizer.pretrained)
        except Exception as error:  # its adapters raise whatever an unknown module makes them raise
            raise InputError(
                f"TransformerLens cannot hook {self.name} ({gist(error).rstrip('.')}). Use model.hf_model."
            ) from error
        return self._handed_out(bridge)

    def _own_copy(self) -> Any:
        if self.is_split:
            raise InputError(f"{self.name} is split ({' + '.join(self.places)}), so it cannot be copied.")
        count = self.size // self.backend.dtype.itemsize
        memory.require_room(f"A copy of {self.name}", count, self.dtype, self.backend.device)
        with devices.computing(self.backend.device):
            return twin(self._network, own_weights=True)

    def _handed_out(self, network: Any) -> Any:
        """Trainable, as a network that was just loaded is."""
        for weight in network.parameters():
            self._copied.append((weight.requires_grad_(weight.is_floating_point()), weight._version))
        return network

    def _note_changed_copies(self) -> None:
        """Someone who has edited a copy's weights may take an unchanged result for a finding."""
        if any(weight._version != version for weight, version in self._copied):
            self._copied = []
            self.notes.append(
                f"This is a result of {self.name} as it was loaded. model.hf_model and model.bridge are "
                "copies, so your changes to their weights have no part in it. To analyse a changed hf_model, "
                "pass it to interp.load."
            )

    def __repr__(self) -> str:
        held = f"{precision(self.dtype, self.quantize)}, {' + '.join(self.places)}"
        return f"<Model {self.name}: {self.layers} layers of width {self.width}, {held}>"

    @property
    def facts(self) -> Facts:
        """The facts that this checkpoint is tested on."""
        return self.checkpoint.facts()

    @property
    def all_facts(self) -> Facts:
        """Every fact that came with this checkpoint, of all relations and splits."""
        return self.checkpoint.world or self.checkpoint.facts()

    def tokens(self, text: str) -> list[str]:
        """A prompt's tokens as the model gets them, special ones included."""
        return self.tokenizer.pieces(self.prompt(text).tokens)

    def prompt(self, prompt: str | Prompt) -> Prompt:
        if not isinstance(prompt, str | Prompt):
            raise InputError(f"A prompt is one string, not a {type(prompt).__name__}. Give one at a time.")
        return prompt if isinstance(prompt, Prompt) else self.tokenizer.prompt(prompt)

    def answer(self, prompt: str | Prompt, answer: str) -> tuple[int, ...]:
        """The token ids of an answer when it follows the prompt."""
        tokens = self.tokenizer.answer(self.prompt(prompt), argument("answer", "answer", answer, str))
        self.require_embedded(tokens, f"The answer {answer!r}")
        return tokens

    def require_causal(self, what: str) -> None:
        if self.mask_token is not None:
            raise InputError(
                f"{what} needs a model that predicts the next token, and {self.name} fills in masks. Ask it "
                "its facts, compare its states, or fit a Q-probe; or choose a causal model."
            )

    def require_embedded(self, tokens: Iterable[int], what: str) -> None:
        if max(tokens) >= self.backend.shape.vocabulary:
            raise InputError(
                f"{what} holds a token that {self.name} has no embedding for. After adding tokens to a "
                "tokenizer, call resize_token_embeddings and save the model again."
            )

    @checked
    def sites(
        self,
        component: AnyComponent,
        layers: Iterable[int] | None = None,
        head: int | str | None = None,
        neuron: int | None = None,
        *,
        among: Sequence[str] = get_args(Component),
    ) -> list[Site]:
        """The component's sites at these layers, by default all. A site that is missing is refused."""
        require_choice("component", component, among)
        if head is not None and component not in ("head", "pattern"):
            raise InputError(f"A head's number goes with the component head, not with {component}.")
        if neuron is not None and component != "neuron":
            raise InputError(f"A neuron's number goes with the component neuron, not with {component}.")
        given = None if layers is None else list(dict.fromkeys(layers))
        if isinstance(head, str):
            places = [locate(layer, head) for layer in given] if given else [locate(None, head)]
            given, head = [layer for layer, _ in places], places[0][1]
        if head is not None and head not in range(self.heads):
            raise InputError(f"{self.name} has no head {head}. Choose from 0 to {self.heads - 1}.")
        sites = [Site(component, layer, head, neuron) for layer in self._layers(component, given, head)]
        for site in sites if neuron is not None else ():
            if neuron not in range(count := self.width_at(site._replace(neuron=None))):
                raise InputError(f"{self.name} has no neuron {neuron}. Choose from 0 to {count - 1}.")
        return sites

    def _layers(self, component: AnyComponent, given: list[int] | None, head: int | None) -> list[int]:
        first, layout = 0 if component == "residual" else 1, self.backend.layout
        every, found = range(first, self.layers + 1), layout.widths if component == "neuron" else layout.paths
        having = [layer for layer in every if Site(component, layer) in found]
        if component == "neuron" and not having:
            raise InputError(
                f"The neurons of {self.name} cannot be reached: its MLPs are mixtures of experts, or of an "
                "unknown kind. Use the component mlp."
            )
        having = having or list(every)  # TransformerLens may know a part whose module has a rare name
        if given == []:
            raise InputError(f"Give at least one layer, from {first} to {self.layers}.")
        for layer in given or ():
            if layer not in every:
                last = head_name(self.layers, self.heads - 1)
                raise InputError(
                    f"Layer {layer} is out of range for the {component} site of {self.name}. Choose from "
                    f"{first} to {self.layers}: 0 is the embedding output, and k the output of block k."
                    + f" Its heads are named 0.0 to {last}."
                    * (head is not None)
                )
            if layer not in having:
                raise InputError(
                    f"{self.name} has no {component} site at layer {layer}. Choose from: {listing(having)}."
                )
        return given or having

    def width_at(self, site: Site) -> int:
        if site.neuron is not None:
            return 1
        shape = self.backend.shape
        usual = shape.heads * shape.head_width if site.component == "head" else self.width
        whole = self.backend.layout.widths.get(Site(site.component, site.layer), usual)
        return whole if site.head is None else whole // self.heads

    def is_trivial(self, site: Site) -> bool:
        # At layer 0 a patch of the stream swaps a token, and at the last it copies the source's output.
        return site.component == "residual" and site.layer in (0, self.layers)

    def export(self, value: Tensor, rows: Sequence[Row]) -> Tensor:
        self.require_finite(value, rows)
        return value.to("cpu", torch.promote_types(value.dtype, torch.float32))

    def require_finite(self, value: Tensor, rows: Sequence[Row]) -> None:
        if not value.amax().isfinite():  # a NaN anywhere is the maximum; minus infinity masks a token
            cures = ["Check its weights"]
            cures += ["use a weaker intervention"] if any(row.edits for row in rows) else []
            cures += ["run it in float32"] if self.backend.dtype.itemsize < 4 else []
            raise InputError(f"{self.name} produced NaN or infinity in {self.dtype}. {', or '.join(cures)}.")
