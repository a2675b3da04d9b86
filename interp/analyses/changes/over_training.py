"""One measure, across the checkpoints of a training run."""

import gc
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias, cast, get_args

import pandas as pd

from interp.analyses.evaluation import evaluate
from interp.analyses.linear_probes import probe
from interp.analyses.patching import patch
from interp.analyses.similarity import similarity
from interp.base.errors import InputError, require_choice
from interp.base.progress import part
from interp.data.facts import Fact, as_facts
from interp.data.forms import Form, as_form, usual_form
from interp.data.scoring import Match
from interp.engine.loading import base_of, holding_of, load
from interp.engine.models import BackendName, Model
from interp.measure.provenance import stamp
from interp.specs.interventions import Intervention
from interp.store import trajectories
from interp.store.trajectories import Step

Measure: TypeAlias = Literal["accuracy", "similarity", "probe", "patch"]

_LARGE = 10**8  # parameters, beyond which a checkpoint's memory is worth a collection


def over_training(
    model: Model,
    facts: Iterable[Fact],
    form: str | Form | None = None,
    source_form: str | Form | None = None,
    *,
    measure: Measure = "accuracy",
    checkpoints: Sequence[str | Path] | None = None,
    base: Model | None = None,
    most: int = trajectories.USUAL,
    target: str = "answer",
    interventions: Sequence[Intervention] = (),
    match: Match = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """The rows of one analysis at each checkpoint of the model's training, with `step` and `checkpoint`.

    The checkpoints are those of the model's run, the `checkpoint-N` folders of a Trainer, or the revisions of
    a Hugging Face model that have `step` and a number in their names. At `most` so many are taken, evenly
    spread. Or name your own `checkpoints`, in order. The `base`, by default an adapter's, is step 0.
    They are loaded as the model was, one at a time.

    Both forms are by default the taught one. The `measure` is one of:

    - `accuracy`: `evaluate`, in both forms.
    - `similarity`: `similarity`, between the two forms.
    - `probe`: `probe` for the `target`, in `form`.
    - `patch`: `patch`, in `form` with the same fact's state in `source_form`, and with a random state.
    """
    require_choice("measure", measure, get_args(Measure))
    facts = as_facts(facts)
    asked, source = (as_form(one or usual_form(facts), facts) for one in (form, source_form))
    if measure in ("similarity", "patch") and asked == source:
        raise InputError(
            f"The measure {measure} needs two forms, and both are {asked.name!r}. Name another (--form F)."
        )
    forms = list(dict.fromkeys([asked, *[source] * (source_form is not None)]))

    def measured(one: Model) -> pd.DataFrame:
        if measure == "accuracy":
            return evaluate(one, facts, forms, interventions=interventions, match=match)
        if measure == "similarity":
            return similarity(one, facts, asked, source, interventions=interventions)
        if measure == "probe":
            return probe(one, facts, asked, target=target, interventions=interventions, seed=seed)
        sources: list[Literal["same", "random"]] = ["same", "random"]
        return patch(
            one, facts, asked, source, sources=sources, interventions=interventions, match=match, seed=seed
        )

    steps, notes = trajectories.chosen(model.checkpoint, checkpoints, most)
    stages: list[tuple[int, Model | Step]] = [(step.step, step) for step in steps]
    start = (base or (None if model.checkpoint.card else base_of(model))) if steps[0].step else None
    if start and not _is(steps[0], start):
        stages.insert(0, (0, start))
    frames = []
    for index, (step, stage) in enumerate(stages):
        with part(index / len(stages), (index + 1) / len(stages)):
            frame = measured(stage if isinstance(stage, Model) else _loaded(stage, model))
        notes += frame.attrs["notes"] * (index == len(stages) - 1)
        label = stage.name if isinstance(stage, Model) else stage.label
        frames.append(frame.assign(step=step, checkpoint=label)[["step", "checkpoint", *frame]])
        if model.backend.shape.parameters > _LARGE:
            gc.collect()
    whole = stamp(pd.concat(frames, ignore_index=True), model, interventions, notes)
    roles = {"form": asked.name} | (
        {"source_form": source.name} if measure in ("similarity", "patch") else {}
    )
    whole.attrs |= {"measure": measure, "form_roles": roles}
    return whole


def _is(step: Step, model: Model) -> bool:
    return step.name in (model.name, str(model.checkpoint.path))


def _loaded(step: Step, like: Model) -> Model:
    if _is(step, like):
        return like
    own = like.checkpoint
    return load(
        step.name,
        base=own.base,
        backend=cast(BackendName, like.backend.name),
        allow_pickle=own.allow_pickle,
        **holding_of(like).arguments(),
    )
