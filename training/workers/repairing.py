"""A repair from start to finish: diagnose, train as a run, and hand the model over."""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from interp.base.errors import InputError
from interp.base.files import atomic
from interp.base.footprint import Quantization
from interp.base.progress import part, report
from interp.base.workspace import Workspace
from interp.data.facts import CARD, FACTS
from interp.store.fact_choice import FactSet
from training.recipes.repair import REPAIRED, RepairRecipe, Sources
from training.recipes.tuning import Start
from training.runs.folder import Run
from training.runs.metrics import CURVES
from training.runs.placement import Placement
from training.studies.repair import cure, table
from training.workers.control import start as start_run
from training.workers.estimate import plan
from training.workers.status import status

_RUN_FILES = {CARD, FACTS, CURVES, table.REPLIES, "recipe.toml"}  # they hold the user's documents and paths
_POLL_SECONDS = 0.3
# A step takes four operations for each weight and token, at this share of a large matrix product's speed.
_OPERATIONS, _EFFICIENCY, _LEAST_STEP_SECONDS = 4, 0.7, 0.1
_EFFICIENCY_IN_BFLOAT16 = 0.28  # on a CPU, where only the products get faster
_SCORING_TOKENS = 12_000  # that the base job's and each arm's scoring cost, as tokens of training


def auto_repair(
    model: str | Path,
    documents: str | Path | Sequence[str | Path] = (),
    *,
    output: str | Path | None = None,
    exam: str | Path | None = None,
    facts: str | Path | None = None,
    base: str | Path | None = None,
    refusals: bool = False,
    control: bool = True,
    device: str | None = None,
    dtype: str = "float32",
    quantize: Quantization | None = None,
    processes: int = 1,
    seed: int = 0,
    settings: Iterable[str] = (),
) -> pd.DataFrame:
    """Diagnose a fine-tune on its documents, train the cure, and return the before-and-after table.

    `model` is an adapter or a model, by its folder or its name. `exam` and `facts` are files, and either
    takes the place of a written exam. The new folder `output` gets one PEFT adapter on the original base for
    an adapter, and else a model. `settings` are `KEY=VALUE` changes to the recipe.

    `dtype` and `quantize` are as in `interp.load`, for the weights that are not trained. A quantised model
    always comes back as an adapter. Several `processes` train together, each on a GPU of its own.

    `attrs` holds the `summary` in sentences, whether the repair `passed`, and the id of its `run`. The run is
    a background process, which carries on if this call is interrupted.
    """
    from interp.engine.holding import release
    from training.studies.repair.fine_tune import FineTune

    if output is not None:
        require_free(Path(output))
    paths = [documents] if isinstance(documents, str | Path) else documents
    if not (paths or facts):
        raise InputError("Give the documents that the model was trained on, or a table of facts.")
    table_of_facts = FactSet(file=str(facts)) if facts else None
    sources = Sources(paths=list(map(str, paths)), exam=str(exam) if exam else None, facts=table_of_facts)
    start = Start(base=str(model), origin=str(base) if base else None)
    placement = Placement.of(device=device, processes=processes)
    with part(0, 0.3):
        diagnosis = FineTune.load(start, sources, dtype, device, seed, quantize).diagnosis(seed)
    release()  # the worker loads the model again
    options: dict[str, Any] = {"refusals": refusals, "control": control, "dtype": dtype, "quantize": quantize}
    chosen = cure.prescribe(diagnosis, start, sources, seed=seed, settings=settings, **options)
    with part(0.3, 1):
        run = wait_for(start_run(chosen.recipe, placement))
    if output is not None:
        deliver(run, Path(output))
    return table.table(run)


def wait_for(run: Run) -> Run:
    while (now := status(run)).is_active:
        report(now.step, now.steps)
        time.sleep(_POLL_SECONDS)
    if now.state != "done":
        raise InputError(f"The run {run.id} is {now.state}. {now.cause}".strip())
    return run


def require_free(folder: Path) -> None:
    """Checked before any work, so that nobody waits for a model that cannot be written."""
    Workspace.current().permit("write a model")
    folder = folder.expanduser()
    if folder.is_symlink() or (folder.exists() and not (folder.is_dir() and not any(folder.iterdir()))):
        raise InputError(f"{folder} exists already, and nothing is overwritten. Name a new folder.")
    above = next(one for one in folder.absolute().parents if one.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"Cannot write to {above}. Name another folder.")


def repaired_model(run: Run) -> Path:
    """Of the first seed."""
    stages = run.study.arms.get(REPAIRED) or list(run.study.arms.values())[-1]
    return run.model(next(job for job in run.arms if list(job.stages) == stages))


def model_files(run: Run) -> list[Path]:
    """What plain transformers or peft loads of the repaired model."""
    return sorted(file for file in repaired_model(run).iterdir() if file.name not in _RUN_FILES)


def deliver(run: Run, folder: Path) -> None:
    try:
        require_free(folder)
        with atomic(folder.expanduser().absolute()) as draft:
            draft.mkdir()
            for file in model_files(run):
                (shutil.copytree if file.is_dir() else shutil.copy)(file, draft / file.name)
    except (OSError, InputError) as error:
        reason = f"Cannot write {folder}: {error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"{reason} The repaired model is safe in {repaired_model(run)}.") from error


def seconds_needed(recipe: RepairRecipe, placement: Placement) -> float:
    """A rough estimate, from how fast this machine multiplies matrices."""
    needs = plan(recipe)
    a_token = _OPERATIONS * needs.parameters / _speed(placement.device, placement.threads)
    tokens = needs.steps[1].tokens * len(recipe.arms)  # a control has fewer and longer examples
    tokens //= placement.processes
    return max(a_token * (tokens + _SCORING_TOKENS * len(needs.steps)), _LEAST_STEP_SECONDS * needs.updates)


@cache
def _speed(wanted: str | None, threads: int) -> float:
    """Of training, in operations a second, in the precision that a repair has by default."""
    import torch

    from interp.engine.devices import multiplies_bfloat16, pick_device

    on_cpu = (device := pick_device(wanted)).type == "cpu"
    side, repeats = 768 if on_cpu else 4096, 20
    halved = multiplies_bfloat16(device)
    matrix = torch.ones(side, side, device=device, dtype=torch.bfloat16 if halved else torch.float32)
    (matrix @ matrix)[0, 0].item()
    began = time.perf_counter()
    for _ in range(repeats):
        (matrix @ matrix)[0, 0].item()
    speed = repeats * 2 * side**3 / (time.perf_counter() - began)
    speed *= _EFFICIENCY_IN_BFLOAT16 if halved and on_cpu else _EFFICIENCY
    return speed * threads / torch.get_num_threads() if on_cpu else speed
