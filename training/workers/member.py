"""One of the processes that torchrun starts for a stage. The first measures, saves and writes the log."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import psutil

from training.recipes.jobs import Job
from training.runs.folder import Run
from training.workers import worker

_POLL_SECONDS = 0.1


def take_part(run: Run, job: Job, wanted: str | None, folder: Path) -> None:
    import torch

    from interp.engine.devices import pick_device
    from training.trainer import team
    from training.workers import stage_job

    rank, members, local = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    device = run.placement.devices_from(str(pick_device(wanted)))[local]
    device = stage_job.set_up(run, job, device, record=rank == 0)
    with team.joined(folder / "processes", rank, members, torch.device(device)):
        if rank == 0:
            worker.log.info("%s: started on %s, in %d processes", job.name, device, members)
        else:
            worker.log.setLevel("ERROR")
        stage, stop = stage_job.StageWork(run, job, device), threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        if rank > 0:
            next(_ for _ in stage.trainer.updates(stage.lesson) if not team.as_the_first_says())
            return
        for _ in stage.steps(lambda: stop.is_set() or (folder / "stop").exists()):
            team.as_the_first_says(True)
        (folder / "saved").touch()
        team.as_the_first_says(False)


def _end_with(watched: list[psutil.Process]) -> None:
    """Once the worker's lock is free, another may take the job, so nothing more must be written."""
    try:
        while all(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in watched):
            time.sleep(_POLL_SECONDS)
    finally:
        os._exit(1)


def main(path: str, name: str, device: str, folder: str, worker_pid: str) -> None:
    watched = [psutil.Process(pid) for pid in (int(worker_pid), os.getppid())]
    threading.Thread(target=_end_with, args=[watched], daemon=True).start()
    run = Run(Path(path))
    job = next(job for job in run.jobs if job.name == name)
    with run.log.open("ab") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    worker.start_logging()
    try:
        take_part(run, job, device or None, Path(folder))
    except Exception as error:
        # When one process fails, the others lose their connection. That is not the cause.
        if "gloo" not in str(error).lower() or "peer" not in str(error):
            worker.record_failure(run, job, error)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
