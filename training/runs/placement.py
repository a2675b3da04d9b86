"""Where a run is worked. None of this is part of its recipe."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from interp.base import hardware
from interp.base.errors import InputError, explain
from interp.base.footprint import AUTO

_WORD = r"^[\w.,-]+$"  # goes into a batch script
_MOST_THREADS = 8  # more do not speed up models that a CPU can train


def _spare_cores() -> int:
    """All but one, which is left to the app."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores - 1, _MOST_THREADS))


class Placement(BaseModel):
    """The fields from `partition` on are what each job asks of Slurm."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    executor: Literal["local", "slurm"] = "local"
    device: str | None = Field(default=None, pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    threads: PositiveInt = Field(default_factory=_spare_cores)  # fixed for a run, since sums depend on it
    processes: PositiveInt = (
        1  # on each node, with `threads` each, and each on a GPU of its own if it has one
    )
    partition: str | None = Field(default=None, pattern=_WORD)
    account: str | None = Field(default=None, pattern=_WORD)
    nodes: PositiveInt = 1
    gpus: NonNegativeInt = 0
    minutes: PositiveInt = 60
    memory_gb: PositiveInt | None = None

    @classmethod
    def of(cls, **given: Any) -> "Placement":
        """From what a user chose; None leaves a field at its default."""
        given = {name: value for name, value in given.items() if value is not None}
        if given.get("device") == AUTO:
            raise InputError(
                "Training holds the whole model on one device. Name one. A repair can quantise a model that "
                "is too large for it (repair --quantize nf4)."
            )
        if isinstance(processes := given.get("processes"), int) and processes > 1:
            given.setdefault("threads", max(1, _spare_cores() // processes))
        try:
            placement = cls(**given)
        except ValidationError as error:
            if any(finding["loc"] == ("device",) for finding in error.errors()):
                raise InputError(
                    f"Unknown device {given['device']!r}. Use cpu, cuda, cuda:N or mps."
                ) from error
            raise InputError(f"Cannot train there: {explain(error)}") from error
        if placement.executor == "local":
            if extra := sorted(given.keys() - {"executor", "device", "threads", "processes"}):
                raise InputError(f"{extra[0]} is a setting for Slurm. Add --executor slurm, or leave it out.")
            if placement.device or placement.processes > 1:
                placement._require_devices()
        elif 0 < placement.gpus < placement.processes:
            raise InputError(f"Each process needs a GPU of its own. Ask for --gpus {placement.processes}.")
        return placement

    def _require_devices(self) -> None:
        present = {one.name for one in hardware.present(self.device).devices}
        wanted = self.devices_from(first := self.local_device())
        if first != "cpu" and (usable := len(present.intersection(wanted))) < self.processes:
            raise InputError(
                f"Each of {self.processes} processes needs a GPU of its own, and starting at {first} this "
                f"machine has {usable}."
            )

    def devices_from(self, first: str) -> list[str]:
        """Of a node's processes, in their order."""
        kind, _, index = first.partition(":")
        return [f"{kind}:{int(index) + own}" if index else first for own in range(self.processes)]

    def local_device(self) -> str:
        """The device that a worker on this machine would get now."""
        return hardware.present(self.device).pick(self.device).name
