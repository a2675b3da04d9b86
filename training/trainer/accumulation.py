"""A step's examples in as many passes as the memory needs. Their gradients add up to the whole step's."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from interp.base.memory import free_bytes
from interp.engine.devices import is_out_of_memory
from training.trainer import attention, networks, packing, team
from training.trainer.loop import Trainer
from training.trainer.packing import Target

log = logging.getLogger("recallscope")

_TRIALS = 8, 24  # tokens
_SLACK = 1.5  # for the backward pass's own tensors, and for attention over a longer row
_CPU_BYTES = 4 * 2**30  # a longer pass is no faster on a CPU
# oneDNN compiles and keeps kernels for each length of a row. With a new length in every step, they break up
# the heap, until a quarter of a step goes into finding memory.
_CPU_MULTIPLE = 16


class Accumulator:
    """Computes a `Trainer`'s gradients from `Target`s, which are `packed` into one row or else padded.

    A pass has up to `tokens`, by default as many as fit. With `checkpointing`, a block's activations are
    computed again in the backward pass. By default that is done only for an example too long for a pass.
    """

    def __init__(
        self, trainer: Trainer, packed: bool, tokens: int | None = None, checkpointing: bool | None = None
    ) -> None:
        self.trainer, self.packed, self.checkpointing = trainer, packed, checkpointing
        self.tokens = tokens or self._tokens_that_fit()
        self._said = False
        self._losses: dict[int, Tensor] = {}  # of the last step's targets, by their identity

    def gradients(self, targets: Sequence[Target]) -> Tensor:
        """Of this process's part of the targets. Returns its part of their mean loss."""
        own = sorted(targets, key=lambda one: len(one.tokens))[team.rank() :: team.size()]
        own, scored = own if team.size() > 1 else list(targets), sum(one.scored for one in targets)
        while True:
            try:
                total, self._losses = torch.zeros((), device=self.trainer.device), {}
                for part in (passes := self._passes(own)):
                    total += self._pass(part, sum(one.scored for one in part) / scored)
                break
            except RuntimeError as error:  # another program may have taken what was free
                if not is_out_of_memory(error) or self.tokens == 1:
                    raise
            self.trainer.optimiser.zero_grad()
            self.tokens = max(min(self.tokens, self._length(own)) // 2, 1)
        if len(passes) > 1 and not self._said:
            log.info("A step takes several passes, of up to %d tokens each", self.tokens)
            self._said = True
        return total

    def losses(self, targets: Sequence[Target]) -> list[float]:
        """The whole loss of each of these among the last step's targets, whichever process had it."""
        none = torch.zeros((), device=self.trainer.device)
        own = [self._losses.get(id(one), none) for one in targets]
        return team.add_up(torch.stack(own), ()).tolist() if own else []

    def _passes(self, targets: Sequence[Target]) -> list[list[Target]]:
        if self._length(targets) <= self.tokens:
            return [list(targets)] if targets else []
        passes: list[list[Target]] = []
        for one in sorted(targets, key=lambda one: one.tokens if self.packed else (len(one.tokens),)):
            if not passes or self._length([*passes[-1], one]) > self.tokens:
                passes.append([])
            passes[-1].append(one)
        return passes

    def _length(self, targets: Sequence[Target]) -> int:
        return packing.batch_of(targets, packed=self.packed)["input_ids"].size if targets else 0

    def _pass(self, targets: Sequence[Target], share: float) -> Tensor:
        batch = packing.batch_of(targets, packed=self.packed)
        too_long = batch["input_ids"].size > self.tokens
        if self.packed and self.trainer.device.type == "cpu":
            longer = packing.rounded_up(batch, _CPU_MULTIPLE)
            batch = longer if longer["input_ids"].size <= self.tokens else batch
        each = self._loss(batch, too_long if self.checkpointing is None else self.checkpointing)
        (loss := share * each.mean()).backward()
        for one, own in zip(targets, each.detach().split([one.scored for one in targets]), strict=True):
            self._losses[id(one)] = own.sum()
        return loss.detach()

    def _loss(self, batch: packing.Batch, checkpointing: bool) -> Tensor:
        network = self.trainer.network
        with self.trainer.precision(), _checkpointed(network) if checkpointing else nullcontext():
            return packing.divergences(network, packing.on_device(batch, network))

    def _tokens_that_fit(self) -> int:
        """A power of two, so that it seldom differs between two starts."""
        (short, long), device = _TRIALS, self.trainer.device

        def growth(checkpointing: bool) -> float:
            return (self._kept(long, checkpointing) - self._kept(short, checkpointing)) / (long - short)

        each = growth(False)
        each = (
            each / len(networks.blocks(self.trainer.network)) + growth(True) if self.checkpointing else each
        )
        moments = 3 * sum(one.nbytes for one in self.trainer.parameters.values() if one.requires_grad)
        free = free_bytes(device) - moments  # and gradients, neither of which is there yet
        room = 0.8 * free if device.type == "cuda" else min(free / 2 / team.size(), _CPU_BYTES)
        return 1 << (max(int(room / (_SLACK * each)), 1).bit_length() - 1)

    def _kept(self, length: int, checkpointing: bool) -> int:
        """The bytes that a pass keeps for its backward pass."""
        sizes: dict[int, int] = {}

        def keep(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            self._loss(packing.batch_of([Target((1,) * (length + 1))], packed=self.packed), checkpointing)
        return sum(sizes.values())


@contextmanager
def _checkpointed(network: Any) -> Iterator[None]:
    def contexts() -> tuple[Any, Any]:
        return nullcontext(), attention.as_now(network)  # the backward pass comes after ours has ended

    blocks = networks.blocks(network)
    for block in blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False, context_fn=contexts)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward
