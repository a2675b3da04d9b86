"""Panels that keep a mistake to themselves, and what goes in them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import streamlit as st

from app.text.csv_text import to_csv
from app.ui import downloading, precisions, text, waiting
from interp.base.errors import InputError
from interp.base.footprint import DoesNotFit
from interp.base.workspace import Workspace
from interp.store import hub

_FLAGS = re.compile(r" \(--[\w =-]+\)")  # a message names the command line's options in brackets
_WIDTHS = {"subject": 95, "answer": 95, "output": 125, "baseline_output": 125, "prompt": 190}


@contextmanager
def guard(key: str) -> Iterator[None]:
    """A mistake or a stop ends the block with a message, and the page carries on below it."""
    try:
        with hub.announcing(downloading.ask):
            yield
    except downloading.Needed as needed:
        needed.offer(key)
    except InputError as error:
        st.error(text.plain(_FLAGS.sub("", str(error))), icon=":material/error:")
        if isinstance(error, DoesNotFit):
            precisions.offer(error, key)
    except OSError as error:
        where = f": {error.filename}" if error.filename and not Workspace.current().read_only else ""
        st.error(text.plain(f"{error.strerror or error}{where}."), icon=":material/error:")
    except waiting.Stopped as stopped:
        stopped.offer_again()


@contextmanager
def card(key: str, title: str, help: str | None = None, caption: str = "") -> Iterator[Any]:
    """Yields the right-hand side of its header."""
    panel = st.card(text.plain(title), help=help, caption=text.plain(caption) or None, key=f"card-{key}")
    st.session_state["card"] = title, help or ""
    with panel, guard(key):
        yield panel.header_extras


def current() -> tuple[str, str]:
    """The title and the help of the card that was begun last."""
    title, about = st.session_state["card"]
    return title, about


def notes(*frames: pd.DataFrame) -> None:
    for one in dict.fromkeys(one for frame in frames for one in frame.attrs.get("notes", ())):
        note(one)


def note(sentence: str) -> None:
    st.caption(f":material/info: {text.plain(_FLAGS.sub('', sentence))}")


def rows(frame: pd.DataFrame, columns: Sequence[str], height: int, **names: str) -> None:
    """Per-fact rows, with the white space of what the model said made visible."""
    columns = [*columns, *["cut_off"] * ("cut_off" in frame)]
    shown = frame[sorted(columns, key=lambda column: column != "hit")].copy()  # so that it is never cut off
    for column in columns:
        if column.endswith(("output", "prompt")):
            shown[column] = shown[column].str.replace("\n", "↵")
    shown["hit"] = [["hit" if hit else "miss"] for hit in shown["hit"]]
    verdict = st.column_config.MultiselectColumn(options=["hit", "miss"], color=["blue", "orange"], width=68)
    numbers = {
        str(column): st.column_config.NumberColumn(format="%.2f") for column in shown.select_dtypes("float")
    }
    texts = {
        column: st.column_config.TextColumn(names.get(column), width=_WIDTHS.get(column))
        for column in columns
        if column != "cut_off"
    }
    st.dataframe(
        shown, hide_index=True, height=height, row_height=28, column_config=texts | numbers | {"hit": verdict}
    )


def download(header: Any, frame: pd.DataFrame, name: str, label: str = "CSV") -> None:
    roles = frame.attrs.get("form_roles", {})
    header.download_button(
        label,
        lambda: to_csv(frame.assign(**{role: form for role, form in roles.items() if role not in frame})),
        f"{name}.csv",
        "text/csv",
        key=f"{name}.csv",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
