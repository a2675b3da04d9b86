"""The work of one job: making the base, or training a stage with its saves, checkpoints and curves."""

import logging
import platform
import shutil
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import torch

from interp.base.files import atomic
from interp.data.scoring import by_form
from interp.engine import devices
from interp.store.checkpoints import Card, Checkpoint
from training.recipes.common import Training
from training.recipes.jobs import BASE, Job
from training.runs.folder import Run
from training.runs.metrics import read_metrics, save_curves, write_metrics
from training.studies import comparison
from training.studies.lesson import lesson_for
from training.trainer import quick_scores
from training.trainer.best_step import BestStep
from training.workers.slots import slots

log = logging.getLogger("recallscope")

LOSS_POINTS = 200  # per stage
_LIBRARIES = ("recallscope", "torch", "transformers", "transformer-lens", "tokenizers", "numpy")
_GPU_RESERVE, _GPU_RESERVE_SHARE = 2 * 2**30, 0.1  # whichever is more stays free for the app


def set_up(run: Run, job: Job, wanted: str | None, *, record: bool = True) -> str:
    """Prepare the job's device, record the environment, and return the device. A Slurm node picks its own."""
    wanted = wanted if run.needs_accelerator(job) else "cpu"
    device = devices.pick_device(wanted)
    for note in devices.notes(wanted):
        log.warning(note)
    torch.set_num_threads(run.placement.threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # or capturing a graph would also take memory on the first GPU
        if run.placement.executor == "local":
            total = torch.cuda.get_device_properties(device).total_memory
            torch.cuda.set_per_process_memory_fraction(gpu_share(total, slots(str(device))), device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    if record:
        run.write_note(
            "environment", {"device": str(device), "hardware": hardware, "versions": versions}, job
        )
    return str(device)


def gpu_share(total_bytes: int, sharers: int) -> float:
    reserve = min(max(_GPU_RESERVE / total_bytes, _GPU_RESERVE_SHARE), 0.5)
    return (1 - reserve) / sharers


def make_base(run: Run, device: str = "cpu") -> None:
    with atomic(run.model(BASE)) as draft:
        lesson_for(run.study).write_base(run.study, draft, device)


class StageWork:
    def __init__(self, run: Run, job: Job, device: str) -> None:
        self.run, self.job = run, job
        self.lesson = lesson_for(run.study)(run, run.study, job, device)
        self.stage: Training = self.lesson.stage
        self.trainer = self.lesson.trainer()
        self.best = BestStep(self.trainer, run.file(job, "best.safetensors"))
        self.state = run.file(job, "state.safetensors")
        if self.state.is_file():
            self.trainer.restore(self.state)
            log.info("%s: resuming after step %d", job.name, self.trainer.step)
        kept = read_metrics(run, job).query("step <= @job.start + @self.trainer.step")
        self.metrics = list(kept.itertuples(index=False, name=None))

    def train(self, should_stop: Callable[[], bool]) -> None:
        """Train to the end, or save and return as soon as `should_stop` says so."""
        for _ in self.steps(should_stop):
            pass

    def steps(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """As `train`, pausing after each update."""
        run, job, stage = self.run, self.job, self.stage
        first, began, reported = self.trainer.step, time.monotonic(), 0.0
        losses: list[float] = []
        for step in self.trainer.updates(self.lesson):
            now, stopping = time.monotonic(), should_stop()
            saving = stopping or step % stage.save_every == 0
            last_chance = step == stage.updates and self.best.step  # to be the best
            measuring = stage.measure_every and (step % stage.measure_every == 0 or last_chance)
            plotting = saving or step % max(1, stage.updates // LOSS_POINTS) == 0 or step == stage.updates
            if plotting or measuring or step in stage.checkpoint_steps:
                losses += self.trainer.losses()
            if plotting:
                self.metrics.append((job.start + step, "loss", "", loss := sum(losses) / len(losses)))
                losses = []
            if saving or now - reported > 0.5:
                run.write_note("progress", {"step": step, "pace": (now - began) / (step - first)}, job)
                write_metrics(run, job, self.metrics)
                reported = now
            if (measuring and self._measure()) or step == stage.updates:
                self._checkpoint(run.model(job), self.best.restore())
                break
            if step in stage.checkpoint_steps:
                self._checkpoint(run.model(job, step), step)
            if saving:
                write_metrics(run, job, self.metrics)
                self.trainer.save(self.state)
                log.info("%s: saved step %d of %d, loss %.3f", job.name, step, stage.updates, loss)
            if stopping:
                return
            yield
        for file in (self.state, self.best.path):
            file.unlink(missing_ok=True)

    def _measure(self) -> bool:
        """Returns whether the stage should end here."""
        found = self.lesson.measure(self.trainer.network, step := self.trainer.step)
        self.metrics += [(self.job.start + step, *score) for score in found.scores]
        if found.merit is not None:
            self.best.offer(found.merit)
        stalled = self.best.step and self.lesson.patience and step - self.best.step >= self.lesson.patience
        if ends := bool(found.reached_goal or stalled):
            reason = "reached its goal" if found.reached_goal else "stopped improving"
            log.info("%s: %s at step %d", self.job.name, reason, step)
        return ends

    def _checkpoint(self, folder: Path, own_step: int) -> None:
        """The network has the weights of `own_step`, which counts this job's steps alone."""
        if folder.is_dir():  # written before an interruption, with these same weights
            self._record(Checkpoint(folder.name, folder), own_step)
            return
        job, recipe, step = self.job, self.run.study, self.job.start + own_step
        with atomic(folder) as draft:
            self.lesson.save(self.trainer.network, checkpoint := Checkpoint(job.name, draft), step)
            (draft / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
            for file in draft.glob("*.safetensors"):  # written for their owner alone
                shutil.copymode(draft / "recipe.toml", file)
            checkpoint.describe(
                Card(recipe.name, list(job.stages), job.seed, step, *recipe.tested(job.stages[-1]))
            )
            self.lesson.score(checkpoint)  # from the file, after any rounding
            self._record(checkpoint, own_step)
            save_curves(self.run, job, checkpoint)

    def _record(self, checkpoint: Checkpoint, own_step: int) -> None:
        step, scores = self.job.start + self.trainer.step, dict[str, float]()
        if checkpoint.saved_evaluation() is not None:
            scores.update(
                by_form(comparison.held_out(checkpoint))[["form", "accuracy"]].itertuples(index=False)
            )
        self.metrics += [(step, "accuracy", form, score) for form, score in scores.items()]
        if self.lesson.held_out:
            loss = quick_scores.text_loss(self.trainer.network, self.lesson.held_out, self.stage.row_tokens)
            self.metrics.append((step, "text_loss", "", loss))
        write_metrics(self.run, self.job, self.metrics)
        summary = ", ".join(f"{form} {score:.3f}" for form, score in scores.items())
        log.info("%s: checkpoint at step %d%s", self.job.name, own_step, summary and f": {summary}")
