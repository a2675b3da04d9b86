"""A stage that several processes train. The worker keeps the job's lock, and torchrun starts the processes.

They meet through files in the job's folder, so no port has to be chosen, and torchrun listens on none.
"""

import os
import re
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from interp.base.errors import InputError
from training.recipes.jobs import Job
from training.runs.folder import Run

_POLL_SECONDS = 0.2
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def is_needed(run: Run, job: Job) -> bool:
    return bool(job.stages) and not job.probe and run.placement.processes * run.placement.nodes > 1


def lead(run: Run, job: Job, device: str | None, should_stop: Callable[[], bool]) -> None:
    """On the first node. Returns when the job is done, or saved and stopped."""
    folder = _folder(run, job)
    with _start(run, job, device, folder) as agent:
        while agent.poll() is None:
            if should_stop():
                (folder / "stop").touch()
            with suppress(subprocess.TimeoutExpired):
                agent.wait(_POLL_SECONDS)
    if not (run.is_done(job) or run.note("failure", job) or (folder / "saved").exists() or should_stop()):
        told = _output(folder).read_text(errors="replace").strip()
        if killed := re.search(r"Root Cause.*\((SIG\w+)\)", told, re.DOTALL):
            cause = f"One of its processes was ended by {killed[1]}, perhaps for want of memory."
            raise InputError(f"{cause} Resume the run.")
        raise InputError(
            f"torchrun ended with status {agent.returncode}. Its output is in {_output(folder)}."
        )
    if run.placement.nodes == 1:  # else another node may still be reading it
        rmtree(folder, ignore_errors=True)


def follow(run: Run, job: Job, device: str | None) -> None:
    """On each other node."""
    if not run.is_done(job):
        _start(run, job, device, _folder(run, job)).wait()


def _folder(run: Run, job: Job) -> Path:
    """A new one for each attempt, with the same name on all its nodes."""
    slurm = [os.environ.get(name, "0") for name in ("SLURM_JOB_ID", "SLURM_RESTART_COUNT")]
    name = "-".join(slurm) if run.placement.nodes > 1 else secrets.token_hex(4)
    (folder := run.file(job, "attempts") / name).mkdir(parents=True, exist_ok=True)
    return folder


def _output(folder: Path) -> Path:
    return folder / f"torchrun-{os.environ.get('SLURM_PROCID', 0)}.txt"


def _start(run: Run, job: Job, device: str | None, folder: Path) -> subprocess.Popen[bytes]:
    placement, python = run.placement, (sys.executable, "-P", "-m")
    options = {
        "nnodes": placement.nodes,
        "nproc-per-node": placement.processes,
        "rdzv-backend": "c10d",
        "rdzv-conf": "store_type=file",
        "rdzv-endpoint": folder / "nodes",
        "rdzv-id": job.name,
        "log-dir": folder,
    }
    variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "OMP_NUM_THREADS": str(placement.threads)}
    if placement.nodes == 1:
        options["local-addr"] = "127.0.0.1"
        variables |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), _LOOPBACK)
    member = [*python, "training.workers.member", run.path, job.name, device or "", folder, os.getpid()]
    command = [*python, "torch.distributed.run", *(f"--{name}={one}" for name, one in options.items())]
    # Slurm's warning of the time limit is for the worker. A signal that is ignored stays so in a child.
    before = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    try:
        with _output(folder).open("wb") as output:
            return subprocess.Popen(
                [*command, "--no-python", *map(str, member)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            )
    finally:
        signal.signal(signal.SIGUSR2, before)
