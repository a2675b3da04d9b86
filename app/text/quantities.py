"""Sizes and times as a person would say them."""

from interp.base.errors import size
from training.runs.placement import Placement
from training.workers.estimate import Plan

BYTES_A_TOKEN = 5  # in a corpus: its id, and whether an answer follows


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def cost(plan: Plan) -> str:
    jobs = sum(step.updates > 0 for step in plan.steps)
    text = BYTES_A_TOKEN * plan.laid_out
    return (
        f"{plan.model}: {jobs} job{'s' * (jobs != 1)}, {plan.updates:,} steps, {plan.tokens:,} "
        f"tokens and about {size(plan.disk_bytes)} of disk space."
    ) + f" One stage's text needs {size(text)} of memory, and takes minutes to prepare." * (text >= 1e9)


def place(placement: Placement) -> str:
    cpus = f"{placement.threads} CPU{'s' * (placement.threads > 1)}"
    cpus = f"{placement.processes} processes of {cpus}" if placement.processes > 1 else cpus
    if placement.executor == "local":
        return f"{placement.device or 'the default device'}, with {cpus}"
    asked = [
        placement.partition and f"partition {placement.partition}",
        placement.nodes > 1 and f"{placement.nodes} nodes",
        cpus,
        placement.gpus and f"{placement.gpus} GPU{'s' * (placement.gpus > 1)}",
        placement.memory_gb and f"{placement.memory_gb} GB",
        f"{placement.minutes} min",
    ]
    return f"Slurm: {', '.join(str(part) for part in asked if part)} for each job"
