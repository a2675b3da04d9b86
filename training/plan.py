"""What a recipe will cost, and whether it fits its base model. Needs neither weights nor torch."""

import json
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from interp.checkpoints import find
from interp.errors import InputError
from training import filler
from training.graph import BASE, expand
from training.recipe import Recipe
from training.vocabulary import cut
from training.worlds import invent

_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_STATE_BYTES = 12  # a weight and its two moments
_BYTES_A_TOKEN, _BYTES_A_RESULT = 70, 120  # in a checkpoint's tokenizer, and in its facts and evaluation


@dataclass(frozen=True)
class Step:
    """One job. `disk_bytes` is what it leaves, and `state_bytes` what it needs besides while it runs."""

    job: str
    stage: str
    seed: int | None
    after: str
    updates: int
    tokens: int
    disk_bytes: int
    state_bytes: int


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    parameters: int

    @property
    def updates(self) -> int:
        return sum(step.updates for step in self.steps)

    @property
    def tokens(self) -> int:
        return sum(step.tokens for step in self.steps)

    @property
    def disk_bytes(self) -> int:
        """At the peak, if the jobs run one at a time."""
        return sum(step.disk_bytes for step in self.steps) + max(step.state_bytes for step in self.steps)


def plan(recipe: Recipe) -> Plan:
    """Raises an InputError for whatever would stop the run that can be known beforehand."""
    source = find(recipe.model.base, weights=False)
    config = json.loads(((source.adapter_base or source).path / "config.json").read_bytes())
    config = config.get("text_config", config)
    if (file := source.path / "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer = cut(tokenizer, recipe.model.vocabulary) if recipe.model.vocabulary else tokenizer
        invent(recipe.world, tokenizer, recipe.world_seed)
        config["vocab_size"] = tokenizer.get_vocab_size()
    if scratch := recipe.model.scratch:
        shape = {"hidden_size": scratch.width, "num_hidden_layers": scratch.layers}
        config = shape | {
            "vocab_size": config["vocab_size"],
            "tie_word_embeddings": False,
            "n_positions": 2048,
        }
    _check_stages(recipe, config)
    if recipe.filler:
        filler.check(recipe.filler)
    parameters = _parameters(config)
    extras = _BYTES_A_TOKEN * config["vocab_size"]
    results = _BYTES_A_RESULT * recipe.world.targets * (len(recipe.evaluation_forms or range(9)) + 1)
    steps = [Step(BASE.name, "", None, "", 0, 0, extras + (0 if scratch else 4 * parameters), 0)]
    for job in expand(recipe)[1:]:
        assert job.parent is not None
        stage = recipe.stage(job.stages[-1])
        checkpoint = _BYTES[stage.checkpoint_dtype] * parameters + extras + results
        tokens = stage.updates * stage.rows * stage.row_tokens
        sizes = checkpoint * len(stage.checkpoint_steps), 2 * _STATE_BYTES * parameters  # the old and the new
        steps.append(Step(job.name, job.stages[-1], job.seed, job.parent.name, stage.updates, tokens, *sizes))
    return Plan(steps, parameters)


def _check_stages(recipe: Recipe, config: dict[str, Any]) -> None:
    layers, context = _layers(config), config.get("max_position_embeddings", config.get("n_positions"))
    for name in recipe.stages:
        stage = recipe.stage(name)
        if stage.shift and layers and stage.shift.layer > layers:
            raise InputError(f"stages.{name}.shift.layer is {stage.shift.layer}; choose from 1 to {layers}.")
        if context and stage.row_tokens > context:
            raise InputError(f"row_tokens is {stage.row_tokens}, but this model reads at most {context}.")


def _layers(config: dict[str, Any]) -> int:
    return int(config.get("num_hidden_layers", config.get("n_layer", 0)))


def _parameters(config: dict[str, Any]) -> int:
    """An estimate, for a dense transformer."""
    width = config.get("hidden_size", config.get("n_embd", 0))
    heads = config.get("num_attention_heads", 1)
    attention = 2 * width**2 * (1 + config.get("num_key_value_heads", heads) / heads)
    gated = "rms_norm_eps" in config
    mlp = (2 + gated) * width * config.get("intermediate_size", 4 * width)
    embeddings = (1 if config.get("tie_word_embeddings", True) else 2) * config["vocab_size"] * width
    return int(embeddings + _layers(config) * (attention + mlp))
