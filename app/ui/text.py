"""Sentences, tokens and small tables. Whatever a user or a model wrote stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape, unescape
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from interp.figures.style import percent, visible

HEADLINE = "headline"  # the key of the page's sentence, as text


class Html(str):
    """Markup made here, which needs no escaping."""


def plain(text: object) -> str:
    """For the places where Streamlit reads Markdown."""
    apart = re.sub(r"(?<!\S)[-<>~](?=(-|>|=|->)(?!\S))", "\\g<0>\u2060", str(text))  # or -> becomes an arrow
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", apart.replace("\n", "↵"))


def markup(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def bare(markup: Html) -> str:
    return unescape(re.sub("<[^>]*>", "", markup))


def name(text: object, kind: str = "name") -> Html:
    return Html(f'<span class="{kind}">{escape(str(text).replace(chr(10), "↵"))}</span>')


def token(piece: str, kind: str = "") -> Html:
    return Html(f'<span class="piece {kind}">{escape(visible(piece))}</span>')


def tokens(pieces: Iterable[str], kind: str = "") -> Html:
    return markup(*(token(piece, kind) for piece in pieces))


def headline(place: DeltaGenerator, *parts: object, aside: str = "") -> None:
    """A page's one sentence, with a line below it on the method or the control."""
    st.session_state[HEADLINE] = bare(markup(*parts))
    place.html(f'<p class="headline">{markup(*parts)}</p><p class="aside">{escape(aside)}</p>')


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = (), kind: str = "") -> None:
    """The first cell of each row names it."""
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)] if header else []
    lines += [
        f"<th>{markup(first)}</th>" + "".join(f"<td>{markup(cell)}</td>" for cell in rest)
        for first, *rest in rows
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    st.html(f'<div class="scrolls"><table class="plain {kind}">{body}</table></div>')


def effect(action: str, form: str, row: "pd.Series[Any]", random: float | None) -> Html:
    """What an intervention did to a form's accuracy, claiming only what interval and control allow."""
    before, after = row["baseline"], row["accuracy"]
    if row["low"] <= before <= row["high"]:
        was = f", not clearly different from {percent(before)}" * (percent(before) != percent(after))
        return markup(f"{action} leaves ", name(form), f" accuracy at {percent(after)}{was}.")
    rises, caveat = after > before, ""
    if random is not None and (random >= row["low"] if rises else random <= row["high"]):
        caveat = f", but a random vector takes it to {percent(random)}"
    change = f" accuracy from {percent(before)} to {percent(after)}{caveat}."
    return markup(f"{action} {'lifts' if rises else 'lowers'} ", name(form), change)
