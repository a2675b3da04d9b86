"""Which jobs a local worker takes next. Small networks leave most of a GPU idle, so they train in company."""

import json
from collections.abc import Sequence

from training.recipes.jobs import BASE, Job
from training.runs.folder import Run

_MOST_TOGETHER = 8
_SMALL = 12 * 256**2  # layers × width²


def next_jobs(run: Run, waiting: Sequence[Job], device: str) -> list[Job]:
    """Of those whose starting model is there."""
    ready = [job for job in waiting if not run.is_done(job) and (not job.parent or run.is_done(job.parent))]
    if (
        device.startswith("cuda")
        and run.placement.processes == 1
        and ready
        and not ready[0].probe
        and _is_small(run)
    ):
        return [job for job in ready if not job.probe][:_MOST_TOGETHER]
    return ready[:1]


def _is_small(run: Run) -> bool:
    """And without dropout, whose random numbers come from one generator for the whole process."""
    if not (file := run.model(BASE) / "config.json").is_file():
        return False
    config = json.loads(file.read_bytes())
    drops = any(value for name, value in config.items() if "drop" in name and "classifier" not in name)
    return not drops and bool(
        0 < config.get("num_hidden_layers", 0) * config.get("hidden_size", 0) ** 2 <= _SMALL
    )
