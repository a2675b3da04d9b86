"""What differs between the kinds of run that train. The loop, saving and resuming are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray
from torch import Tensor

import interp
from interp.data.forms import Form
from interp.engine.weights import read_tokenizer
from interp.store.checkpoints import Checkpoint
from training.recipes.common import Study, Training
from training.recipes.jobs import BASE, Job
from training.recipes.kinds import LESSONS
from training.runs.folder import Run
from training.trainer.cuda_graphs import Batch
from training.trainer.loop import Batches, Trainer, next_token_loss

RecipeT = TypeVar("RecipeT", bound=Study[Any])
StageT = TypeVar("StageT", bound=Training)


@dataclass(frozen=True)
class Measurement:
    """A look at the network during training. A stage ends with the step of the highest `merit`, if any."""

    scores: Sequence[tuple[str, str, float]] = ()  # metric, form and value, for the curves
    merit: float | None = None
    reached_goal: bool = False  # ends the stage


class Lesson(ABC, Generic[RecipeT, StageT]):
    """One job's teaching. It is made anew at each resume, so any state must be its `Trainer`'s."""

    corpus: Batches
    forms: Sequence[str | Form] | None = None  # that each checkpoint is scored in; by default those of `eval`
    held_out: Sequence[int] = ()  # the tokens of a text whose loss each checkpoint records
    patience: int | None = None  # the stage ends after this many steps without a higher merit

    def __init__(self, run: Run, recipe: RecipeT, job: Job, device: str) -> None:
        assert job.parent is not None
        self.stage: StageT = recipe.stage(job.stages[-1])
        self.seed, self.device = job.seed, device
        self.base, self.start = run.model(BASE), run.model(job.parent)
        self.tokenizer = read_tokenizer(Checkpoint(run.id, self.base))

    @staticmethod
    @abstractmethod
    def write_base(recipe: RecipeT, folder: Path, device: str) -> None:
        """Write what all of a run's jobs share: at least the tokenizer."""

    @abstractmethod
    def network(self) -> Any:
        """The network to train. Weights that need no gradient are left out of the saved state."""

    def trainer(self) -> Trainer:
        return Trainer(self.network().to(self.device), self.stage, self.seed, self.loss)

    def batch(self, step: int) -> Mapping[str, NDArray[Any]]:
        return self.corpus.batch(step)

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """It should read no tensor's value, or a GPU cannot replay the step as a graph."""
        return next_token_loss(network, batch)

    @abstractmethod
    def measure(self, network: Any, step: int) -> Measurement:
        """Called every `measure_every` steps, and at the last one unless no merit was ever given."""

    @abstractmethod
    def save(self, network: Any, checkpoint: Checkpoint, step: int) -> None:
        """Write a model or an adapter, with its facts. `step` counts the stages before, too."""

    def score(self, checkpoint: Checkpoint) -> None:
        """Add results to a checkpoint that has just been saved."""
        self.evaluate(interp.load(checkpoint.path, device=self.device), checkpoint)

    def evaluate(self, model: interp.Model, checkpoint: Checkpoint) -> None:
        checkpoint.save_evaluation(interp.evaluate(model, model.facts, self.forms, each=True))


def lesson_for(recipe: Study[Any]) -> type[Lesson[Any, Any]]:
    found: type[Lesson[Any, Any]] = resolve_name(LESSONS[type(recipe)])
    return found
