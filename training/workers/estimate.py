"""What a recipe will cost, and whether it fits its base model. Needs neither weights nor torch."""

import json
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from tokenizers import Tokenizer

from interp.base.errors import InputError
from interp.base.memory import BYTES
from interp.specs.probe_tasks import probed_attributes, require_biographies
from interp.store.checkpoints import find
from training.recipes.bios import BioRecipe
from training.recipes.common import Scratch, Study
from training.recipes.forms import Recipe
from training.recipes.jobs import BASE, Job, expand
from training.recipes.parsing import AnyRecipe
from training.recipes.probes import ProbeRecipe
from training.recipes.repair import RepairRecipe
from training.recipes.tuning import TuneRecipe
from training.studies.bios import tokens
from training.studies.bios.world import World
from training.studies.forms import lines
from training.studies.forms.world import invent, invented_names
from training.studies.repair.examples import EXAMPLE_TOKENS
from training.studies.repair.material import read_sources
from training.studies.tuning.examples import Teaching
from training.trainer import filler
from training.trainer.vocabulary import cut

_STATE_BYTES = 12  # a weight and its two moments
_BYTES_A_TOKEN, _BYTES_A_RESULT = 70, 120  # in a checkpoint's tokenizer, and in its facts and evaluation
_BYTES_A_PERSON, _PROBE_BYTES = 2200, 30_000
_CHARACTERS_A_TOKEN = 3
_ADAPTER_SHARE = 0.05  # of its base's size, at most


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
    """`laid_out` is the most tokens that a job holds in memory."""

    steps: list[Step]
    parameters: int
    model: str
    laid_out: int = 0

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


@dataclass(frozen=True)
class _Sizes:
    config: dict[str, Any]  # of the network
    result_bytes: int = 0  # of a checkpoint's facts and evaluation
    row_tokens: int = 0  # on average, where rows are not filled to the stage's `row_tokens`
    holds_corpus: bool = False  # a job lays all its tokens out in memory
    kept_share: float = 1  # of the network's weights, that a checkpoint holds


def plan(recipe: AnyRecipe) -> Plan:
    """Raises an InputError for whatever would stop the run that can be known beforehand."""
    if isinstance(recipe, ProbeRecipe):
        return _plan_probes(recipe)
    if recipe.filler:
        filler.check(recipe.filler)
    config = (sizes := _sizes(recipe)).config
    if "quantization_config" in config and not isinstance(recipe, RepairRecipe):
        raise InputError(
            f"{recipe.starts_from} is quantised, and only a repair from documents (--method auto) can train "
            "on that. Start from the model that it was made from."
        )
    parameters, extras = _parameters(config), _BYTES_A_TOKEN * config["vocab_size"]
    context = config.get("max_position_embeddings", config.get("n_positions"))
    pretrained = bool(recipe.source and recipe.source[1])
    kept = round(parameters * sizes.kept_share)
    steps = [Step(BASE.name, "", None, "", 0, 0, extras + 4 * kept * pretrained, 0)]
    for job in expand(recipe)[1:]:
        assert job.parent is not None
        if job.probe:
            steps.append(_probe_step(job))
            continue
        stage = recipe.stage(job.stages[-1])
        if not sizes.row_tokens and context and stage.row_tokens > context:
            raise InputError(f"row_tokens is {stage.row_tokens}, but this model reads at most {context}.")
        checkpoint = BYTES[stage.checkpoint_dtype] * kept + extras + sizes.result_bytes
        seen = stage.updates * stage.rows * (sizes.row_tokens or stage.row_tokens)
        disk = checkpoint * len(stage.checkpoint_steps), 2 * _STATE_BYTES * kept  # the old and the new
        steps.append(Step(job.name, job.stages[-1], job.seed, job.parent.name, stage.updates, seen, *disk))
    laid_out = max(step.tokens for step in steps) * sizes.holds_corpus
    return Plan(steps, parameters, recipe.starts_from, laid_out)


def _plan_probes(recipe: ProbeRecipe) -> Plan:
    facts, model = recipe.probes.read_facts(), recipe.probes.model
    probed_attributes(facts, recipe.seed)
    if "p" in recipe.probes.kinds:
        require_biographies(facts)
    return Plan(
        list(map(_probe_step, expand(recipe))), _parameters(_config(model, recipe.probes.base)), model
    )


