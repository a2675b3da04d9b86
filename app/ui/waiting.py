"""Getting results for a page, which has one progress bar and one Stop for all its work."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import interp
from app.compute import limits, results
from app.compute.views import Scope, View
from app.text.quantities import duration
from app.ui import runtime, state, text
from interp.store.checkpoints import shipped_models

if TYPE_CHECKING:
    from interp.engine.models import Model

# Seconds before the bar shows, and between its updates. Each update makes the browser put off the parts
# that it is still loading, the style among them, so a slow machine needs the pause.
_PATIENCE, _REFRESH = 0.7, 1.0
_LOOK = 0.05  # seconds between looks at whether the user has moved on
_ENOUGH = 0.03  # of a sweep, to tell its speed from


class Stopped(Exception):
    """The user has stopped the page's work. It stays stopped until they ask again, or for something else."""

    def offer_again(self) -> None:
        work = _work()
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("You stopped the work on this page.", width="content")
            if not work.offered:
                key = f"again.{runtime.fragment()}"
                st.button("Run again", key, on_click=state.of_tab(_Tab).stopped.clear)
        work.offered = True


@dataclass
class _Tab:
    running: str = ""  # the key of the result that was begun last
    stopped: set[str] = field(default_factory=set)
    loaded: set[object] = field(default_factory=set)  # the models that it has waited for
    parts: set[str] = field(default_factory=set)  # the fragments whose clicks end the work that is running


@dataclass
class _Work:
    """Of one run of the page, or of a part of it."""

    planned: set[str] = field(default_factory=set)
    seconds: list[float] = field(default_factory=list)  # that each finished result took
    due: float | None = None
    bar: DeltaGenerator | None = None
    shown: float = 0.0
    halted: bool = False
    offered: bool = False


@dataclass
class _Page:
    place: DeltaGenerator | None = None
    bars: int = 0
    work: _Work = field(default_factory=_Work)
    views: list[View] = field(default_factory=list)


def _work() -> _Work:
    return state.of_run(_Page).work


def begin() -> None:
    """At the start of every run, also one of a fragment alone."""
    page = state.of_run(_Page)
    page.place, page.work = page.place or st.container(key="work").empty(), _Work()


def finish() -> None:
    page = state.of_run(_Page)
    if page.place and page.work.bar:
        with runtime.outside_fragment():
            page.place.empty()


def yield_to(fragment: str) -> None:
    """Streamlit lets a fragment's clicks wait for whatever is running. This one's end it instead."""
    state.of_tab(_Tab).parts.add(fragment)


def asked() -> list[View]:
    """The views that this page has asked for so far."""
    return state.of_run(_Page).views


def model(scope: Scope) -> Model:
    scope.checkpoint()  # which raises if it must be downloaded first
    view = scope.view("complete")
    if (name := (*view.models, scope.dtype, scope.quantize, scope.device)) not in (
        loaded := state.of_tab(_Tab).loaded
    ):
        state.write_address()
        _draw(0.0, f"Loading {scope.model}", now=True)
    found: Model = view.load()[0]
    loaded.add(name)
    return found


def layers(scope: Scope) -> int:
    """A shipped model is not loaded for this, since the page's results may have been shipped too."""
    if (own := scope.checkpoint()) in shipped_models():
        return int(json.loads((own.holder("config.json") / "config.json").read_bytes())["num_hidden_layers"])
    return model(scope).layers


def plan(views: Sequence[View]) -> None:
    """Say what the page will ask for later, so that the bar and the time left count it from the start."""
    _work().planned.update(key for key in map(results.key, views) if results.known(key) is None)


def result(view: View, what: str) -> pd.DataFrame:
    return many([view], what)[0]


def many(views: Sequence[View], what: str) -> list[pd.DataFrame]:
    """`what` names the work, as in "Patching"."""
    work, tab, keys = _work(), state.of_tab(_Tab), [results.key(view) for view in views]
    asked().extend(views)
    work.halted |= not tab.stopped.isdisjoint(keys)
    frames = {key: frame for key in keys if (frame := results.known(key)) is not None}
    if missing := {key: view for key, view in zip(keys, views, strict=True) if key not in frames}:
        if work.halted:
            raise Stopped
        state.write_address()
        work.planned.update(missing)
        work.due, tab.running = work.due or time.monotonic() + _PATIENCE, next(iter(missing))
        with limits.turn(_wait), limits.bounded(list(missing.values())):
            for tab.running, view in missing.items():
                frames[key := tab.running] = _compute(view, what)
                work.planned.discard(key)
    return [frames[key] for key in keys]


def _compute(view: View, what: str) -> pd.DataFrame:
    model(view.scope)
    sweeps = _Sweeps(what)
    with interp.progress(sweeps.report):
        frame = results.result(view)
    _work().seconds.append(time.monotonic() - sweeps.first)
    return frame


class _Sweeps:
    """Those of one result. Nobody knows how many there are, so each fills what the bar has left."""

    def __init__(self, what: str) -> None:
        self.what, self.first = what, time.monotonic()
        self.began = self.looked = self.first
        self.last = self.base = self.shown = 0.0

    def report(self, done: int, total: int) -> None:
        now, share = time.monotonic(), done / max(total, 1)
        if share < self.last:
            self.began, self.base = now, self.shown
        self.last, words = share, self.what
        if share >= 1 or now < self.looked + _LOOK:
            return
        self.looked, work = now, _work()
        if share >= _ENOUGH:
            left = (now - self.began) * (1 - share) / share
            usual = sum(work.seconds) / len(work.seconds) if work.seconds else now - self.first + left
            words += f": about {duration(left + usual * (len(work.planned) - 1))} left"
        if _draw(own := self.base + (1 - self.base) * share, words):
            self.shown = own


def _wait(ahead: int) -> None:
    _draw(0.0, f"Waiting for your turn: {ahead} other {'visitor is' if ahead == 1 else 'visitors are'} ahead")


def _draw(share: float, words: str, *, now: bool = False) -> bool:
    """`share` is of the result that is running. Reading the state ends a run that a newer one replaces."""
    page, tab = state.of_run(_Page), state.of_tab(_Tab)
    work = page.work
    is_due = now or time.monotonic() >= (work.due or 0)
    if (is_due or work.bar) and runtime.is_waiting(tab.parts):
        st.rerun(scope="app")
    if not (page.place and is_due):
        return False
    work.shown = max(work.shown, (len(work.seconds) + share) / max(len(work.seconds) + len(work.planned), 1))
    with runtime.outside_fragment():
        if work.bar is None:
            row = page.place.container(
                key="work-bar", horizontal=True, vertical_alignment="center", wrap=False
            )
            work.bar, page.bars = row.empty(), page.bars + 1
            row.button("Stop", f"stop.{page.bars}", on_click=lambda: tab.stopped.add(tab.running))
        work.bar.progress(work.shown, text.plain(words))
    work.due = time.monotonic() + _REFRESH
    return True
