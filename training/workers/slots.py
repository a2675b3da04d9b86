"""A device's queue. Each worker holds a numbered lock, and the lowest numbers still held have the slots."""

import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from interp.base.errors import InputError
from interp.base.files import read_record, write_record
from interp.base.hardware import physical_name
from interp.base.workspace import Workspace
from training.runs import locks

FORMAT = 1


def slots(device: str) -> int:
    try:
        return int(read_record(_folder(device) / "slots.json", FORMAT)["slots"])
    except FileNotFoundError:
        return 1


def set_slots(device: str, count: int) -> None:
    """Takes effect at once for the workers that wait; those at work carry on."""
    Workspace.current().permit("change the number of slots")
    if count < 1:
        raise InputError("A device needs at least one slot.")
    write_record(_folder(device) / "slots.json", {"slots": count}, FORMAT)


@contextmanager
def tickets(devices: Iterable[str]) -> Iterator[dict[str, BinaryIO]]:
    """They are taken at once, or two runs could each be first on a device that the other needs."""
    with ExitStack() as held:
        with ExitStack() as queues:
            folders = {device: _folder(device) for device in devices}
            for folder in sorted(folders.values()):
                folder.mkdir(parents=True, exist_ok=True)
                queues.enter_context(locks.hold(folder / "queue.lock"))
            taken = {device: held.enter_context(_next_ticket(folder)) for device, folder in folders.items()}
        yield taken


def _next_ticket(folder: Path) -> BinaryIO:
    last = 0
    for ticket in folder.glob("*.ticket"):
        if locks.is_held(ticket):
            last = max(last, int(ticket.stem))
        else:
            ticket.unlink()
    return locks.hold(folder / f"{last + 1}.ticket")


def has_slot(device: str, ticket: int) -> bool:
    earlier = [file for file in _folder(device).glob("*.ticket") if int(file.stem) < ticket]
    return sum(map(locks.is_held, earlier)) < slots(device)


def _folder(device: str) -> Path:
    """Machines that share a workspace do not share their devices."""
    name = re.sub(r"[^\w-]", "-", physical_name(device))  # a GPU may go by a UUID with slashes
    return Workspace.current().folder("slots") / socket.gethostname() / name
