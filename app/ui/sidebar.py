"""What follows the user from page to page: the model, the facts and the stack of interventions."""

import streamlit as st

from app.ui import fact_picker, glossary, model_picker, pickers, stack
from app.views import Scope
from interp.scoring import Match

_PRECISIONS = {name: name for name in ("float32", "bfloat16", "float16", "float64")}
_RULES: dict[Match, str] = {"word": "word", "prefix": "prefix", "contains": "contains"}


def scope() -> Scope:
    """A model or facts that cannot be had raise an InputError, after the control that mends it."""
    with st.sidebar:
        model, tested = model_picker.pick()
        left, right = st.columns(2, gap="xsmall")
        with left:
            dtype = pickers.choice("Precision", _PRECISIONS, "dtype", "Whatever the file holds.", "stretch")
        with right:
            match = pickers.choice("Hit rule", _RULES, "match", glossary.MATCH, "stretch")
        st.space("xxsmall")
        chosen = Scope(model=model, facts=fact_picker.pick(tested), match=match, dtype=dtype)
        return chosen.but(interventions=stack.edit(chosen))
