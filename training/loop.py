"""The one training loop."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import save_file

from interp.storage import atomic, parse_record
from training.runs import FORMAT
from training.settings import Training


class Batches(Protocol):
    def batch(self, step: int) -> Mapping[str, NDArray[Any]]:
        """The network's arguments for an update, its labels among them."""


def rate_at(step: int, settings: Training) -> float:
    """The learning rate of the update that follows `step` others: a linear rise, a plateau, a fall."""
    rise = (step + 1) / max(settings.warmup, 1)
    left = min(1.0, (settings.updates - step) / max(settings.updates * settings.decay_share, 1))
    fall = (1 - math.cos(math.pi * left)) / 2 if settings.decay == "cosine" else left
    return settings.rate * min(rise, settings.decay_to + (1 - settings.decay_to) * fall)


def weights_of(network: Any, dtype: torch.dtype, step: int) -> dict[str, torch.Tensor]:
    """A copy to keep, on the CPU. Tied weights appear once."""
    parameters = dict(network.named_parameters())
    tied = dict(network.named_parameters(remove_duplicate=False)).keys() - parameters.keys()
    weights = {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype)
        for name, tensor in network.state_dict().items()
        if name not in tied
    }
    if not all(weights[name].isfinite().all() for name in parameters):
        raise FloatingPointError(f"The weights turned NaN or infinite at update {step}")
    return weights


class Trainer:
    """An update depends only on the saved state, the seed and the step, so resuming changes nothing."""

    def __init__(self, network: Any, settings: Training, seed: int) -> None:
        self.network, self.settings, self.seed, self.step = network.train(), settings, seed, 0
        self.parameters = dict(network.named_parameters())
        self.optimiser = torch.optim.AdamW(
            self.parameters.values(), weight_decay=settings.weight_decay, eps=settings.epsilon, fused=True
        )

    def updates(
        self, corpus: Batches, hooks: Callable[[Any, int], AbstractContextManager[None]] | None = None
    ) -> Iterator[float]:
        """Make the remaining updates, yielding each one's loss."""
        while self.step < self.settings.updates:
            torch.manual_seed(self.seed * 1_000_003 + self.step)  # for dropout
            arrays, device = corpus.batch(self.step), self.network.device
            batch = {name: torch.from_numpy(array).to(device, torch.long) for name, array in arrays.items()}
            with hooks(self.network, self.step) if hooks else nullcontext():
                loss = self.network(**batch, use_cache=False).loss
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
            if not math.isfinite((loss + norm).item()):
                raise FloatingPointError(f"The loss or its gradient turned NaN at update {self.step + 1}")
            self.optimiser.param_groups[0]["lr"] = rate_at(self.step, self.settings)
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.step += 1
            yield loss.item()

    def save(self, path: Path) -> None:
        """The weights and the optimiser's moments in one file, so that they always belong together."""
        tensors = {
            f"weights/{name}": tensor
            for name, tensor in weights_of(self.network, torch.float32, self.step).items()
        }
        for name, parameter in self.parameters.items():
            tensors |= {f"{kind}/{name}": value for kind, value in self.optimiser.state[parameter].items()}
        with atomic(path) as draft:
            metadata = {"recallscope": json.dumps({"format": FORMAT, "step": self.step})}
            save_file({key: value.contiguous() for key, value in tensors.items()}, draft, metadata)

    def restore(self, path: Path) -> None:
        tables: dict[str, dict[str, torch.Tensor]] = {}
        with safe_open(path, "pt") as file:
            self.step = parse_record(file.metadata()["recallscope"], FORMAT, path)["step"]
            for key in file.keys():  # noqa: SIM118 (not a dict)
                kind, name = key.split("/", 1)
                tables.setdefault(name, {})[kind] = file.get_tensor(key).clone()
        self.network.load_state_dict(
            {name: table.pop("weights") for name, table in tables.items()}, strict=False
        )
        moments = {index: tables[name] for index, name in enumerate(self.parameters) if tables[name]}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
