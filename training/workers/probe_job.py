"""A job that fits a P-probe or a Q-probe. It keeps each attribute's result, for a resume to go on from."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import interp
from interp.specs.probe_tasks import probed_attributes
from interp.store.checkpoints import Checkpoint
from interp.store.probe_results import as_record, from_record, save_result
from training.recipes.common import Probes
from training.recipes.jobs import Job
from training.recipes.probes import ProbeRecipe
from training.runs.folder import Run


class _Stopped(Exception):
    pass


class ProbeWork:
    def __init__(self, run: Run, job: Job, device: str) -> None:
        self.run, self.job = run, job
        if isinstance(recipe := run.recipe, ProbeRecipe):
            self.spec: Probes = recipe.probes
            options = recipe.probes.model_dump(
                include={"base", "dtype", "quantize", "backend", "allow_pickle"}
            )
            self.model = interp.load(recipe.probes.model, device=device, **options)
            self.facts = recipe.probes.read_facts()
        else:
            spec = recipe.probes_after(job.parent.stages[-1]) if job.parent else None
            assert job.parent and spec
            self.spec, self.model = spec, interp.load(run.model(job.parent), device=device)
            self.facts = Checkpoint(job.name, run.model(job.parent)).probed_facts()

    def train(self, should_stop: Callable[[], bool]) -> None:
        run, job, spec = self.run, self.job, self.spec
        fit: Any = partial(interp.p_probe, by=None) if job.probe == "p" else interp.q_probe
        attributes, notes = probed_attributes(self.facts, job.seed)
        parts = run.note("parts", job)
        began, before, reported = time.monotonic(), len(parts), 0.0

        def watch(done: int, total: int) -> None:
            nonlocal reported
            if should_stop():
                raise _Stopped
            if done and (now := time.monotonic()) - reported > 0.5:
                new, reported = len(parts) - before + done / total, now
                step, pace = (before + new) / len(attributes), (now - began) / new * len(attributes)
                run.write_note("progress", {"step": int(step * job.updates), "pace": pace / job.updates}, job)

        for attribute in attributes[before:]:
            settings = {"variant": spec.variant, "updates": spec.updates, "rank": spec.rank, "seed": job.seed}
            try:
                with interp.progress(watch):
                    frame = fit(self.model, self.facts, attributes=[attribute], **settings)
            except _Stopped:
                return
            parts[f"attribute {attribute}"] = as_record(frame)
            run.write_note("parts", parts, job)
        frames = [from_record(record) for record in parts.values()]
        whole = pd.concat(frames, ignore_index=True)
        told = [note for frame in frames for note in frame.attrs["notes"]]
        whole.attrs = frames[0].attrs | {"notes": list(dict.fromkeys([*notes, *told]))}
        if job.parent:  # and not its path, since the folder may move
            whole.attrs["model"] = job.parent.name
        save_result(whole, run.result(job))
        run.drop_note("parts", job)
