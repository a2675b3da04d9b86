"""Working a run on this machine: one detached worker, which outlives whatever started it."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from interp.base.workspace import WORKSPACE_VARIABLE, Workspace
from training.runs import locks
from training.runs.folder import Activity, Run
from training.workers import slots

_SECONDS_TO_SAVE = 30
_NICENESS = 10  # a tenth of a core that something else wants; at 19 a busy machine would stall the run
# The shell leaves at once, so the worker is nobody's child.
_DETACH = ("/bin/sh", "-c", f'nice -n {_NICENESS} "$@" >&2 & echo $!', "sh")
# By default glibc hands a freed tensor's pages back, and each update of a small network faults them in again.
KEEP_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TOP_PAD_": str(2**28),
}


def launch(run: Run) -> None:
    """The device is decided here, once, for the queue and for all of the worker's jobs."""
    device = run.placement.local_device()
    with (
        locks.hold(run.lock("worker")) as alive,
        slots.tickets(run.placement.devices_from(device)) as tickets,
        run.log.open("ab") as log,
    ):
        run.drop_note("worker")
        started = subprocess.run(
            [
                *_DETACH,
                sys.executable,
                "-P",
                "-m",
                "training.workers.worker",
                run.path,
                *(word for name, ticket in tickets.items() for word in (Path(ticket.name).stem, name)),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=run.path,
            env=KEEP_MEMORY | os.environ | {WORKSPACE_VARIABLE: str(Workspace.current().root)},
            pass_fds=[one.fileno() for one in (alive, *tickets.values())],
            start_new_session=True,
            check=True,
        )
        run.write_note("worker", {"pid": int(started.stdout), "host": socket.gethostname(), "device": device})


def activity(run: Run) -> Activity | None:
    running = locks.is_held(run.lock("working"))  # first, or a worker that ends just now would seem queued
    return Activity(running, _pid(run)) if locks.is_held(run.lock("worker")) else None


def stop(run: Run) -> None:
    """Returns when the worker is gone. On another machine it goes once it has seen the run's cancel mark."""
    for sign in (signal.SIGTERM, signal.SIGKILL):
        if activity(run) and (pid := _pid(run)):
            with suppress(ProcessLookupError):
                os.kill(pid, sign)
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while activity(run) and time.monotonic() < deadline:
            time.sleep(0.05)


def _pid(run: Run) -> int | None:
    note = run.note("worker")
    return note["pid"] if note.get("host") == socket.gethostname() else None
