"""The form that starts a run."""

import json
import shutil
from typing import Any

import streamlit as st

from app.compute.views import Scope
from app.text import quantities
from app.ui import fragments, pickers, state, text
from app.workflows import saved
from interp.base import hardware
from interp.base.errors import InputError, size
from interp.base.workspace import Workspace
from training.recipes.common import Study
from training.recipes.parsing import BUILT_IN, AnyRecipe, built_in_recipes, parse_recipe, scales
from training.runs.folder import Run
from training.runs.placement import Placement
from training.workers import control
from training.workers.estimate import Plan, plan

_WORLD_FIELDS = {"world.targets": ("Target facts", 10), "world.people": ("People", 100)}  # label and step
_EXECUTORS = {"local": "This machine", "slurm": "Slurm"}


def clone(run: Run) -> None:
    """Put a run's recipe and placement into the form."""
    st.session_state.setdefault("train.copies", {})[name := f"Copy of {run.id}"] = run.recipe.to_toml()
    st.session_state["train.placement"] = run.placement
    _choose(name)


def _choose(name: str) -> None:
    st.session_state["train.edition"] = st.session_state.get("train.edition", 0) + 1  # resets the fields
    state.choose({"train.recipe": name})


def show(scope: Scope) -> None:
    st.subheader("New run", anchor=False)
    files = {
        name: BUILT_IN / f"{name}.toml"
        for name in sorted(built_in_recipes(), key=lambda name: name != "smoke")
    } | saved.recipe_files()
    copies: dict[str, str] = st.session_state.get("train.copies", {})
    name = pickers.choice(
        "Recipe", {name: name for name in (*files, *copies)}, "train.recipe", width="stretch"
    )
    toml = copies.get(name) or files[name].read_text(encoding="utf-8-sig", errors="replace")
    offered = {scale: scale for scale in scales(toml)}
    scale = [f"scale={pickers.switch('Scale', offered, 'train.scale')}"] if offered else []
    given = parse_recipe(toml, scale)
    st.caption(text.plain(given.description))
    recipe = parse_recipe(
        toml, scale + _settings(given, f"train.{name}.{scale}.{st.session_state.get('train.edition')}", scope)
    )
    if st.button("Edit the whole recipe", icon=":material/edit_note:", type="tertiary"):
        _editor(toml if recipe == given and not scale else recipe.to_toml())
    placement = _placement()
    with st.spinner("Checking the recipe"):
        needs = _plan(recipe.to_toml())
    st.caption(text.plain(quantities.cost(needs)))
    root = Workspace.current().root
    free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
    if free < needs.disk_bytes:
        st.warning(f"Only {size(free)} are free.")
    look: dict[str, Any] = {"type": "primary", "icon": ":material/play_arrow:", "width": "stretch"}
    if state.pressed("Start", "train.start", (recipe, placement), **look):
        st.session_state["train.run"] = control.start(recipe, placement).id


@st.cache_data(show_spinner=False, max_entries=32, ttl=600)
def _plan(toml: str) -> Plan:
    return plan(parse_recipe(toml))


