"""The sidebar's one control for the precision and the quantisation, and the click that makes a model fit."""

from collections.abc import Sequence
from typing import Any, get_args

import streamlit as st

from app.text import glossary
from app.ui import pickers, state
from interp.base.footprint import DoesNotFit, Quantization
from interp.base.workspace import Workspace

_KEY = "dtype"
_BESIDE_QUANTIZED = {"float32": "", "bfloat16": ", bf16", "float16": ", fp16"}


def pick(dtypes: Sequence[str]) -> dict[str, Any]:
    """The scope's `dtype` and `quantize`."""
    names = {dtype: dtype for dtype in dtypes} | {
        _value(dtype, kind): kind + suffix
        for kind in get_args(Quantization)
        for dtype, suffix in _BESIDE_QUANTIZED.items()
    }
    dtype, _, kind = pickers.choice("Precision", names, _KEY, glossary.PRECISION, "stretch").partition("+")
    return {"dtype": dtype, "quantize": kind or None}


def offer(refusal: DoesNotFit, key: str) -> None:
    options = refusal.options
    if not options or ("device" in options and Workspace.current().read_only):
        return
    if st.button(refusal.offer, f"{key}.fit", type="primary"):
        state.choose(
            {_KEY: _value(options["dtype"], options.get("quantize"))} if "dtype" in options else options
        )


def _value(dtype: str, quantize: str | None) -> str:
    return f"{dtype}+{quantize}" if quantize else dtype
