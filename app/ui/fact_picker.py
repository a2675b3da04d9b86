"""Choosing the facts: a checkpoint's own, the shipped capitals, or a user's file."""

import streamlit as st

from app import shelf
from app.ui import cards, text
from app.ui.pickers import KEPT
from app.views import FactSet
from interp.checkpoints import find
from interp.facts import COLUMNS, EVERY_SPLIT, from_rows
from interp.tables import parse_table
from interp.workspace import Workspace, shipped

_OWN, _CAPITALS, _ALL = "The model’s own", "Real capitals", "all"
ENCODINGS = ("utf-8", "cp1252", "utf-16", "mac-roman", "shift-jis", "gb18030", "cp949", "cp1251")


def pick(tested: FactSet) -> FactSet:
    """`tested` are the model's own facts, if it has any."""
    own = find(tested.model).world is not None
    source = st.selectbox(
        "Facts",
        [*[_OWN] * own, _CAPITALS, *shelf.fact_files()],
        key=(key := f"facts.{own}"),
        help="Those that came with the checkpoint, or a table of subject, relation and answer.",
        **KEPT,
    )
    narrowing = st.container()
    if not Workspace.current().read_only:
        _upload(key)
    if source == _OWN:
        chosen = tested
    else:
        file = shipped("assets") / "capitals.csv" if source == _CAPITALS else shelf.fact_file(source)
        chosen = FactSet(file=str(file))
    with narrowing:
        return _narrow(chosen, str(source))


def _narrow(chosen: FactSet, source: str) -> FactSet:
    left, right = st.columns(2, gap="xsmall")
    with left:
        relation = _part("Relation", chosen.everything().relations, chosen.relation, source)
    with right:
        split = _part("Split", chosen.everything().where(relation=relation).splits, chosen.split, source)
    chosen = chosen.but(relation=relation, split=split)
    most = st.number_input(
        "At most",
        min_value=2,
        value=None,
        step=50,
        key="facts.most",
        help="A random sample of the facts, for a quick look at a large model.",
        placeholder=f"all {len(chosen.read()):,} facts",
        **KEPT,
    )
    return chosen.but(most=most)


def _part(label: str, names: list[str], default: str | None, source: str) -> str | None:
    options = [*names] if default in names else ["", *names]
    options += [EVERY_SPLIT] * (label == "Split" and default == "test")
    picked = st.selectbox(
        label,
        options,
        options.index(default) if default in options else 0,
        format_func=lambda name: name or (names[0] if len(names) == 1 else _ALL),
        key=f"facts.{label}.{source}.{default}",
        disabled=len(names) < 2,
        **KEPT,
    )
    return picked or None


def _upload(picker: str) -> None:
    with (
        st.popover("Add facts from a file", icon=":material/upload:", type="tertiary"),
        cards.guard("upload"),
    ):
        count = st.session_state.get("facts.uploads", 0)
        file = st.file_uploader(
            "A CSV file with the columns subject, relation and answer", key=f"facts.file.{count}"
        )
        encoding = st.selectbox("Encoding", ENCODINGS, accept_new_options=True) or ENCODINGS[0]
        if file:
            facts = from_rows(parse_table(file.getvalue(), file.name, COLUMNS, encoding))

            def keep() -> None:
                with cards.guard("keep"):
                    name = shelf.keep_facts(facts, file.name)
                    st.session_state.update({picker: name, "facts.uploads": count + 1})
                    st.toast(f"The facts are kept as {text.plain(name)}.")

            st.button(f"Use these {len(facts):,} facts", type="primary", on_click=keep)