def _settings(recipe: AnyRecipe, key: str, scope: Scope) -> list[str]:
    """The main fields, as `--set` would take those that the user has changed."""
    if not isinstance(recipe, Study):
        return []
    stages, own = [recipe.stage(name) for chain in recipe.arms.values() for name in chain], recipe.main_fields
    world = {f: (label, own[f], {"step": step}) for f, (label, step) in _WORLD_FIELDS.items() if f in own}
    updates, rates = ({getattr(stage, field) for stage in stages} for field in ("updates", "rate"))
    fields: dict[str, tuple[str, Any, dict[str, Any]]] = {
        "seed": ("Seed", recipe.seed, {}),
        "seeds": ("Seeds", recipe.seeds, {"help": "How many seeds to train, counting up from the first."}),
        "training.updates": (
            "Steps",
            _shared(updates),
            {"help": "Training steps in each stage.", "step": 100},
        ),
        "training.rate": (
            "Learning rate",
            _shared(rates),
            {"help": "The peak learning rate.", "step": 1e-4, "format": "%.2e"},
        ),
        **world,
        "training.rows": (
            "Batch size",
            _shared({stage.rows for stage in stages}),
            {"help": "Rows in each step.", "step": 1},
        ),
    }
    typed = st.text_input(
        "Name", recipe.name, help="The run’s id starts with it.", **state.remembered(f"{key}.name")
    )
    settings = [] if typed == recipe.name else [f"name={json.dumps(typed)}"]
    if "facts.file" in own:
        if not (files := saved.fact_files()):
            raise InputError("This recipe teaches your own facts. Add a file of them on the Data page first.")
        names = sorted(files, key=lambda name: str(files[name]) != scope.facts.file)  # the sidebar's first
        chosen = pickers.choice("Facts", {n: n for n in names}, f"{key}.facts.{names[0]}", width="stretch")
        settings.append(f"facts.file={json.dumps(str(files[chosen]))}")
    if "model.base" in own:
        about = "A name from the list of models, a folder or a Hugging Face name."
        base = st.text_input("Base model", own["model.base"], help=about, **state.remembered(f"{key}.base"))
        settings += [f"model.base={json.dumps(base)}"] * (base != own["model.base"])
    with st.container(horizontal=True, gap="xsmall"):
        for field, (label, value, more) in fields.items():
            now = st.number_input(
                label,
                value=value,
                placeholder="by stage",
                width=100,
                **more,
                **state.remembered(f"{key}.{field}"),
            )
            if now not in (None, value):
                settings.append(f"{field}={now}")
                if field == "world.targets":  # halved anew
                    settings += [f"world.evaluation={now - now // 2}", f"world.selection={max(now // 2, 1)}"]
    return settings


def _shared(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


@fragments.dialog("Recipe", width="medium", dismissible=False)  # a stray Esc would lose the text
def _editor(toml: str) -> None:
    file = st.file_uploader("Change the text below, or start from your own TOML file")
    typed = st.text_area("TOML", file.getvalue().decode("utf-8-sig", "replace") if file else toml, height=420)
    buttons = pickers.row()
    keep = buttons.button("Save and use", type="primary", help="It is saved with the workspace’s recipes.")
    if buttons.button("Discard"):
        st.rerun()
    if keep:
        _plan((recipe := parse_recipe(typed or "")).to_toml())
        _choose(saved.keep_recipe(typed or "", recipe.name).name)


def _placement() -> Placement:
    if cloned := st.session_state.pop("train.placement", None):
        fields = cloned.model_dump(exclude={"executor", "device"}) if cloned.executor == "slurm" else {}
        st.session_state.update({f"slurm.{name}": value for name, value in fields.items()})
        st.session_state["train.executor"] = cloned.executor
    st.session_state.setdefault("slurm.minutes", 60)
    executor = pickers.switch("Run on", _EXECUTORS, "train.executor")
    if executor == "local":
        devices = {
            one.name: f"{one.name}: {one.label}"
            for one in (hardware.present_so_far() or hardware.Hardware()).devices
        }
        device = (
            pickers.choice("Device", devices, "train.device", width="stretch") if len(devices) > 1 else None
        )
        gpus = sum(name.startswith("cuda") for name in devices)
        kept = state.remembered("train.processes")
        processes = st.number_input("GPUs that train together", 1, gpus, **kept) if gpus > 1 else None
        return Placement.of(device=device, processes=processes)

    def half(name: str) -> dict[str, Any]:
        return {"width": 100, **state.remembered(f"slurm.{name}")}

    together = "On each node. They train one job together, each with that many CPUs and one of the GPUs."
    requeued = "A job that needs longer is queued again."
    with st.container(horizontal=True, gap="xsmall"):
        return Placement.of(
            executor=executor,
            partition=st.text_input("Partition", placeholder="default", **half("partition")) or None,
            account=st.text_input("Account", placeholder="default", **half("account")) or None,
            gpus=st.number_input("GPUs per job", 0, **half("gpus")),
            minutes=st.number_input("Minutes", 1, help=requeued, **half("minutes")),
            threads=st.number_input("CPUs per job", 1, **half("threads")),
            processes=st.number_input("Processes", 1, help=together, **half("processes")),
            nodes=st.number_input("Nodes", 1, **half("nodes")),
            memory_gb=st.number_input(
                "Memory, GB", 1, value=None, placeholder="default", **half("memory_gb")
            ),
        )
