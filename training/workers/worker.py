"""A worker process. Locally it waits for a slot and works a whole run; under Slurm it works one job.

torch is imported only once there is work to do, so a long queue costs next to no memory.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from interp.base.errors import InputError, gist
from interp.base.files import DRAFT, discard
from training.recipes.jobs import BASE, Job
from training.runs import locks
from training.runs.folder import Run
from training.workers import slots, torchrun
from training.workers.job_groups import next_jobs

log = logging.getLogger("recallscope")

_CAUSES = {
    ("No space left on device", "Disk quota exceeded", "File too large"): (
        "The disk is full. Make room, then resume the run."
    ),
    ("MemoryError", "out of memory", "allocate memory", "bad_alloc"): (
        "Out of memory. Free some and resume the run, or clone it with a smaller batch size (training.rows)."
    ),
    ("FloatingPointError",): "Training diverged. Clone the run with a lower learning rate (training.rate).",
}


def start_logging() -> None:
    """Standard error is the run's log."""
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = logging.raiseExceptions = False


def perform(
    run: Run, jobs: Sequence[Job], stop: threading.Event, signals: Iterable[int], device: str | None
) -> None:
    """Work jobs in turns of one update: each to its end, to a failure, or until a signal sets `stop`."""
    going = [turns for job in jobs if next(turns := _attempt(run, job, stop, device), False)]
    # Until now there was nothing to save, and a signal could end the process at once.
    before = {sign: signal.signal(sign, lambda *_: stop.set()) for sign in signals}
    try:
        while going:
            going = [turns for turns in going if next(turns, False)]
    finally:
        for sign, handler in before.items():
            signal.signal(sign, handler)


def _attempt(run: Run, job: Job, stop: threading.Event, device: str | None) -> Iterator[bool]:
    """A failure is recorded, and goes no further."""
    try:
        run.file(job, "").mkdir(parents=True, exist_ok=True)
        with locks.hold(run.lock("job", job)):
            if run.is_done(job):
                return
            run.drop_note("progress", job)
            _clear_drafts(run, job)
            yield from _work(run, job, lambda: stop.is_set() or run.cancelled.exists(), device)
    except Exception as error:
        record_failure(run, job, error)


def record_failure(run: Run, job: Job, error: Exception) -> None:
    run.reserve.unlink(missing_ok=True)
    run.write_note("failure", {"cause": (found := cause(error))}, job)
    log.error("%s: failed. %s", job.name, found, exc_info=not isinstance(error, InputError))


def cause(error: Exception) -> str:
    told = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {gist(error)}"
    advice = next((text for signs, text in _CAUSES.items() if any(sign in told for sign in signs)), None)
    return f"{advice} ({told})" if advice else told


def _work(run: Run, job: Job, should_stop: Callable[[], bool], device: str | None) -> Iterator[bool]:
    """Pauses first when it is set up."""
    if torchrun.is_needed(run, job):
        if holding := sys.modules.get("interp.engine.holding"):
            holding.release()  # the base job's model
        yield True
        torchrun.lead(run, job, device, should_stop)
        if run.note("failure", job):
            return
    else:
        yield from _work_here(run, job, should_stop, device)
    log.info("%s: %s", job.name, "done" if run.is_done(job) else f"stopped after step {run.saved_step(job)}")


def _work_here(run: Run, job: Job, should_stop: Callable[[], bool], device: str | None) -> Iterator[bool]:
    from training.workers import probe_job, stage_job

    device = stage_job.set_up(run, job, device)
    log.info("%s: started on %s", job.name, device)
    if job == BASE:
        stage_job.make_base(run, device)
    elif job.probe:
        probe = probe_job.ProbeWork(run, job, device)
        yield True
        probe.train(should_stop)
    else:
        stage = stage_job.StageWork(run, job, device)
        yield True
        yield from (True for _ in stage.steps(should_stop))


def _clear_drafts(run: Run, job: Job) -> None:
    """What a worker left that was killed in the middle of a save. Other jobs may be saving now."""
    model, unique = run.result(job), "?" * 8
    for draft in (
        *run.file(job, "").glob(".*"),  # safetensors has drafts of its own
        *model.parent.glob(f"{DRAFT}{unique}-{model.name}"),
        *model.parent.glob(f"{DRAFT}{unique}-{model.name}@*"),
    ):
        discard(draft)


def work_locally(run: Run, tickets: dict[str, int]) -> None:
    """`tickets` are by device. A job that fails holds up only those that start from its model."""
    # Linux weighs sessions against each other before it looks at a process's niceness.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(os.nice(0)))
    stop, device = threading.Event(), next(iter(tickets))
    if not all(map(slots.has_slot, tickets, tickets.values())):
        log.info("Waiting for a slot on %s", " and ".join(tickets))
    while not (all(map(slots.has_slot, tickets, tickets.values())) or run.cancelled.exists()):
        time.sleep(0.2)
    with locks.hold(run.lock("working")):
        waiting = list(run.jobs)
        while not (stop.is_set() or run.cancelled.exists()) and (jobs := next_jobs(run, waiting, device)):
            waiting = [job for job in waiting if job not in jobs]
            perform(run, jobs, stop, [signal.SIGTERM], device)
        # The launcher's locks last until the process ends, and this one must not go before them.
        logging.shutdown()
        os._exit(0)


if __name__ == "__main__":
    start_logging()
    work_locally(Run(Path(sys.argv[1])), dict(zip(sys.argv[3::2], map(int, sys.argv[2::2]), strict=True)))
