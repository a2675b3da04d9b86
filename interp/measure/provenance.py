"""What a result remembers about how it was made."""

from collections.abc import Iterable

import pandas as pd

from interp.data.tokenizer import TEMPLATE_DATE
from interp.engine.models import Model
from interp.specs.interventions import Intervention

FAST_ROUTE = "fast-route"


def stamp(
    frame: pd.DataFrame,
    model: Model,
    interventions: Iterable[Intervention] = (),
    notes: Iterable[str] = (),
    *,
    hooked: bool = False,
) -> pd.DataFrame:
    """Record the model and the precision in `frame.attrs`, with notes that a reader should see.

    `hooked` says that the analysis needs the backend's own hooks, so that the fast route cannot have run it.
    """
    interventions = list(interventions)
    borrowed = [
        f"A direction from {one.origin[0]} is used on another model, {model.name}."
        for one in interventions
        if one.origin and one.origin[1] != model.fingerprint
    ]
    asked = set(frame["subject"]) if "subject" in frame else set()
    leaks = [
        f"The direction was fitted on {len(seen)} of the subjects that it is scored on."
        for one in interventions
        if (seen := asked.intersection(one.fitted_on))
    ]
    frame.attrs = {
        "model": model.name,
        "fingerprint": model.fingerprint,
        "dtype": model.dtype,
        "device": " + ".join(model.places),
        "backend": FAST_ROUTE if model.blocks and not hooked else model.backend.name,
        "interventions": [str(one) for one in interventions],
        "notes": list(dict.fromkeys([*notes, *leaks, *borrowed, *model.notes])),
    } | ({"template_date": f"{TEMPLATE_DATE:%Y-%m-%d}"} if model.tokenizer.is_dated else {})
    frame.attrs |= {"quantize": model.quantize} if model.quantize else {}
    return frame
