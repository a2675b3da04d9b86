"""Sentences as markup, for pages and reports alike. Whatever a user or a model wrote stays text."""

import re
from collections.abc import Iterable, Mapping
from html import escape, unescape
from typing import Any

import pandas as pd

from interp.figures.style import percent, visible


class Html(str):
    """Markup made here, which needs no escaping."""


def markup(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def bare(markup: Html) -> str:
    return unescape(re.sub("<[^>]*>", "", markup))


def name(text: object, kind: str = "name") -> Html:
    return Html(f'<span class="{kind}">{escape(str(text).replace(chr(10), "↵"))}</span>')


def paragraph(kind: str, *parts: object) -> Html:
    return Html(f'<p class="{kind}">{markup(*parts)}</p>')


def token(piece: str, kind: str = "") -> Html:
    return Html(f'<span class="piece {kind}">{escape(visible(piece))}</span>')


def tokens(pieces: Iterable[str], kind: str = "") -> Html:
    return markup(*(token(piece, kind) for piece in pieces))


def share(score: Mapping[Any, Any]) -> str:
    """An accuracy with its interval."""
    return f"{percent(score['accuracy'])} ({percent(score['low'])} to {percent(score['high'])})"


def effect(
    action: str, form: str, row: "pd.Series[Any]", random: float | None, control: str = "vector"
) -> Html:
    """What an intervention did to a form's accuracy, claiming only what interval and control allow."""
    before, after = row["baseline"], row["accuracy"]
    if row["low"] <= before <= row["high"]:
        was = f", not clearly different from {percent(before)}" * (percent(before) != percent(after))
        return markup(f"{action} leaves ", name(form), f" accuracy at {percent(after)}{was}.")
    rises, caveat = after > before, ""
    if random is not None and (random >= row["low"] if rises else random <= row["high"]):
        caveat = f", but a random {control} takes it to {percent(random)}"
    change = f" accuracy from {percent(before)} to {percent(after)}{caveat}."
    return markup(f"{action} {'lifts' if rises else 'lowers'} ", name(form), change)
