"""The app's own Streamlit components. Each is one script in assets/components, which needs no build."""

from functools import cache
from typing import Any

import streamlit as st

from app.export.routes import PLOTLY_ROUTE
from interp.base.workspace import shipped


def mount(name: str, key: str, data: dict[str, Any], **options: Any) -> None:
    """`options` are its `height`, and a callback `on_NAME_change` for each value that it sends.

    A callback is also called when its value goes away, as it does if a browser has not caught up.
    """
    component = st.components.v2.component(name, js=_script(name), isolate_styles=False)
    component(key=key, data=data, **options)


def load_plotly() -> None:
    with st.container(key="plotly"):
        mount("chart", "plotly.source", {"source": PLOTLY_ROUTE})


@cache
def _script(name: str) -> str:
    return (shipped("assets") / "components" / f"{name}.js").read_text(encoding="utf-8")
