"""Slow results that pages open on, computed in advance by `python -m tests.shipped_results`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from app.compute.frame_records import as_record, from_record
from app.compute.views import View
from interp.base.files import read_record, write_record
from interp.base.workspace import shipped

FORMAT = 1
FILE = shipped("checkpoints") / "results.json"


def read(file: Path = FILE) -> list[tuple[View, pd.DataFrame]]:
    """Those whose models and facts are still what they were computed from."""
    records = [(View.model_validate(one["view"]), one) for one in read_record(file, FORMAT)["results"]]
    return [(view, from_record(one)) for view, one in records if one["inputs"] == _inputs(view)]


def write(results: Iterable[tuple[View, pd.DataFrame]], file: Path = FILE) -> None:
    records = [
        {"view": view.model_dump(mode="json", exclude_defaults=True), "inputs": _inputs(view)}
        | as_record(frame)
        for view, frame in results
    ]
    write_record(file, {"results": records}, FORMAT, indent=None)


def _inputs(view: View) -> list[str]:
    models = [view.scope.checkpoint(name).fingerprint for name in view.models]
    return [*models, facts.digest] if (facts := view.facts) else models
