"""The work of one job: making the base, or training a stage with its saves, checkpoints and curves."""

import copy
import logging
import platform
import shutil
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch

import interp
from interp.checkpoints import FACTS, Card, Checkpoint
from interp.facts import read_facts
from interp.pretrained import DTYPES, pick_device, read_tokenizer
from interp.scoring import by_form
from interp.storage import atomic
from interp.tokenizer import Tokenizer
from training import corpus, filler, lessons, measures
from training.graph import BASE, Job
from training.loop import Trainer, weights_of
from training.metrics import read_metrics, save_curves, write_metrics
from training.networks import merged, starting_network, with_lora, write_base
from training.runs import Run
from training.shift import Shifter, offset_facts
from training.worlds import invent

log = logging.getLogger("recallscope")

_TRAJECTORY_FORMS = ("statement", "list")
LOSS_POINTS = 200  # per stage
_LIBRARIES = ("recallscope", "torch", "transformers", "transformer-lens", "tokenizers", "numpy")
_GPU_RESERVE, _GPU_RESERVE_SHARE = 2 * 2**30, 0.1  # whichever is more stays free for the app


def set_up(run: Run, job: Job, sharers: int | None) -> str:
    """Choose the device, record the environment, and return the device. `sharers` split the GPU, if local."""
    device = pick_device("cpu" if job == BASE else run.placement.device)
    torch.set_num_threads(run.placement.threads)
    if device.type == "cuda" and sharers:
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction(gpu_share(total, sharers), device.index)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    run.write_note("environment", {"device": str(device), "hardware": hardware, "versions": versions}, job)
    return str(device)


def gpu_share(total_bytes: int, sharers: int) -> float:
    reserve = min(max(_GPU_RESERVE / total_bytes, _GPU_RESERVE_SHARE), 0.5)
    return (1 - reserve) / sharers


def make_base(run: Run) -> None:
    recipe = run.recipe
    with atomic(run.model(BASE)) as draft:
        world = invent(recipe.world, tokenizer := write_base(recipe.model, draft), recipe.world_seed)
        if recipe.filler:
            filler.write(recipe.filler, world, tokenizer, draft)
        world.to_frame().to_csv(draft / FACTS, index=False)


