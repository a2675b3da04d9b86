"""A frame as a CSV file in which no cell is a formula."""

import re

import pandas as pd

_MADE = "model", "dtype", "quantize", "match"
_FORMULA = re.compile(r"\s*[=+@-]")


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it.

    The file starts with a byte order mark, without which Excel takes UTF-8 for the local code page.
    """
    made = {name: frame.attrs[name] for name in _MADE if name in frame.attrs.keys() - set(frame)}
    return "\ufeff" + frame.assign(**made).astype(object).map(_inert).rename(columns=_inert).to_csv(
        index=False
    )


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
