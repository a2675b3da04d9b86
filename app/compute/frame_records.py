"""A result as JSON, with its columns' types and its attrs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def as_record(frame: pd.DataFrame) -> dict[str, Any]:
    columns = [
        (name, str(values.dtype), [None if one is pd.NA else one for one in values.tolist()])
        for name, values in frame.items()
    ]
    return {"attrs": frame.attrs, "columns": columns}


def from_record(record: Mapping[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame({name: pd.Series(values, dtype=kind) for name, kind, values in record["columns"]})
    frame.attrs = record["attrs"]
    return frame
