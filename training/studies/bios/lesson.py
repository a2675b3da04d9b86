"""What a job of the biographies study teaches, measures and keeps."""

from pathlib import Path
from typing import Any

from torch import Tensor

from interp.base.files import write_record
from interp.data.forms import RECITE
from interp.data.tokenizer import Tokenizer
from interp.store.checkpoints import Checkpoint
from training.recipes.augmentations import augmentation
from training.recipes.bios import BioRecipe, BioStage
from training.recipes.jobs import Job
from training.runs.folder import Run
from training.studies.bios import networks, tokens, writer
from training.studies.bios.rows import Rows
from training.studies.bios.world import FORMAT, World, copy_world, read_world
from training.studies.lesson import Lesson, Measurement
from training.trainer import filler, quick_scores
from training.trainer.cuda_graphs import Batch
from training.trainer.loop import loss_by_length
from training.trainer.networks import save_whole, starting_network

_WATCHED = 50  # people of each half, for the curves


class BioLesson(Lesson[BioRecipe, BioStage]):
    forms = (RECITE, "question")

    def __init__(self, run: Run, recipe: BioRecipe, job: Job, device: str) -> None:
        super().__init__(run, recipe, job, device)
        self.world, self.masked = read_world(self.base), recipe.model.masked
        self.how = augmentation(recipe.written_as(job.stages))
        general, held_out = filler.read(self.base)
        self.held_out = [] if self.masked else held_out  # its loss is that of the next token
        self.corpus = Rows(
            self.world, self.stage, self.tokenizer.backend_tokenizer, job.seed, self.masked, general
        )

    @staticmethod
    def write_base(recipe: BioRecipe, folder: Path, device: str) -> None:
        world = World.invent(recipe.world, recipe.world_seed)
        if recipe.world.writer:
            world, counts = writer.write(world, recipe, device)
            write_record(folder / "writing.json", counts, FORMAT)
        world.save(folder)
        networks.write_base(recipe.model, tokenizer := tokens.build(recipe, world), folder)
        if recipe.filler:
            filler.write(recipe.filler, set(), tokenizer, folder)

    def network(self) -> Any:
        network = starting_network(self.start, self.seed)
        return networks.with_adapter(network, self.stage.lora, self.seed) if self.stage.lora else network

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """GBERT has one text to a row, and a question is a quarter as long as a biography."""
        if self.masked and network.device.type == "cpu":
            return loss_by_length(network, batch)
        return super().loss(network, batch)

    def measure(self, network: Any, step: int) -> Measurement:
        scores, tokenizer = [], Tokenizer(self.tokenizer)
        for half in ("train", "test"):
            facts = self.world.facts(self.how, self.world.of(half)[:_WATCHED], masked=self.masked)
            for form in (RECITE, "question"):
                share = quick_scores.first_token(network, tokenizer, facts, form, masked=self.masked)
                scores.append(("first_token", f"{form}, {half}", share))
        return Measurement(scores)

    def save(self, network: Any, checkpoint: Checkpoint, step: int) -> None:
        if self.stage.lora:
            networks.save_adapter(network, self.start, checkpoint.path)
        else:
            save_whole(network, self.tokenizer, checkpoint.path, self.stage.checkpoint_dtype, step)
        if self.stage.biographies or not self.stage.lora:  # else its base has the same
            checkpoint.save_facts(self.world.facts(self.how, masked=self.masked))
            copy_world(self.base, checkpoint.path)
