"""Choosing a model, a checkpoint on the way to it, and models to set beside it."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from app.compute.views import FactSet, Scope
from app.ui import fact_picker, pickers, state, text
from app.ui.state import follow, kept, linked
from app.workflows import biographies
from interp.base.errors import InputError
from interp.base.workspace import Workspace
from interp.figures.style import model_label
from interp.store import added_models
from interp.store.checkpoints import Checkpoint, catalogue, find
from training.runs.folder import begun_arms, final_facts, trajectory

FIRST_MODEL = "demo/deep"
_MOST_SIBLINGS = 3
_HELP = "A shipped or trained model. Or type a folder, or a Hugging Face name such as openai-community/gpt2."


def catalogued() -> list[str]:
    """With the arms that are still training."""
    return [FIRST_MODEL, *(one.name for one in catalogue()), *begun_arms(), *added_models.files()]


def names() -> list[str]:
    """With what this user has typed in."""
    return list(dict.fromkeys([*catalogued(), *st.session_state.get("opened", ())]))


def _at_hand(name: str) -> str:
    """A link downloads no model, and tells a visitor no name of the owner's."""
    try:
        if not trajectory(name):
            find(name, online=False)
    except InputError as error:
        if Workspace.current().read_only:
            raise InputError("This link needs a model that the owner has not shared.") from error
        raise InputError(f"This link needs a model that is not here. {error}") from error
    return name


def pick() -> tuple[str, FactSet]:
    """The selected checkpoint, and the facts that it is tested on: for all of an arm's, those of its end."""
    typing = not Workspace.current().read_only
    name = st.selectbox(
        "Model",
        names(),
        format_func=model_label,
        help=_HELP,
        accept_new_options=typing,
        **kept("model", FIRST_MODEL, _at_hand),
    )
    name = (name or FIRST_MODEL).strip()
    if not (steps := trajectory(name)):
        with st.spinner(f"Fetching {text.plain(name)}", show_time=True):
            card = find(name).card
        st.session_state.setdefault("opened", {})[name] = None

        def require(step: int | None) -> None:
            if step is not None and step != (card and card.step):
                raise InputError(
                    f"This link asks for {name} at step {step}. Only its finished model is shared."
                )

        follow(f"step.{name}", lambda: None, require)
        return name, FactSet(
            model=name, relation=card.relation if card else None, split=card.split if card else None
        )
    step = last = max(steps)
    if len(steps) > 1:
        key, asked = f"step.{name}", name.rpartition("@")[2]
        if st.session_state.get(linked(key)) not in steps:
            st.session_state[key] = int(asked) if asked.isdecimal() and int(asked) in steps else last
        about = "The checkpoints of this model's training, by step."
        step = st.select_slider("Checkpoint", list(steps), help=about, **kept(key, last))
    tested, card = final_facts(name), find(steps[step]).card
    assert tested and card
    relation, split = tested
    if card.split != split:
        st.info(text.plain(f"At step {step:,} it is learning the split {card.split}, not yet {split}."))
    return steps[step], FactSet(model=steps[min(steps)], relation=relation, split=split)


def open_in(page: str, name: str, step: int) -> None:
    """Go to a page with a run's checkpoint, and with its own facts."""
    values = {"model": name, f"step.{name}": step, "facts.True": fact_picker.OWN}
    state.choose(values | {"diagnose.from": "table"} if page == "Diagnose" else values, page)


def forget(name: str) -> None:
    """After a model or a run has been removed. If it is the sidebar's, the first model takes its place."""

    def is_gone(model: object) -> bool:
        return model == name or str(model).startswith(f"{name}/")

    opened = st.session_state.get("opened", {})
    st.session_state["opened"] = {model: None for model in opened if not is_gone(model)}
    values: dict[str, Any] = {
        str(key): [model for model in chosen if not is_gone(model)]
        for key, chosen in st.session_state.items()
        if str(key).startswith("beside.")
    }
    state.choose(values | ({"model": FIRST_MODEL} if is_gone(st.session_state.get("model")) else {}))


def donor(
    scope: Scope, label: str, key: str, help: str, placeholder: str, width: Any = "stretch"
) -> str | None:
    """Another model to take states from; at first none."""
    others = [name for name in names() if name != scope.model]
    picked: str | None = st.selectbox(
        label,
        others,
        None,
        help=help,
        placeholder=placeholder,
        accept_new_options=True,
        width=width,
        **kept(key, None, _at_hand),
    )
    return picked


