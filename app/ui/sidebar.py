"""What follows the user from page to page: the model, the facts and the stack of interventions."""

import streamlit as st

from app.ui import fact_picker, model_picker, pickers, stack
from app.views import Scope

_PRECISIONS = {name: name for name in ("float32", "bfloat16", "float16", "float64")}


def scope() -> Scope:
    """Raises an InputError for a model or facts that cannot be had, once the controls to mend it are drawn."""
    with st.sidebar:
        model, latest = model_picker.pick()
        dtype = pickers.choice("Precision", _PRECISIONS, "dtype", "Whatever the file holds.", "stretch")
        st.space("xxsmall")
        chosen = Scope(model=model, facts=fact_picker.pick(latest), dtype=dtype)
        st.space("xxsmall")
        return chosen.but(interventions=stack.edit(chosen))
