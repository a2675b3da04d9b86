"""What a job that repairs a fine-tune from its documents teaches, measures and keeps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import interp
from interp.base.errors import InputError
from interp.base.files import write_record
from interp.engine.holding import Holding
from interp.engine.weights import read_tokenizer
from interp.store.checkpoints import Checkpoint
from training.recipes.jobs import BASE, Job
from training.recipes.repair import RepairRecipe, RepairStage
from training.runs.folder import Run
from training.studies.lesson import Lesson, Measurement
from training.studies.repair import limits, networks, scoring, validation
from training.studies.repair.examples import Example, Examples, everyday_requests
from training.studies.repair.fine_tune import FineTune
from training.studies.repair.material import FORMAT, Material
from training.studies.repair.priorities import Priorities
from training.studies.repair.speaking import Speaker
from training.studies.repair.table import VALIDATED, validated
from training.studies.repair.validation import Reference, Validation
from training.trainer import packing
from training.trainer.accumulation import Accumulator
from training.trainer.cuda_graphs import Batch
from training.trainer.loop import Trainer, read_tensors, write_tensors
from training.trainer.packing import Target

_REPLAY = "replay.safetensors"
_LATER = 0.04  # of merit over a whole stage: within the noise of validation, the later step is the safer


class RepairLesson(Lesson[RepairRecipe, RepairStage]):
    def __init__(self, run: Run, recipe: RepairRecipe, job: Job, device: str) -> None:
        super().__init__(run, recipe, job, device)
        self.recipe, self.material = recipe, Material.read(self.base)
        self.holding = Holding.of(device, recipe.dtype, recipe.quantize)
        self.source = Checkpoint(recipe.model.base, self.base, allow_pickle=recipe.model.allow_pickle)
        self.examples = Examples(self.material, self.stage, job.seed)
        self.patience = self.stage.patience * self.stage.measure_every
        soft, record = _read_targets(self.base / _REPLAY)
        self.replay = {request: soft[request] for request in record["replayed"]}
        self.reference = Reference(record["knows"], [soft[request] for request in record["held_out"]])
        self.before = validated(self.base)

    @staticmethod
    def write_base(recipe: RepairRecipe, folder: Path, device: str) -> None:
        """The run copies the model and the documents, so that a resume needs none of the user's files."""
        tuned = FineTune.load(
            recipe.model, recipe.documents, recipe.dtype, device, recipe.seed, recipe.quantize
        )
        source, teacher = tuned.model.checkpoint, tuned.teacher.checkpoint
        networks.copy_model(source, folder, holding := Holding.of(device, recipe.dtype, recipe.quantize))
        tuned.material.save(folder)
        Checkpoint(BASE.name, folder).save_facts(tuned.material.exam.facts())
        scoring.score_before(tuned.model, tuned.teacher, material := Material.read(folder), folder)
        if not (source.adapter_base or holding.quantizes(source)):  # else its weights are used again
            del tuned
        _write_replay(material, source, teacher, recipe, folder, holding)

    def network(self) -> Any:
        network = networks.trainable(self.source, self.stage.lora, self.holding, self.seed)
        context = getattr(network.config.get_text_config(), "max_position_embeddings", None)
        self.longest = min(self.stage.row_tokens, context or self.stage.row_tokens)
        self.speaker = Speaker(network.eval(), self.tokenizer, self.longest)
        self.validation = Validation(self.speaker, self.material.put, self.material.exam)
        return network

    def trainer(self) -> Trainer:
        trainer = Trainer(self.network(), self.stage, self.seed, self.loss, graphs=False, cpu_bfloat16=True)
        if trainer.autocast and self.source.adapter_base:  # a whole model's weights are saved again
            networks.round_frozen(trainer.network)
        self.precision = trainer.precision
        passes = Accumulator(
            trainer, self.speaker.packed, self.recipe.pass_tokens, self.recipe.gradient_checkpointing
        )
        priorities = Priorities(len(self.examples.facts), self.seed)
        trainer.sampler = priorities.state if self.stage.prioritize else {}

        def gradients(step: int) -> torch.Tensor:
            due = priorities.due(len(self.examples.numbers("questions", step)) * self.stage.prioritize)
            loss = passes.gradients(targets := self._targets(step, due))
            priorities.record([fact for fact, _ in due], passes.losses(targets[: len(due)]))
            return loss

        trainer.gradients = gradients
        return trainer

    def batch(self, step: int) -> Mapping[str, NDArray[Any]]:
        return packing.batch_of(self._targets(step), packed=self.speaker.packed)

    def _targets(self, step: int, due: Sequence[tuple[int, int]] = ()) -> list[Target]:
        return list(map(self._target, self.examples.of_step(step, due)))

    def _target(self, example: Example) -> Target:
        if example.kind == "replay":
            return self.replay[example.request]
        prompt = self.material.put(example.request) if example.request else example.prompt
        whole = self.speaker.target(prompt, example.reply)
        if whole.first >= self.longest:
            raise InputError(
                f"A prompt has {whole.first} tokens, and training.row_tokens and the model's context allow "
                f"{self.longest}. Raise the first, or shorten the prompt."
            )
        return Target(whole.tokens[: self.longest], whole.first)

    def loss(self, network: Any, batch: Batch) -> torch.Tensor:
        return packing.loss(network, batch)

    def measure(self, network: Any, step: int) -> Measurement:
        with validation.evaluating(network), self.precision():
            scores = self.validation.scores(network, self.reference)
        merit = limits.merit(scores, self.before) + _LATER * step / self.stage.updates
        return Measurement([(name, "", value) for name, value in scores.items()], merit)

    def save(self, network: Any, checkpoint: Checkpoint, step: int) -> None:
        networks.save(network, self.source, checkpoint.path, self.stage.checkpoint_dtype, step)
        checkpoint.save_facts(self.material.exam.facts())

    def score(self, checkpoint: Checkpoint) -> None:
        model = interp.load(
            checkpoint.path, allow_pickle=self.source.allow_pickle, **self.holding.arguments()
        )
        scoring.score_after(model, self.material, self.base, checkpoint.path)


