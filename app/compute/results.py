"""Results of views, kept in memory and in the workspace's bounded cache."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

import interp
from app.compute import limits, path_digests, shipped_results, views
from app.compute.frame_records import as_record, from_record
from app.compute.views import Scope, View
from interp.base.errors import InputError
from interp.base.files import read_record, write_text
from interp.base.workspace import Workspace, shipped
from interp.data.scoring import by_form
from interp.documents.kept import corrections_digest
from interp.measure.inputs import described, wording
from interp.store import trajectories

FORMAT = 1
MOST_BYTES, _MOST_IN_MEMORY = 256 * 2**20, 128
_ASSETS = ("capitals.csv", "held-out.txt", "general-knowledge.csv", "everyday-requests.txt")  # in results
_PRUNINGS = 64  # while the cache fills once; each looks at every file
_TELLING, _ROUNDING = ["accuracy", "nll"], 1e-4
_recent: dict[str, pd.DataFrame] = {}
_unpruned: dict[Path, int] = {}  # bytes written since
_lock = threading.Lock()


def key(view: View) -> str:
    """Changes with anything that could change the numbers."""
    checkpoints = [view.scope.checkpoint(name) for name in view.models]
    facts, world = view.facts, checkpoints[0].world  # a patch draws other relations from the model's world
    parts = [view.model_dump_json(), _code(), *(one.digest for one in (facts, world) if one)]
    parts += map(path_digests.digest, view.paths())
    if view.spec.takes == "documents" and not view.arguments.get("exam"):
        parts.append(corrections_digest())  # the kept exam may have been edited
    if view.spec.over_checkpoints:
        parts += trajectories.digests(
            checkpoints[0], view.arguments.get("checkpoints"), view.arguments.get("most", trajectories.USUAL)
        )
    return xxhash.xxh3_128_hexdigest("\n".join([*parts, *(one.fingerprint for one in checkpoints)]).encode())


def result(view: View) -> pd.DataFrame:
    name = key(view)
    if (frame := known(name)) is not None:
        return frame
    with limits.bounded([view]):
        frame = view.compute()
    if key(view) == name:  # unless a file changed meanwhile
        _remember(name, frame)
        with suppress(OSError):  # a cache that cannot be written costs only time
            _write(name, frame)
    return frame.copy()


def known(name: str) -> pd.DataFrame | None:
    """The result under a key, if it needs no computing."""
    if (frame := _recent.get(name)) is None:
        try:
            frame = from_record(read_record(_path(name), FORMAT))
        except (OSError, InputError, KeyError):
            if (frame := _shipped().get(name)) is None:
                return None
    _remember(name, frame)
    return frame.copy()


def joined(frames: Sequence[pd.DataFrame], models: Sequence[str] = ()) -> pd.DataFrame:
    """One frame, with the notes of all. `models` name each one's model, for a column."""
    parts = [one.assign(model=name) for one, name in zip(frames, models, strict=True)] if models else frames
    frame = pd.concat(parts, ignore_index=True)
    notes = dict.fromkeys(note for one in frames for note in one.attrs.get("notes", ()))
    wordings = {name: text for one in frames for name, text in one.attrs.get("wordings", {}).items()}
    frame.attrs = frames[0].attrs | {"notes": list(notes), "wordings": wordings}
    return frame


def stand_in(view: View) -> pd.DataFrame | None:
    """For an evaluation that has not been computed, what the model's run saved about the same question.

    The rows for each fact stand in only as long as the model's own summary, once known, agrees with them.
    """
    scope, forms = view.scope, view.arguments["forms"]
    checkpoint, usual = scope.checkpoint(), Scope(model=scope.model, facts=scope.facts, device=scope.device)
    plain = scope == usual and view.arguments["match"] == "auto"
    if not (plain and checkpoint.card) or view.facts != checkpoint.facts() or known(key(view)) is not None:
        return None
    if (saved := checkpoint.saved_evaluation()) is None or not set(forms) <= set(saved["form"]):
        return None
    each, facts = saved[saved["form"].isin(forms)], checkpoint.facts()
    each.attrs = {
        "model": scope.model,
        "dtype": scope.dtype,
        "analysis": view.analysis,
        "fact_set": described(facts) | view.source_of_facts(),
        "wordings": {name: wording(scope.form(name, facts), facts) for name in forms},
    }
    summary = by_form(each)
    if not view.arguments.get("each"):
        return summary
    live = known(
        key(view.but(arguments={name: one for name, one in view.arguments.items() if name != "each"}))
    )
    return each if live is None or np.allclose(live[_TELLING], summary[_TELLING], 0, _ROUNDING) else None


def _remember(name: str, frame: pd.DataFrame) -> None:
    with _lock:
        _recent.pop(name, None)
        _recent[name] = frame
        if len(_recent) > _MOST_IN_MEMORY:
            del _recent[next(iter(_recent))]


def _write(name: str, frame: pd.DataFrame) -> None:
    if Workspace.current().read_only:
        return
    text = json.dumps({"format": FORMAT} | as_record(frame))
    write_text(path := _path(name), text)
    _unpruned[path.parent] = _unpruned.get(path.parent, MOST_BYTES) + len(text)
    if _unpruned[path.parent] > MOST_BYTES // _PRUNINGS:
        _unpruned[path.parent] = 0
        _prune(path.parent)


def _prune(folder: Path) -> None:
    files, total = [(file.stat(), file) for file in folder.glob("[!.]*.json")], 0
    for status, file in sorted(files, key=lambda entry: -entry[0].st_mtime_ns):
        if (total := total + status.st_size) > MOST_BYTES - MOST_BYTES // _PRUNINGS:
            file.unlink(missing_ok=True)


def _path(name: str) -> Path:
    return Workspace.current().folder("cache") / f"{name}.json"


@cache
def _shipped() -> dict[str, pd.DataFrame]:
    """Their file does not know the source's hash. A test computes them again instead."""
    try:
        return {key(view): frame for view, frame in shipped_results.read(shipped_results.FILE)}
    except (OSError, ValueError, InputError, KeyError):  # without them, pages only take longer
        return {}


@cache
def _code() -> str:
    digest = xxhash.xxh3_128(
        " ".join(
            map(version, ("torch", "transformers", "transformer-lens", "nnsight", "scikit-learn"))
        ).encode()
    )
    texts = [shipped("assets") / name for name in _ASSETS]
    for file in [*sorted(Path(interp.__file__).parent.rglob("*.py")), Path(views.__file__), *texts]:
        digest.update(file.read_bytes())
    return digest.hexdigest()
