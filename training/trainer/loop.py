"""The one training loop."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.torch import save_file

from interp.base.files import atomic, parse_record
from interp.engine import products
from interp.engine.devices import multiplies_bfloat16
from training.recipes.common import Training
from training.runs.folder import FORMAT
from training.trainer import attention, cuda_graphs, team
from training.trainer.cuda_graphs import Batch
from training.trainer.labels import IGNORED

_WIDE = 128  # a narrower map, such as an adapter's, gains less from oneDNN than the call costs


class Batches(Protocol):
    def batch(self, step: int) -> Mapping[str, NDArray[Any]]:
        """What a step's loss is computed from. Each array is [row, position, ...], and one is `input_ids`.

        On a GPU, rows are padded on the right: with `IGNORED` where a name has "labels" in it, else with 0.
        """


def next_token_loss(network: Any, batch: Batch) -> torch.Tensor:
    """The batch holds the network's arguments, labels included. A row is one text, padded on the right."""
    with attention.unmasked(network):
        loss: torch.Tensor = network(**batch, use_cache=False).loss
    return loss


def loss_by_length(network: Any, batch: Batch) -> torch.Tensor:
    """The same loss for a batch with an `attention_mask`. Rows that are mostly padding get a shorter pass."""
    lengths = batch["attention_mask"].sum(1)
    short, scored, loss = 2 * lengths <= lengths.max(), _scored(batch), torch.zeros(())
    for rows in filter(torch.any, (short, ~short)):
        part = {name: one[rows, : lengths[rows].max()] for name, one in batch.items()}
        loss = loss + next_token_loss(network, part) * _scored(part) / scored
    return loss


def _scored(batch: Batch) -> int:
    """How many tokens transformers' loss is the mean of."""
    return int((batch.get("shift_labels", batch["labels"][:, 1:]) != IGNORED).sum())


def rate_at(step: int, settings: Training) -> float:
    """The learning rate of the update that follows `step` others: a linear rise, a plateau, a fall."""
    rise = (step + 1) / max(settings.warmup, 1)
    left = min(1.0, (settings.updates - step) / max(settings.updates * settings.decay_share, 1))
    fall = (1 - math.cos(math.pi * left)) / 2 if settings.decay == "cosine" else left
    return settings.rate * min(rise, settings.decay_to + (1 - settings.decay_to) * fall)


def weights_of(
    network: Any, dtype: torch.dtype, step: int, *, frozen: bool = True
) -> dict[str, torch.Tensor]:
    """A copy to keep, on the CPU. Tied weights appear once."""
    parameters = {name: one for name, one in network.named_parameters() if frozen or one.requires_grad}
    # A quantised map adds its scales to the state, and they are neither parameters nor buffers.
    kept = parameters.keys() | dict(network.named_buffers(remove_duplicate=False)).keys()
    weights = {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype)
        for name, tensor in network.state_dict().items()
        if name in kept
    }
    if not all(weights[name].isfinite().all() for name in parameters):
        raise FloatingPointError(f"The weights turned NaN or infinite at step {step}")
    return weights


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], record: Mapping[str, Any]) -> None:
    with atomic(path) as draft:
        metadata = {"recallscope": json.dumps({"format": FORMAT, **record})}
        save_file({key: value.cpu().contiguous() for key, value in tensors.items()}, draft, metadata)


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    with safe_open(path, "pt") as file:
        record = parse_record(file.metadata()["recallscope"], FORMAT, path)
        return {key: file.get_tensor(key).clone() for key in file.keys()}, record  # noqa: SIM118 (not a dict)