def beside(scope: Scope) -> list[Scope]:
    """The sidebar's model and those to compare it with, at first its siblings. All get the same facts."""
    own, family = scope.model, scope.model.partition("/")[0]
    selected = own, st.session_state.get("model")
    others = [name for name in names() if name not in selected]
    recipes = {
        one.name: one.card and one.card.recipe for one in catalogue() if one.name.startswith(f"{family}/")
    }
    siblings = [name for name in recipes if name not in selected]
    siblings.sort(key=lambda name: recipes[name] != recipes.get(own))  # first the arms of its own recipe
    if steps := trajectory(own):  # the stages on the way to an arm have not met its facts
        siblings = [name for name in siblings if max(trajectory(name), default=0) == max(steps)]
    # Set at every run: otherwise a second page with this control would show it at its default.
    key = f"beside.{st.session_state.get('model')}"
    st.session_state[key] = st.session_state.get(
        linked(key, lambda own: list(map(_at_hand, own))), siblings[:_MOST_SIBLINGS]
    )
    chosen = st.multiselect(
        "Beside",
        others,
        format_func=model_label,
        help="Other models to compare. They get the same facts and the same interventions.",
        placeholder="Other models",
        accept_new_options=not Workspace.current().read_only,
        select_all=False,
        **kept(key, siblings[:_MOST_SIBLINGS]),
    )
    latest = [_latest(name.strip()) for name in chosen]
    return [_asked_alike(scope, name) for name in dict.fromkeys([own, *latest])]


def _asked_alike(scope: Scope, name: str) -> Scope:
    """A model that met the same people in other words recites its own biographies."""
    if name != scope.model and not scope.facts.file:
        models = find(scope.facts.model, weights=False), find(name, weights=False)
        if all(map(biographies.is_biography_model, models)):
            first, second = (biographies.world(one).people for one in models)
            return scope.but(
                model=name, facts=scope.facts.but(model=name) if first == second else scope.facts
            )
    return scope.but(model=name)


def biography_models(scope: Scope, offered: Sequence[Checkpoint], key: str, most: int) -> list[Checkpoint]:
    """At first those of the selected run, if it has any; else those of the first family, which is shipped."""
    if not offered:
        raise InputError(
            "There is no finished biography model yet. Start the recipe bios-smoke or bios on the Train page."
        )
    by_name = {one.name: one for one in offered}
    families = [name.partition("/")[0] for name in by_name]
    family = own if (own := scope.model.partition("/")[0]) in families else families[0]
    usual = [name for name in by_name if name.startswith(f"{family}/")]
    usual.sort(key=lambda name: (name not in (scope.model, scope.model.removesuffix("-qa")), len(name)))
    key = f"{key}.{scope.model if family == own else ''}"
    st.session_state[key] = [
        name for name in st.session_state.get(linked(key), usual[:most]) if name in by_name
    ]
    chosen = st.multiselect(
        "Models", list(by_name), format_func=model_label, select_all=False, **kept(key, usual[:most])
    )
    return [by_name[name] for name in pickers.require(chosen, "model")]


def is_unchosen(scope: Scope) -> bool:
    """Still the first model on its own facts, so that a page may show a better example."""
    return scope.model == FIRST_MODEL and not scope.facts.file


def probed_model(scope: Scope, readers: Sequence[Checkpoint]) -> Scope:
    """The sidebar's model, or a biography model on its own facts, as in the page's example."""
    scopes = {one.name: biographies.own_scope(one) for one in readers}
    example = is_unchosen(scope)
    scopes = (
        scopes | {scope.model: scope} if example else {scope.model: scope} | scopes | {scope.model: scope}
    )
    read = [pair.reader.name for pair in biographies.pairs() if pair.asked.name == scope.model]
    names = {name: model_label(name) for name in [*read * (not scope.facts.file), *scopes]}
    return scopes[
        pickers.choice("Model", names, f"probes.model.{scope.model}.{pickers.source(scope)}", width=280)
    ]


def _latest(name: str) -> str:
    if "@" not in name and (steps := trajectory(name)):
        return steps[max(steps)]
    if not name:
        raise InputError("A model's name cannot be empty.")
    return name
