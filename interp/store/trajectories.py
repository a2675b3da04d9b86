"""The checkpoints on the way to a model: a run's, a Trainer's, or a Hugging Face model's revisions."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from interp.base.errors import InputError
from interp.base.workspace import Workspace
from interp.data.facts import CARD
from interp.store import hub, run_models
from interp.store.checkpoints import Checkpoint, find, shipped_models, shipped_run

USUAL = 8  # checkpoints
_SAVED = re.compile(r"checkpoint-(\d+)")
_REVISION = re.compile(r"(.*?)step[-_]?(\d+)(k\b)?", re.IGNORECASE)


@dataclass(frozen=True)
class Step:
    """`name` is what loads it."""

    step: int
    name: str
    label: str


def chosen(model: Checkpoint, named: Sequence[str | Path] | None, most: int) -> tuple[list[Step], list[str]]:
    """Those that were named, or else at most so many of the model's own; and notes on them."""
    if most < 2:
        raise InputError(f"At most {most} checkpoints show no change. Ask for 2 or more.")
    if named:
        return _named([str(name) for name in named], model)
    if not (every := steps_to(model)):
        raise InputError(
            f"{model.name} has no earlier checkpoints. Choose a model of a run, a Trainer's folder, or a "
            "Hugging Face model with revisions such as step1000. Or name them (--checkpoint MODEL)."
        )
    kept = sorted({round(index * (len(every) - 1) / (most - 1)) for index in range(most)})
    note = f"These are {len(kept)} of the {len(every)} checkpoints."
    return [every[index] for index in kept], [note] * (len(kept) < len(every))


def steps_to(model: Checkpoint) -> list[Step]:
    """In order, and also those after the model itself. None if it stands alone."""
    if model in shipped_models():
        line = [base, model] if (base := model.adapter_base) else []
        names = {one.path.resolve(): one.name for one in shipped_models()}
        return [Step(one.card.step, name := names[one.path.resolve()], name) for one in line if one.card]
    if model in shipped_run().values():
        return [Step(step, one.name, one.path.name) for step, one in shipped_run().items()]
    Workspace.current().permit("open a model's earlier checkpoints")
    if repository := hub.repository_of(model.path):
        return _revisions(repository, model.name.partition("@")[2])
    folders = run_models.checkpoints_beside(model.path, CARD) or _saved_by_trainer(model.path)
    return [Step(step, str(folder), folder.name) for step, folder in sorted(folders.items())]


def digests(model: Checkpoint, named: Sequence[str | Path] | None, most: int = USUAL) -> list[str]:
    """What changes when a checkpoint comes, goes or is saved anew. No weights are downloaded for it."""
    found = []
    for step in chosen(model, named, most)[0]:
        one = find(step.name, weights=False, base=model.base, allow_pickle=model.allow_pickle)
        found.append(f"{step.step} {one.path if hub.repository_of(one.path) else one.fingerprint}")
    return found


def _saved_by_trainer(path: Path) -> dict[int, Path]:
    root = path.parent if _SAVED.fullmatch(path.name) else path
    saves = (one for one in root.iterdir() if one.is_dir() and any(one.glob("*config.json")))
    found = {int(number[1]): one for one in saves if (number := _SAVED.fullmatch(one.name))}
    if found and root == path and (last := _trainer_step(root)):
        found[last] = root
    return found


def _trainer_step(folder: Path) -> int | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / "trainer_state.json").read_bytes())["global_step"])
    return None


def _revisions(repository: str, own: str) -> list[Step]:
    """Steps start again in each stage, as in stage2-step1000. The model's own counts, or else the longest."""
    stages: dict[str, dict[int, str]] = defaultdict(dict)
    for name in hub.revisions(repository):
        if found := _REVISION.match(name):
            stages[found[1]].setdefault(_number(found), name)
    longest = max(stages.values(), key=len, default={})
    stage = next((one for one in stages.values() if own in one.values()), longest)
    return [Step(step, f"{repository}@{name}", name) for step, name in sorted(stage.items())]


def _number(revision: re.Match[str]) -> int:
    return int(revision[2]) * (1000 if revision[3] else 1)


def _named(names: list[str], model: Checkpoint) -> tuple[list[Step], list[str]]:
    steps = [Step(_step_of(find(name, weights=False, base=model.base)), name, name) for name in names]
    numbers = [one.step for one in steps]
    if min(numbers) >= 0 and numbers == sorted(set(numbers)):
        return steps, []
    counted = [replace(one, step=index) for index, one in enumerate(steps, 1)]
    return counted, ["The checkpoints' steps are unknown or do not rise, so they are counted from 1."]


def _step_of(one: Checkpoint) -> int:
    """Negative if nothing tells."""
    if card := one.card:
        return card.step
    if saved := _SAVED.fullmatch(one.path.name):
        return int(saved[1])
    if revision := _REVISION.match(one.name.rpartition("/")[2]):
        return _number(revision)
    return _trainer_step(one.path) or -1
