"""Plotly figures from the analyses' frames. They do no arithmetic, and read well on light and on dark."""

from interp.figures.biographies import by_attribute, probe_map
from interp.figures.conditions import by_condition
from interp.figures.diagnosis import repair_forms, trace_map, verdict_forms
from interp.figures.lines import by_layer, lens, next_tokens, spread
from interp.figures.maps import attention_map, by_form, cka_map, cosine_map, patch_map, steering_map
from interp.figures.points import by_suffix, state_points
from interp.figures.training import training_curves

__all__ = [
    "attention_map",
    "by_attribute",
    "by_condition",
    "by_form",
    "by_layer",
    "by_suffix",
    "cka_map",
    "cosine_map",
    "lens",
    "next_tokens",
    "patch_map",
    "probe_map",
    "repair_forms",
    "spread",
    "state_points",
    "steering_map",
    "trace_map",
    "training_curves",
    "verdict_forms",
]
