"""Working a run on a Slurm cluster: a Slurm job for each of its jobs, all under the run's name."""

import getpass
import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

from interp.base.errors import InputError
from interp.base.workspace import WORKSPACE_VARIABLE, Workspace
from interp.store.checkpoints import find
from training.recipes.jobs import BASE, Job
from training.runs.folder import Activity, Run
from training.workers import torchrun, worker

_SECONDS_TO_SAVE = 90
_PYTHON = f"{shlex.quote(sys.executable)} -P"
# The reasons for waiting that other jobs' ending does nothing about.
_BARRED = re.compile(r"\b(Partition\w+|BadConstraints|Invalid\w+|\w+PerJob\w*)")
_ALLOCATION = re.compile(r"SLURM_(?!CONF)|SLURMD_|SRUN_|SUBMITIT_")


def launch(run: Run) -> None:
    """A stage's seeds go as one array, and each waits for its own seed of the stage before."""
    try:
        import submitit
    except ImportError as error:
        raise InputError("Slurm needs the extra of that name: pip install '.[slurm]'.") from error
    if not shutil.which("sbatch"):
        raise InputError("This machine has no sbatch. Start the run on a login node of the cluster.")
    if re.search(r"[%\\'\n]", str(run.path)):  # Slurm and submitit read these as patterns or quotes
        raise InputError(
            "Slurm cannot use a workspace whose path holds %, \\ or '. Choose another --workspace."
        )
    if (source := run.recipe.source) and not run.is_done(BASE):
        find(source[0], weights=source[1])  # a node may not reach the hub
    stages: dict[tuple[object, ...], list[Job]] = defaultdict(list)
    for job in run.jobs:
        stages[job.stages, job.probe, job.parent and job.parent.stages] += [] if run.is_done(job) else [job]
    sent: dict[Job | None, str] = {}  # the id of the array that a job went in
    try:
        for jobs in stages.values():
            # After an interruption, some seeds of a stage may have to wait and others not.
            for awaited in dict.fromkeys(sent.get(job.parent) for job in jobs):
                array = [job for job in jobs if sent.get(job.parent) == awaited]
                parents = [job for job in sent if sent[job] == awaited]
                paired = len(array) > 1 and parents == [job.parent for job in array]
                dependency = awaited and f"{'aftercorr' if paired else 'afterok'}:{awaited}"
                executor = submitit.SlurmExecutor(run.path / "slurm", python=_PYTHON)
                executor.update_parameters(**_parameters(run, array[0]), dependency=dependency)
                # submitit prints a refusal as well as raising it.
                with _outside_allocation(), redirect_stderr(io.StringIO()):
                    first, *_ = executor.map_array(partial(work_on, str(run.path)), [j.name for j in array])
                sent |= dict.fromkeys(array, first.job_id.partition("_")[0])
    except submitit.core.utils.FailedJobError as error:
        if sent:
            stop(run)
        reasons = (line.removeprefix("sbatch: error: ").rstrip(".") for line in str(error).splitlines())
        raise InputError(f"Slurm refused the job: {'; '.join(reasons)}.") from error


@contextmanager
def _outside_allocation() -> Iterator[None]:
    """The app may itself be a Slurm job, whose settings ours must not inherit.

    submitit's `clean_env` would also hide where the cluster is, and the user's defaults for sbatch.
    """
    names = [name for name in os.environ if _ALLOCATION.match(name)] if "SLURM_JOB_ID" in os.environ else []
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _parameters(run: Run, job: Job) -> dict[str, Any]:
    placement, log = run.placement, str(run.log)
    variables = {WORKSPACE_VARIABLE: str(Workspace.current().root), "SUBMITIT_LOG_LEVEL": "ERROR"}
    processes, nodes = (placement.processes, placement.nodes) if torchrun.is_needed(run, job) else (1, 1)
    cpus = placement.threads * processes
    return {
        "nodes": nodes,
        "ntasks_per_node": 1,
        "job_name": run.id,
        "partition": placement.partition,
        "account": placement.account,
        "time": placement.minutes,
        "cpus_per_task": cpus,
        "gres": f"gpu:{placement.gpus}" if placement.gpus and run.needs_accelerator(job) else None,
        "mem": f"{placement.memory_gb}G" if placement.memory_gb else None,
        "signal_delay_s": min(_SECONDS_TO_SAVE, placement.minutes * 15),
        "setup": [f"export {name}={shlex.quote(value)}" for name, value in variables.items()],
        "stderr_to_stdout": True,
        "srun_args": ["--output", log, "--open-mode=append", f"--cpus-per-task={cpus}", "--kill-on-bad-exit"],
        "additional_parameters": {
            "output": log,
            "chdir": str(run.path),
            "kill-on-invalid-dep": "yes",
            "requeue": True,
        },
    }


def work_on(path: str, name: str) -> None:
    """Runs on a node. Slurm sends SIGTERM to pre-empt or cancel, and SIGUSR2 before the time limit."""
    worker.start_logging()
    run, stopped, signals = Run(Path(path)), threading.Event(), (signal.SIGTERM, signal.SIGUSR2)
    job = next(job for job in run.jobs if job.name == name)
    for sign in signals:
        signal.signal(sign, lambda *_: stopped.set())
    if int(os.environ.get("SLURM_PROCID", 0)):
        torchrun.follow(run, job, run.placement.device)
        return
    worker.perform(run, [job], stopped, signals, run.placement.device)
    if run.is_done(job):
        return
    if stopped.is_set() and not run.cancelled.exists():
        own = os.environ["SLURM_JOB_ID"]
        if "SLURM_ARRAY_JOB_ID" in os.environ:  # the last task's plain id stands for the whole array
            own = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        # In any other state Slurm has already requeued the job, or somebody has cancelled it.
        if _ask("squeue", "--noheader", "--jobs", own, "--format", "%T").strip() == "RUNNING":
            worker.log.info("%s: going back into the queue", name)
            _ask("scontrol", "requeue", own)
    sys.exit(1)


def activity(run: Run) -> Activity | None:
    lines = _ask("squeue", "--noheader", "--all", *_jobs_of(run), "--format", "%T %r").splitlines()
    states = {line.split()[0] for line in lines if "DependencyNeverSatisfied" not in line}
    if not states:
        return None
    barred = next((found[0] for line in lines if (found := _BARRED.search(line))), None)
    advice = f"Slurm will not start a job as things stand ({barred}). Ask for less, or for another partition."
    return Activity(running=bool(states & {"RUNNING", "COMPLETING"}), cause=advice if barred else "")


def stop(run: Run) -> None:
    _ask("scancel", *_jobs_of(run))
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    while activity(run) and time.monotonic() < deadline:
        time.sleep(0.5)


def _jobs_of(run: Run) -> list[str]:
    return ["--user", getpass.getuser(), "--name", run.id]


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except subprocess.CalledProcessError as error:
        raise InputError(f"Slurm does not answer: {' '.join(error.stderr.split())}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Slurm cannot be asked from this machine: {error}.") from error