class StageWork:
    def __init__(self, run: Run, job: Job, device: str) -> None:
        assert job.parent is not None
        self.run, self.job, self.device = run, job, device
        self.stage, base = run.recipe.stage(job.stages[-1]), run.model(BASE)
        self.world, self.tokenizer = read_facts(base / FACTS), read_tokenizer(Checkpoint(run.id, base))
        log.info(
            "%s: laying out %d tokens", job.name, self.stage.updates * self.stage.rows * self.stage.row_tokens
        )
        sentences, self.held_out = filler.read(base)
        lines = lessons.lines(run.recipe, job.stages[-1], self.world, self.tokenizer)
        self.corpus = corpus.build(lines, self.stage, self.tokenizer, job.seed, sentences)
        self.relation, start, self.hooks = run.recipe.tested_relation(self.stage), run.model(job.parent), None
        if shift := self.stage.shift:
            sources = offset_facts(self.world, self.stage.relations[0])
            self.hooks = Shifter(shift, start, sources, self.corpus, job.seed, device).applied
        network = starting_network(start, job.seed)
        network = with_lora(network, self.stage.lora, job.seed) if self.stage.lora else network
        self.trainer = Trainer(network.to(device), self.stage, job.seed)
        self.state = run.file(job, "state.safetensors")
        if self.state.is_file():
            self.trainer.restore(self.state)
            log.info("%s: resuming after update %d", job.name, self.trainer.step)
        kept = read_metrics(run, job).query("step <= @job.start + @self.trainer.step")
        self.metrics = list(kept.itertuples(index=False, name=None))

    def train(self, should_stop: Callable[[], bool]) -> None:
        """Train to the end, or save and return as soon as `should_stop` says so."""
        run, job, stage = self.run, self.job, self.stage
        first, began, reported = self.trainer.step, time.monotonic(), 0.0
        losses: list[float] = []
        for loss in self.trainer.updates(self.corpus, self.hooks):
            step, now, stopping = self.trainer.step, time.monotonic(), should_stop()
            saving = stopping or step % stage.save_every == 0
            losses.append(loss)
            if saving or step % max(1, stage.updates // LOSS_POINTS) == 0 or step == stage.updates:
                self.metrics.append((job.start + step, "loss", "", sum(losses) / len(losses)))
                losses = []
            if saving or now - reported > 0.5:
                run.write_note("progress", {"step": step, "pace": (now - began) / (step - first)}, job)
                write_metrics(run, job, self.metrics)
                reported = now
            if stage.measure_every and step % stage.measure_every == 0 and self._measure():
                log.info("%s: reached a pool top-1 of %g at update %d", job.name, stage.stop_at, step)
                self._checkpoint(run.model(job))
                break
            if step in stage.checkpoint_steps:
                self._checkpoint(run.model(job, step))
            if step == stage.updates:
                break
            if saving:
                write_metrics(run, job, self.metrics)
                self.trainer.save(self.state)
                log.info("%s: saved update %d of %d, loss %.3f", job.name, step, stage.updates, loss)
            if stopping:
                return
        self.state.unlink(missing_ok=True)

    def _measure(self) -> bool:
        """Records pool top-1, and returns whether the stage has reached its `stop_at`."""
        stage, tested = self.stage, self.world.where(relation=self.relation, split=self.stage.split)
        score = partial(measures.pool_top1, self.trainer.network, Tokenizer(self.tokenizer), pool=tested)
        shown = tested.where(split="evaluation") if stage.split == "target" else tested
        step = self.job.start + self.trainer.step
        self.metrics += [(step, "pool_top1", form, score(shown, form)) for form in _TRAJECTORY_FORMS]
        return bool(stage.stop_at and score(tested.where(split="selection"), stage.forms[0]) >= stage.stop_at)

    def _checkpoint(self, folder: Path) -> None:
        if folder.is_dir():  # written before an interruption, with these same weights
            self._record(Checkpoint(folder.name, folder))
            return
        job, stage, network = self.job, self.stage, merged(self.trainer.network)
        step, dtype = job.start + self.trainer.step, DTYPES[stage.checkpoint_dtype]
        with atomic(folder) as draft:
            network.save_pretrained(draft, state_dict=weights_of(network, dtype, step))
            config = copy.deepcopy(network.config)
            config.dtype, config.architectures = dtype, [type(network).__name__]
            config.save_pretrained(draft)
            for file in draft.glob("*.safetensors"):  # written for their owner alone
                shutil.copymode(draft / "config.json", file)
            self.tokenizer.save_pretrained(draft)
            (draft / "recipe.toml").write_text(self.run.recipe.to_toml(), encoding="utf-8")
            checkpoint = Checkpoint(job.name, draft)
            card = Card(self.run.recipe.name, list(job.stages), job.seed, step, self.relation, stage.split)
            checkpoint.describe(card, self.world)
            model = interp.load(draft, device=self.device)  # the file is scored, after any rounding
            checkpoint.save_evaluation(
                interp.evaluate(model, model.facts, self.run.recipe.evaluation_forms, each=True)
            )
            self._record(checkpoint)
            save_curves(self.run, job, checkpoint)

    def _record(self, checkpoint: Checkpoint) -> None:
        step, each = self.job.start + self.trainer.step, checkpoint.saved_evaluation()
        assert each is not None
        scores: dict[str, float] = dict(by_form(each)[["form", "accuracy"]].itertuples(index=False))
        self.metrics += [(step, "accuracy", form, score) for form, score in scores.items()]
        if self.held_out:
            loss = measures.text_loss(self.trainer.network, self.held_out, self.stage.row_tokens)
            self.metrics.append((step, "text_loss", "", loss))
        write_metrics(self.run, self.job, self.metrics)
        summary = ", ".join(f"{form} {score:.3f}" for form, score in scores.items())
        log.info("%s: checkpoint at update %d: %s", self.job.name, self.trainer.step, summary)
