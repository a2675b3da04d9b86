"""The numbers that Jang, Kim and Lee (2026) published, to set beside one's own."""

from functools import cache

import pandas as pd

from interp.errors import require_choice
from interp.workspace import shipped


def values(**columns: object) -> pd.DataFrame:
    """The published rows that match, as in `values(experiment="patch", model="pythia-410m")`.

    The columns are experiment, model, arm, condition, form, layer and value. A list matches any of its
    items. A text that the paper leaves open is "", and such a layer is NA, which None matches. Layers count
    as everywhere here: 0 is the embedding output.
    """
    rows = _table()
    for column, wanted in columns.items():
        require_choice("column", column, rows.columns)
        choices = list(wanted) if isinstance(wanted, list | tuple | set | range) else [wanted]
        rows = rows[rows[column].isin(choices) | (rows[column].isna() & (None in choices))]
    return rows.reset_index(drop=True)


@cache
def _table() -> pd.DataFrame:
    path = shipped("assets") / "request-forms.csv"
    return pd.read_csv(path, dtype={"layer": "Int64"}, keep_default_na=False, na_values={"layer": [""]})
