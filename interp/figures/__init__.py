"""Plotly figures from the analyses' frames. They do no arithmetic, and read well on light and on dark."""

from interp.figures.lines import by_layer, lens, next_tokens, spread
from interp.figures.maps import attention_map, by_form, patch_map, steering_map
from interp.figures.training import training_curves

__all__ = [
    "attention_map",
    "by_form",
    "by_layer",
    "lens",
    "next_tokens",
    "patch_map",
    "spread",
    "steering_map",
    "training_curves",
]