class Trainer:
    """An update depends only on the saved state, the seed and the step, so resuming changes nothing."""

    def __init__(
        self,
        network: Any,
        settings: Training,
        seed: int,
        loss: Callable[[Any, Batch], torch.Tensor] = next_token_loss,
        *,
        optimiser: torch.optim.Optimizer | None = None,
        graphs: bool = True,
        cpu_bfloat16: bool = False,
    ) -> None:
        """`graphs` pads and replays the steps on a GPU. Another `optimiser` than AdamW runs without.

        An optimiser's group gets the schedule's learning rate, times its `rate_factor` if it has one.
        With `cpu_bfloat16`, the precision `auto` treats a CPU as it does a GPU.
        """
        self.network, self.settings, self.seed, self.loss = network.train(), settings, seed, loss
        self.step = 0
        self.parameters, self.device = dict(network.named_parameters()), network.device
        if self.device.type == "cpu" and products.has_wider_kernels():
            products.use_one_dnn(network, _WIDE)
        on_gpu = self.device.type == "cuda"
        self.graphs = graphs and on_gpu and optimiser is None and team.size() == 1
        suits = (on_gpu or cpu_bfloat16) and multiplies_bfloat16(self.device)
        self.autocast = settings.precision == "bfloat16" or (settings.precision == "auto" and suits)
        self.optimiser = optimiser or torch.optim.AdamW(
            self.parameters.values(),
            weight_decay=settings.weight_decay,
            eps=settings.epsilon,
            fused=True,
            capturable=self.graphs,
        )
        # In place of a pass over the corpus's batch: from a step's number to its loss. It needs no `graphs`.
        self.gradients: Callable[[int], torch.Tensor] | None = None
        self.sampler: dict[str, torch.Tensor] = {}  # what `gradients` remembers; a resume fills it in place
        self._replayer: cuda_graphs.Replayer | None = None
        self._unread: list[torch.Tensor] = []

    def updates(self, corpus: Batches) -> Iterator[int]:
        """Start the remaining updates one by one, and yield how many there have been."""
        steps = range(self.step, self.settings.updates)
        if self.graphs:
            (group,) = self.optimiser.param_groups
            group["lr"] = torch.zeros((), device=self.device)  # a graph would keep a number for ever
            self._replayer = cuda_graphs.Replayer(self._update, group["lr"])
            batches = cuda_graphs.ahead(lambda step: cuda_graphs.padded(self._batch(corpus, step)), steps)
        for step in steps:
            torch.manual_seed(self.seed * 1_000_003 + step + team.rank() * 2**24)  # for dropout
            rate = rate_at(step, self.settings)
            if self._replayer:
                self._unread.append(self._replayer(next(batches), rate))
            else:
                for group in self.optimiser.param_groups:
                    group["lr"] = rate * group.get("rate_factor", 1)
                self.optimiser.zero_grad()
                loss = self.gradients(step) if self.gradients else self._own_rows(self._batch(corpus, step))
                self._unread.append(self._descend(team.add_up(loss, self.parameters.values())))
            self.step += 1
            yield self.step

    def precision(self) -> torch.autocast:
        """The context in which the network's passes run."""
        return torch.autocast(self.device.type, torch.bfloat16, self.autocast, cache_enabled=False)

    def losses(self) -> list[float]:
        """Of the updates since the last call. It waits for them, so call it before reading the network."""
        if self._replayer:
            self._replayer.stream.synchronize()
        found: list[float] = torch.stack(self._unread).tolist() if self._unread else []
        self._unread = []
        for step, loss in enumerate(found, self.step - len(found) + 1):
            if not math.isfinite(loss):
                raise FloatingPointError(f"The loss or its gradient turned NaN at step {step}")
        return found

    def _batch(self, corpus: Batches, step: int) -> Batch:
        tensors = {name: torch.from_numpy(array) for name, array in corpus.batch(step).items()}
        return {name: one.float() if one.is_floating_point() else one.long() for name, one in tensors.items()}

    def _update(self, batch: Batch) -> torch.Tensor:
        """It reads no tensor's value."""
        self.optimiser.zero_grad()
        return self._descend(self._backward(batch))

    def _own_rows(self, batch: Batch) -> torch.Tensor:
        """The gradients of this process's part of the batch. Returns its part of the mean loss."""
        own = {name: rows[team.rank() :: team.size()] for name, rows in batch.items()}
        share = 1 if team.size() == 1 else _scored(own) / _scored(batch)
        if not share:
            return torch.zeros((), device=self.device)
        return self._backward({name: rows.to(self.device) for name, rows in own.items()}, share)

    def _backward(self, batch: Batch, share: float = 1) -> torch.Tensor:
        with self.precision():
            loss = share * self.loss(self.network, batch)
        loss.backward()
        return loss

    def _descend(self, loss: torch.Tensor) -> torch.Tensor:
        """The loss comes back as NaN if the gradient is not finite."""
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach() + 0 * norm

    def trained_weights(self) -> dict[str, torch.Tensor]:
        return weights_of(self.network, torch.float32, self.step, frozen=False)

    def save(self, path: Path) -> None:
        """The weights and the optimiser's moments in one file, so that they always belong together."""
        tensors = {f"weights/{name}": tensor for name, tensor in self.trained_weights().items()}
        for name, parameter in self.parameters.items():
            moments = self.optimiser.state.get(parameter, {})
            tensors |= {f"{kind}/{name}": value for kind, value in moments.items()}
        tensors |= {f"sampler/{name}": tensor for name, tensor in self.sampler.items()}
        write_tensors(path, tensors, {"step": self.step})

    def restore(self, path: Path) -> None:
        tensors, record = read_tensors(path)
        for name, tensor in self.sampler.items():
            tensor.copy_(tensors.pop(f"sampler/{name}"))
        self.step, tables = record["step"], dict[str, dict[str, torch.Tensor]]()
        for key, tensor in tensors.items():
            kind, name = key.split("/", 1)
            tables.setdefault(name, {})[kind] = tensor
        self.network.load_state_dict(
            {name: table.pop("weights") for name, table in tables.items()}, strict=False
        )
        names = {parameter: name for name, parameter in self.parameters.items()}
        order = [names[parameter] for group in self.optimiser.param_groups for parameter in group["params"]]
        moments = {index: tables[name] for index, name in enumerate(order) if tables.get(name)}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
