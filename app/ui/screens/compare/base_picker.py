"""Choosing the model to compare with."""

from contextlib import suppress

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute.views import FactSet, Scope
from app.text import glossary
from app.ui import cards, model_picker
from app.ui.state import kept
from interp.base.errors import InputError
from interp.base.workspace import Workspace
from interp.figures.style import model_label
from interp.store.checkpoints import catalogue, find, shipped_models
from training.runs.folder import trajectory

EXAMPLE = Scope(
    model="demo/statements", facts=FactSet(model="demo/statements", relation="capital", split="target")
)
_EXAMPLE_OTHER = "demo/shifted"


def pick(scope: Scope, controls: DeltaGenerator) -> tuple[Scope, str, bool]:
    """The scope, the other model, and whether that is the first one's own base or earlier checkpoint.

    Until there is another model, they are an example's.
    """
    earlier = _earlier(scope)
    usual = [*earlier, *_siblings(scope.model)]
    names = [name for name in dict.fromkeys([*usual, *model_picker.names()]) if name != scope.model]
    picked = controls.selectbox(
        "Compared with",
        names,
        0 if usual else None,
        format_func=model_label,
        help=glossary.COMPARED,
        placeholder="Its base",
        accept_new_options=not Workspace.current().read_only,
        width=240,
        **kept(
            f"compare.base.{st.session_state.get('model')}", next(iter(usual), None), model_picker._at_hand
        ),
    )
    if not (picked and picked.strip()):
        cards.note(
            f"Under Compared with, choose or type the model that {scope.model} was fine-tuned from. Until "
            f"then, this is an example: {EXAMPLE.model} beside {_EXAMPLE_OTHER}."
        )
        return EXAMPLE, _EXAMPLE_OTHER, False
    return scope, picked.strip(), picked in earlier


def _earlier(scope: Scope) -> list[str]:
    """The base that the model names, and then its run's checkpoints from the first."""
    own = scope.checkpoint()
    named: str | None = None
    if base := own.adapter_base:
        known = {one.path.resolve(): one.name for one in catalogue()}
        named = known.get(base.path.resolve()) or _loadable(base.name) or _loadable(str(base.path))
    step = own.card.step if own.card else 0
    before = [name for at, name in sorted(trajectory(scope.model).items()) if at < step]
    return [named, *before] if named else before


def _loadable(name: str) -> str | None:
    """So that a visitor is not offered what the owner has not shared."""
    with suppress(InputError):
        return find(name, online=False).name
    return None


def _siblings(name: str) -> list[str]:
    """The other arms of its family and recipe, first those that began with the same stages."""
    family, card = name.partition("/")[0], find(name).card
    if not card:
        return []
    arms = [one for one in (*shipped_models(), *catalogue()) if one.name.startswith(f"{family}/")]
    stages = {one.name: one.card.stages for one in arms if one.card and one.card.recipe == card.recipe}
    stages.pop(name, None)
    return sorted(stages, key=lambda arm: stages[arm][:1] != card.stages[:1])
