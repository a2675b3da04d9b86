"""Which weights moved, and in how many directions?"""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import Scope
from app.text import glossary, sentences
from app.ui import cards, charts, pickers, sharing, text, waiting
from app.ui.screens.compare import base_picker
from interp import figures
from interp.figures.style import model_label, percent

_HEIGHT = 340
_RANKS = {"effective_rank": "Effective", "rank_90": "For 90%"}


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    scope, other, _ = base_picker.pick(scope, controls)
    frame = waiting.result(view := scope.view("weight_changes", source_model=other), "Comparing the weights")
    _headline(top, frame)
    left, right = st.columns(2)
    with left, cards.card("weights", "How far each matrix moved", glossary.MOVED) as header:
        sharing.offer(
            header, "weights", frame, figure := figures.weight_map(frame), [view], "weight_map(frame)"
        )
        charts.show(figure, "weight-map", _HEIGHT)
        cards.notes(frame)
    if frame["effective_rank"].isna().all():
        return
    with right, cards.card("ranks", "The rank of each change", glossary.EFFECTIVE_RANK) as header:
        with header:
            rank = pickers.switch("Rank", _RANKS, "compare.rank", bare=True)
        figure = figures.weight_map(frame, rank)
        sharing.offer(header, "ranks", frame, figure, [view], f"weight_map(frame, {rank!r})", csv=False)
        charts.show(figure, "rank-map", _HEIGHT)


def _headline(place: DeltaGenerator, frame: pd.DataFrame) -> None:
    base = sentences.name(model_label(frame.attrs["base"]))
    moved, matrices = frame[frame["change"] > 0], frame.dropna(subset="effective_rank")
    count = f"{len(moved):,} of {len(frame):,} weight tensors differ from those of "
    if matrices.empty:
        text.headline(place, count, base, ".", aside="No matrix is among them." * bool(len(moved)))
        return
    most = matrices.sort_values("relative", ascending=False).iloc[0]
    where = f" in layer {most['layer']}" * (most["part"] in ("attention", "mlp"))
    text.headline(
        place,
        "Against ",
        base,
        ", the matrix that moved most is ",
        sentences.name(most["weight"]),
        f"{where}: by {percent(most['relative'])} of its norm, with an effective rank of ",
        f"{most['effective_rank']:.1f} out of {most['full_rank']:,}.",
        aside=f"{len(moved):,} of the {len(frame):,} weight tensors differ. The median effective rank of a "
        f"matrix’s change is {matrices['effective_rank'].median():.1f}.",
    )
