"""The logit lens, as a row of the engine."""

from jaxtyping import Float
from torch import Tensor

from interp.engine.models import Model
from interp.engine.rows import Edit, Row
from interp.specs.interventions import Site


def lens_row(model: Model, token: int, state: Float[Tensor, " width"]) -> Row:
    """In place of the last layer's at any one `token`, a state takes the model's own way to the logits."""
    return Row((token,), (Edit(Site("residual", model.layers), (0,), "replace", state),))
