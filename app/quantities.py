"""Sizes and times as a person would say them."""

from training.plan import Plan


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def cost(plan: Plan) -> str:
    jobs = sum(step.updates > 0 for step in plan.steps)
    return (
        f"{jobs} training job{'s' * (jobs != 1)}, {plan.updates:,} updates, {plan.tokens:,} tokens and about "
        f"{size(plan.disk_bytes)} of disk space."
    )
