"""How alike are the context states of two forms?"""

from collections.abc import Iterable, Sequence

import pandas as pd
import torch
from torch.nn.functional import cosine_similarity

from interp.activations import states
from interp.errors import InputError
from interp.facts import Fact, as_facts
from interp.forms import Form, as_form
from interp.interventions import Intervention
from interp.models import Model
from interp.provenance import stamp
from interp.questions import fill


def similarity(
    model: Model,
    facts: Iterable[Fact],
    form: str | Form,
    other_form: str | Form,
    *,
    interventions: Sequence[Intervention] = (),
    each: bool = False,
) -> pd.DataFrame:
    """The cosine between each fact's context states in two forms, by layer, averaged over the facts.

    `cosine` is centred: each form's mean over the facts is taken off first, which leaves what is particular
    to a fact. `raw` is not. `low` and `high` are the 10th and 90th percentiles over the facts. The last
    layer is read after the final norm. Where a form's states do not vary, as at layer 0 when its prompts
    end in one token, the centred cosine is undefined and left empty.
    """
    facts = as_facts(facts)
    if len(facts) < 2:
        raise InputError("Centring takes the mean over facts off, so similarity needs two facts or more.")
    forms = [as_form(form, facts), as_form(other_form, facts)]
    a, b = (states(model, facts, f, final_norm=True, interventions=interventions).double() for f in forms)
    raw = cosine_similarity(a, b, dim=-1)  # [fact, layer]
    centred = cosine_similarity(a - a.mean(0), b - b.mean(0), dim=-1)
    for own, side in zip(forms, (a, b), strict=True):
        size = side.norm(dim=-1)
        raw[size == 0] = torch.nan
        centred[(side - side.mean(0)).norm(dim=-1) <= 1e-6 * size] = torch.nan
        if len({prompt.tokens[-1] for prompt in fill(model, facts, own)}) == 1:
            centred[:, 0] = torch.nan  # all that could vary there is a learned position
    frame = pd.DataFrame(
        {
            "layer": list(range(model.layers + 1)) * len(facts),
            "subject": [fact.subject for fact in facts for _ in range(model.layers + 1)],
            "cosine": centred.flatten().numpy(),
            "raw": raw.flatten().numpy(),
        }
    )
    if not each:
        layers = frame.groupby("layer")
        summary = {"cosine": layers["cosine"].mean(), "raw": layers["raw"].mean()}
        for column, prefix in (("cosine", ""), ("raw", "raw_")):
            summary |= {
                f"{prefix}low": layers[column].quantile(0.1),
                f"{prefix}high": layers[column].quantile(0.9),
            }
        frame = pd.DataFrame(summary).assign(n=len(facts)).reset_index()
    return stamp(frame, model, interventions)
