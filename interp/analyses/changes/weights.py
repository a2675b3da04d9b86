"""Which weights moved, and in how many directions?"""

import math

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analyses.changes.pairing import SAME, base_for, stamp_both
from interp.analyses.changes.parts import units
from interp.base.errors import InputError
from interp.base.progress import report
from interp.engine import devices
from interp.engine.models import Model
from interp.engine.quantization import rounded_apart

_MOST_OF_IT = 0.9


def weight_changes(model: Model, base: Model | None = None) -> pd.DataFrame:
    """A row for each weight tensor: how far it moved from the `base`. An adapter's base need not be given.

    - `part`: `embedding`, `attention`, `mlp`, `unembedding`, or `other` for an image encoder. A norm belongs
      to the part that it serves. The embedding is at layer 0, and the unembedding at the last layer.
    - `change`: the Frobenius norm of the difference. `relative` is that over the norm of the base's tensor.
    - `effective_rank`: the exponential of the entropy of the difference's singular values, scaled to sum to 1
      (Roy and Vetterli, 2007). It is r for r equal singular values.
    - `rank_90`: how many singular values hold 90% of the squared change. Rounding raises `effective_rank` if
      the weights were saved in half precision, but hardly this.
    - `full_rank`: the most that either can be. The ranks are empty for vectors, and for what did not move.
    """
    base, rows, notes = base_for(model, base), [], []
    with devices.computing(model.backend.device), devices.computing(base.backend.device):
        for done, unit in enumerate(found := units(model, base)):
            report(done, len(found))
            if rounded_apart(unit.module(model), unit.module(base)):
                raise InputError(
                    "Quantising moves the weights further than most fine-tunes do, so only an adapter "
                    "can be compared with its quantised base. Load both models without quantisation."
                )
            for name, after, before in unit.weights(model, base):
                label = f"{unit.name}.{name}".strip(".").removesuffix(".weight")
                place = {"layer": unit.layer, "part": unit.part, "weight": label}
                rows.append(place | _measured(after.cpu().double(), before.cpu().double()))
    frame = pd.DataFrame(rows).astype({"rank_90": "Int64", "full_rank": "Int64"})
    if not frame["change"].any():
        notes.append(SAME)
    if (own := model.backend.shape.vocabulary) != (other := base.backend.shape.vocabulary):
        notes.append(f"They have {own:,} and {other:,} tokens. Only those that they share are compared.")
    return stamp_both(frame, model, base, notes)


def _measured(after: Tensor, before: Tensor) -> dict[str, float]:
    difference = after - before
    change, size = difference.norm().item(), before.norm().item()
    if not math.isfinite(change):
        raise InputError("One of the two models has NaN or infinity in its weights.")
    row = {"parameters": after.numel(), "change": change, "relative": change / size if size else math.nan}
    row |= dict.fromkeys(("effective_rank", "rank_90", "full_rank"), math.nan)
    if difference.ndim < 2:
        return row
    matrix = difference.flatten(0, -2)  # experts are stacked
    return row | {"full_rank": min(matrix.shape)} | (_ranks(matrix) if change else {})


def _ranks(matrix: Float[Tensor, "row column"]) -> dict[str, float]:
    """From the smaller Gram matrix, which is several times as fast as an SVD."""
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    squares = torch.linalg.eigvalsh(wide @ wide.T).flip(0).clamp(min=0)
    shares = squares.sqrt() / squares.sqrt().sum()
    return {
        "effective_rank": torch.special.entr(shares).sum().exp().item(),
        "rank_90": int((squares.cumsum(0) < _MOST_OF_IT * squares.sum()).sum()) + 1,
    }
