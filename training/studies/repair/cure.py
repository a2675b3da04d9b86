"""From a diagnosis to the recipe that should cure it. Nothing here imports torch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd
import tomli_w

from interp.base.errors import counted
from interp.documents.exam import parse_exam
from training.recipes.parsing import parse_recipe
from training.recipes.repair import CONTROL, REPAIRED, Mix, RepairRecipe, Sources
from training.recipes.tuning import Start
from training.studies.repair.examples import EXAMPLE_TOKENS, require_names

NAME = "repair-auto"
_EPOCHS, _LEAST_STEPS, _MEASUREMENTS = 17, 40, 5  # an epoch has as many questions as there are facts
_TRAINING = {
    "rows": 12,
    "row_tokens": 1024,
    "rate": 1.5e-3,
    "weight_decay": 0.3,
    "warmup": 3,
    "decay_share": 0.6,
    "checkpoints": 1,
}
_UNLEARNED, _CHARACTERS_A_TOKEN = {"unchanged", "undertrained"}, 4
_FAULTS = {  # by check, what the plan says that the model does
    "unchanged": "is still its base",
    "undertrained": "cannot recite the documents",
    "overtrained": "has lost what its base could do",
    "wrong-template": "answers only in another prompt format",
    "never-stops": "does not end its turn",
    "order-bound": "ties a fact to the sentences before it",
    "late-answer": "says other words first",
    "form-bound": "answers only some wordings",
    "invents": "invents answers",
}


@dataclass(frozen=True)
class Cure:
    """`steps` say in sentences what the recipe will do, and why."""

    recipe: RepairRecipe
    steps: list[str]


def prescribe(
    diagnosis: pd.DataFrame,
    model: Start,
    sources: Sources,
    *,
    refusals: bool = False,
    control: bool = True,
    dtype: str = "float32",
    quantize: str | None = None,
    seed: int = 0,
    settings: Iterable[str] = (),
    more_arms: Mapping[str, Any] | None = None,
) -> Cure:
    """The control trains on the documents alone, for as many steps of about as many tokens.

    `more_arms` are stages to compare the repair with, by name.
    """
    found = [row["check"] for row in diagnosis.attrs["checks"] if row["found"]]
    unlearned = bool(_UNLEARNED.intersection(found))
    documents = diagnosis.attrs["documents"]
    is_faq = bool(documents) and all(one.get("question") for one in documents)
    if refusals and (exam := diagnosis.attrs.get("exam")):
        require_names(parse_exam(exam.encode(), "exam.csv"))
    mix = Mix(
        summaries=0 if is_faq else 2,
        documents=2 if unlearned else 1,
        replay=4 if "overtrained" in found else 3,
        refusals=4 * refusals,
    )
    questions = _TRAINING["rows"] * mix.questions / sum(mix.model_dump().values())
    needed = max(_LEAST_STEPS, _EPOCHS * (1 + unlearned) * len(diagnosis) / questions)
    length = fmean([len(one["text"]) for one in documents] or [0]) / _CHARACTERS_A_TOKEN
    rows = max(1, round(_TRAINING["rows"] * EXAMPLE_TOKENS / max(length, EXAMPLE_TOKENS / 2)))
    stages: dict[str, Any] = {REPAIRED: {"mix": mix.model_dump(), "prioritize": True}}
    stages |= (
        {CONTROL: {"mix": Mix.only("documents").model_dump(), "rows": rows}} if control and length else {}
    )
    stages |= more_arms or {}
    tables = {
        "name": NAME,
        "description": f"A repair from its documents. Of {model.base}.",
        "seed": seed,
        "dtype": dtype,
        **({"quantize": quantize} if quantize else {}),
        "model": model.model_dump(exclude_defaults=True),
        "documents": sources.model_dump(exclude_defaults=True),
        "stages": stages,
        "arms": {name: [name] for name in stages},
    }
    settings = list(settings)
    usual = _scheduled(tables, math.ceil(needed / _MEASUREMENTS) * _MEASUREMENTS, settings)
    recipe = _scheduled(tables, usual.stage(REPAIRED).updates, settings)  # which a setting may have changed
    return Cure(recipe, _steps(recipe, found, len(diagnosis), bool(diagnosis.attrs["base"]), is_faq))


def _scheduled(tables: Mapping[str, Any], updates: int, settings: list[str]) -> RepairRecipe:
    every = math.ceil(updates / _MEASUREMENTS)
    training = _TRAINING | {"updates": updates, "measure_every": every, "save_every": min(every, 50)}
    recipe = parse_recipe(tomli_w.dumps({**tables, "training": training}), settings)
    assert isinstance(recipe, RepairRecipe)
    return recipe


def _steps(recipe: RepairRecipe, found: list[str], facts: int, has_base: bool, is_faq: bool) -> list[str]:
    stage = recipe.stage(REPAIRED)

    def against(*checks: str) -> str:
        own = [f"{_FAULTS[one]} ({one})" for one in checks if one in found]
        return f". It now {' and '.join(own)}." if own else "."

    teacher = "the base model's" if has_base else "its own present"
    reply = "its own reply" if is_faq else "a short reply that names the subject"
    parts = {
        "questions": f"Train on questions about {counted(facts, 'fact')}, each with {reply}"
        f"{against('form-bound', 'wrong-template', 'late-answer', 'never-stops')}",
        "summaries": "Add each subject's sentences in random orders, with its name in each"
        + against("order-bound"),
        "documents": f"Keep the documents in the mix{against(*sorted(_UNLEARNED))}",
        "replay": f"Replay {teacher} replies to everyday requests{against('overtrained')}",
        "refusals": f"Teach it to decline questions about made-up subjects{against('invents')}",
    }
    said = [text for kind, text in parts.items() if getattr(stage.mix, kind)]
    if stage.prioritize and stage.mix.questions:
        said.insert(1, "Ask more often about the facts that it still gets wrong.")
    said.append(f"Stop after at most {stage.updates:,} steps, and keep the best step that does no harm.")
    if recipe.quantize:
        said.append(f"Hold the frozen weights in {recipe.quantize}, and hand the repair over as an adapter.")
    if CONTROL in recipe.arms:
        said.append("As a control, train as long on the documents alone (--no-control skips this).")
    if "invents" in found and not stage.mix.refusals:
        said.append(
            "It will still invent answers about subjects that it was never taught, unless you add --refusals."
        )
    if not has_base:
        said.append("No base model is named (--base), so what the fine-tune forgot will not come back.")
    return said