def _probe_step(job: Job) -> Step:
    return Step(
        job.name, "", job.seed, job.parent.name if job.parent else "", job.updates, 0, _PROBE_BYTES, 0
    )


def _config(name: str, base: str | None = None) -> dict[str, Any]:
    source = find(name, weights=False, base=base)
    config = json.loads(((source.adapter_base or source).path / "config.json").read_bytes())
    return dict(config.get("text_config", config))


def layers_of(model: str, base: str | None = None) -> int:
    return _layers(_config(model, base))


def _new(shape: Scratch, vocabulary: int) -> dict[str, Any]:
    sizes = {"hidden_size": shape.width, "num_hidden_layers": shape.layers, "vocab_size": vocabulary}
    return sizes | {"tie_word_embeddings": False, "n_positions": 2048}


@singledispatch
def _sizes(recipe: Study[Any]) -> _Sizes:
    """For a kind that registers nothing more exact: its source model, trained on full rows."""
    assert recipe.source
    return _Sizes(_config(recipe.source[0]))


@_sizes.register
def _forms_sizes(recipe: Recipe) -> _Sizes:
    config = _config(recipe.model.base)
    if (file := find(recipe.model.base, weights=False).path / "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer = cut(tokenizer, recipe.model.vocabulary) if recipe.model.vocabulary else tokenizer
        lines.check(recipe, world := invent(recipe.world, tokenizer, recipe.world_seed), tokenizer)
        if recipe.filler:
            filler.check_length(recipe.filler, invented_names(world, tokenizer), tokenizer)
        config["vocab_size"] = tokenizer.get_vocab_size()
    config = _new(recipe.model.scratch, config["vocab_size"]) if recipe.model.scratch else config
    for name, stage in recipe.stages.items():
        if stage.shift and (layers := _layers(config)) and stage.shift.layer > layers:
            raise InputError(f"stages.{name}.shift.layer is {stage.shift.layer}; choose from 1 to {layers}.")
    results = recipe.world.targets * (len(recipe.evaluation_forms or range(9)) + 1)
    return _Sizes(config, _BYTES_A_RESULT * results, holds_corpus=True)


@_sizes.register
def _bios_sizes(recipe: BioRecipe) -> _Sizes:
    """A sample of the people shows about how many words they need."""
    few = recipe.world.model_copy(update={"people": min(recipe.world.people, 2000), "celebrities": 0})
    if (writer := recipe.world.writer) and not writer.url:
        find(writer.model, weights=False)
    tokenizer = tokens.build(recipe, World.invent(few, recipe.world_seed))
    if recipe.filler:
        filler.check_length(recipe.filler, set(), tokenizer)
    return _Sizes(_new(recipe.model, tokenizer.get_vocab_size()), _BYTES_A_PERSON * recipe.world.people)


@_sizes.register
def _tuning_sizes(recipe: TuneRecipe) -> _Sizes:
    facts, config = recipe.facts.read(), _config(recipe.model.base, recipe.model.origin)
    teaching = Teaching(recipe, facts)
    lengths = [len(one.text) for stage in teaching.stages for one in teaching.examples(stage)]
    if any(stage.shift and stage.shift > _layers(config) for stage in teaching.stages):
        raise InputError(f"The layer of a shift is from 1 to {_layers(config)} in this model.")
    row_tokens = 1 + sum(lengths) // len(lengths) // _CHARACTERS_A_TOKEN
    return _Sizes(config, _BYTES_A_RESULT * 10 * len(facts), row_tokens)


@_sizes.register
def _repair_sizes(recipe: RepairRecipe) -> _Sizes:
    read_sources(recipe.documents)
    config = _config(recipe.model.base, recipe.model.origin)
    source = find(recipe.model.base, weights=False, base=recipe.model.origin)
    adapted = source.adapter_base or source.quantization or recipe.quantize
    return _Sizes(config, row_tokens=EXAMPLE_TOKENS, kept_share=_ADAPTER_SHARE if adapted else 1)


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
