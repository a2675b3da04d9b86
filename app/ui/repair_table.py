"""A repair's before-and-after table, with its figure."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.ui import cards, text
from interp import exam
from interp.figures.diagnosis import repair_forms
from interp.figures.style import percent

_RUNS = ("before", "control", "repaired")


def show(table: pd.DataFrame, header: DeltaGenerator) -> None:
    cards.download(header, table, "repair")
    left, right = st.columns(2)
    if summary := table.attrs["summary"]:
        with left:
            st.markdown(f"**{text.plain(summary[0])}** {text.plain(summary[1])}")
            cards.chart(repair_forms(table), "repair-forms", 30 * int(table["low"].count()) + 30)
    totals = table[table["measure"].isin([exam.MEAN, exam.WON_BACK]) | (table["group"] == exam.HARM)]
    rows = []
    for row in totals.to_dict("records"):
        shown = "{:.2f}".format if row["measure"] == exam.TEXT else percent
        name = row["measure"] if row["group"] == exam.HARM else f"{row['group']}: {row['measure']}"
        rows.append(
            (name, *("…" if pd.isna(row[run]) else shown(row[run]) for run in _RUNS), f"{row['n']:,}")
        )
    with right:
        text.table(rows, ["", *_RUNS, "n"], "wide")
    cards.notes(table)