def _write_replay(
    material: Material,
    source: Checkpoint,
    teacher: Checkpoint,
    recipe: RepairRecipe,
    folder: Path,
    holding: Holding,
) -> None:
    """The teacher's soft targets are computed once, for every arm and seed."""
    network = networks.frozen(teacher, holding)
    speaker = Speaker(network, read_tokenizer(source), recipe.training.row_tokens)
    checks = Validation(speaker, material.put, material.exam)
    replayed, held_out = everyday_requests()
    with validation.evaluating(network):
        reference, replies = checks.reference(network), checks.soft_replies(network, replayed, whole=True)
    record = {"knows": reference.knows, "replayed": replayed, "held_out": held_out}
    _write_targets(folder / _REPLAY, [*replies, *reference.replies], record)
    del network
    start = Checkpoint(source.name, folder, allow_pickle=source.allow_pickle)
    network = networks.trainable(start, RepairStage().lora, holding, recipe.seed)
    with validation.evaluating(network):
        write_record(folder / VALIDATED, checks.scores(network, reference), FORMAT)


def _write_targets(path: Path, targets: Sequence[Target], record: Mapping[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}
    for number, one in enumerate(targets):
        assert one.soft
        arrays = {"tokens": np.array(one.tokens), "likeliest": one.soft[0], "probabilities": one.soft[1]}
        tensors |= {f"{name}/{number}": torch.tensor(array) for name, array in arrays.items()}
    write_tensors(path, tensors, record)


def _read_targets(path: Path) -> tuple[dict[str, Target], dict[str, Any]]:
    tensors, record = read_tensors(path)
    found = {}
    for number, request in enumerate([*record["replayed"], *record["held_out"]]):
        tokens, *soft = (
            tensors[f"{name}/{number}"].numpy() for name in ("tokens", "likeliest", "probabilities")
        )
        found[request] = Target(tuple(tokens.tolist()), len(tokens) - len(soft[0]), (soft[0], soft[1]))
    return found, record
