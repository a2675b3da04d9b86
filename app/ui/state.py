"""A browser tab's state: its controls' values, its address, and what it remembers across a reload.

A control asks for its key here. That puts its value into the address, and gives it the value from a link
that is being opened. So a link can set nothing else, and above all no button. The browser also keeps a
copy of every such value, on whichever page it is, and hands that memory back after a reload.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.export import links
from app.ui import components, runtime, text
from interp.base.errors import InputError
from interp.base.workspace import Workspace

T = TypeVar("T")

_DAMAGED = TypeError, ValueError, KeyError, AttributeError
_REPEAT_SECONDS = 3  # within which a second press, with nothing changed, is taken for impatience


@dataclass
class _Tab:
    session: str = field(default_factory=lambda: uuid4().hex)
    page: str = ""
    wanted_page: str | None = None
    code: str = ""  # the address's `view`
    pushes: bool = False  # whether a new address adds a step to the browser's history
    opening: dict[str, Any] | None = None  # the values of a link, until a run has taken them all
    taken: dict[str, Any] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    earlier: dict[str, Callable[[], Any]] = field(default_factory=dict)  # the dumps of this page's last run
    memory: dict[str, Any] = field(default_factory=dict)
    restored: dict[str, Any] | None = None  # the memory from before a reload, until controls have taken it
    chosen: dict[str, Any] = field(default_factory=dict)
    presses: set[str] = field(default_factory=set)
    acted: dict[str, tuple[object, float]] = field(default_factory=dict)
    records: dict[type, Any] = field(default_factory=dict)


@dataclass
class _Run:
    place: DeltaGenerator
    dumps: dict[str, Callable[[], Any]] = field(default_factory=dict)
    private: set[str] = field(default_factory=set)
    firsts: dict[str, Any] = field(default_factory=dict)  # the defaults of the controls that are `kept`
    written: list[dict[str, str]] = field(default_factory=list)
    records: dict[type, Any] = field(default_factory=dict)


def _tab() -> _Tab:
    if "tab" not in st.session_state:
        st.session_state["tab"] = _Tab()
    tab: _Tab = st.session_state["tab"]
    return tab


def _run() -> _Run:
    run: _Run = st.session_state["run"]
    return run


def of_tab(kind: type[T]) -> T:
    """The tab's one record of this kind, for a module's own use. It lasts until a reload."""
    found: T = _tab().records.setdefault(kind, kind())
    return found


def of_run(kind: type[T]) -> T:
    """Like `of_tab`, but new whenever the whole page is drawn."""
    found: T = _run().records.setdefault(kind, kind())
    return found


def begin(page: str) -> None:
    """Before any control is drawn."""
    tab, given = _tab(), st.query_params.get(links.PARAMETER)
    st.session_state["run"] = _Run(st.container(key="tab").empty())
    if tab.page != page:
        tab.page, tab.opening, tab.missing, tab.earlier, tab.pushes = page, None, [], {}, False
    # At any other time the browser only repeats an address of ours, and perhaps not the latest.
    if given and given != tab.code and (not tab.code or runtime.is_history_navigation()):
        tab.code, tab.opening, tab.taken, tab.missing, tab.pushes = given, None, {}, [], False
        try:
            tab.opening = links.decode(given)
        except InputError as error:
            tab.missing.append(str(error))
    st.session_state.update(tab.chosen)
    tab.chosen = {}


def choose(values: Mapping[str, Any], page: str | None = None) -> None:
    """Set controls by their keys, also those that are drawn already, and draw this page or another."""
    tab = _tab()
    tab.chosen |= values
    tab.wanted_page = page
    for key in values:
        (tab.restored or {}).pop(key, None)
    st.rerun(scope="app")


def go_to(page: str, values: Mapping[str, Any]) -> None:
    """As a link would: every other control is reset. For a button's callback."""
    tab = _tab()
    if page != tab.page:
        tab.wanted_page, tab.earlier, tab.pushes = page, {}, False
    tab.page, tab.opening, tab.taken, tab.missing = page, dict(values), {}, []


def wanted_page(shown: str) -> str | None:
    """Where a button has sent the user, until they are there."""
    if (tab := _tab()).wanted_page == shown:
        tab.wanted_page = None
    return tab.wanted_page


def follow(key: str, dump: Callable[[], Any], load: Callable[[Any], None], *, private: bool = False) -> None:
    """For what is not a plain value. `load` gets None if a link has nothing under `key`.

    What is `private` outlives a reload, but is in no link.
    """
    tab, run = _tab(), _run()
    run.dumps[key] = dump
    before = (tab.restored or {}).pop(key, None)
    if private:
        run.private.add(key)
    if not private and tab.opening is not None:
        _take(tab, key, load)
    elif before is not None and (private or key not in tab.memory):
        with suppress(InputError, *_DAMAGED):  # what it names may be gone
            load(before)


def _take(tab: _Tab, key: str, load: Callable[[Any], None]) -> None:
    if key in tab.taken:
        return
    tab.taken[key] = None
    try:
        load((tab.opening or {}).get(key))
    except InputError as error:
        tab.missing.append(str(error))
    except _DAMAGED:
        tab.missing.append("A part of this link is damaged.")


def linked(key: str, read: Callable[[Any], Any] = lambda value: value) -> str:
    """`read` makes the control's value from the JSON, or raises an InputError that says what is missing."""

    def load(value: Any) -> None:
        st.session_state.pop(key, None)
        if value is not None:
            _put(key, read(value))

    follow(key, lambda: st.session_state.get(key), load)
    return key


def kept(key: str, first: Any, read: Callable[[Any], Any] = lambda value: value) -> dict[str, Any]:
    """The arguments of a control that is in the link, and keeps its value while another page is open.

    `first` is its default. A link without a value sets it, since a browser goes on showing a dropped value.
    """

    def load(value: Any) -> None:
        if value is not None or key in (_tab().opening or ()):
            _put(key, None if value is None else read(value))
        elif key in st.session_state:
            st.session_state[key] = first

    follow(key, lambda: st.session_state.get(key), load)
    _run().firsts[key] = first
    return {"key": key, "persist_state": "session"}


def remembered(key: str) -> dict[str, Any]:
    """The arguments of a field whose text outlives a change of page and a reload, but is in no link."""
    follow(key, lambda: st.session_state.get(key), lambda value: _put(key, value), private=True)
    return {"key": key, "persist_state": "session"}


def renamed(old: str, new: str) -> None:
    """Before a control is drawn whose key was `old` in earlier links."""
    if (opening := _tab().opening) and old in opening:
        opening.setdefault(new, opening[old])


def _put(key: str, value: Any) -> None:
    st.session_state[key] = value
    if key in (taken := _tab().taken):
        taken[key] = value


def as_spot(value: Any) -> Any:
    """JSON has no tuples."""
    return tuple(value) if isinstance(value, list) else value


def pressed(label: str, key: str, what: object = None, *, place: Any = st, **options: Any) -> bool:
    """A button that acts once. Draw it after its fields, which then hold what was on the screen.

    `what` is what it acts on. A quick second press counts only if that has changed in between.
    """
    tab = _tab()
    place.button(label, f"once.{key}", on_click=tab.presses.add, args=[key], **options)
    if key in tab.acted and tab.acted[key][0] != what:
        del tab.acted[key]
    if key not in tab.presses:  # where a press waits, if a rerun cuts short the run that it started
        return False
    tab.presses.discard(key)
    last, now = tab.acted.get(key), time.monotonic()
    tab.acted[key] = what, now
    return last is None or now - last[1] > _REPEAT_SECONDS


def write_address() -> None:
    """Before anything is computed, so that a reload meanwhile shows the same view.

    Controls that this run has not reached keep the values of the link, or of the last run.
    """
    tab, run = _tab(), _run()
    later = {key: dump() for key, dump in tab.earlier.items()} if tab.opening is None else tab.opening
    _write({key: value for key, value in later.items() if value is not None and key not in run.dumps})


def finish(place: Any) -> None:
    """After every control. `place` is for what the link asked for in vain."""
    tab, run = _tab(), _run()
    if missing := _missing():
        place.warning(
            text.plain(" ".join([*missing, "The page shows its usual choice."])), icon=":material/link_off:"
        )
    _write({})
    tab.opening, tab.taken, tab.pushes = None, {}, True
    tab.earlier = {key: dump for key, dump in run.dumps.items() if key not in run.private}
    if not runtime.is_fragment_run():
        tab.presses.clear()


def _write(later: dict[str, Any]) -> None:
    """One action of the user adds one step to the history. Later addresses take that step's place."""
    tab, run = _tab(), _run()
    values = {key: dump() for key, dump in run.dumps.items()}
    tab.memory |= values
    shown = {k: v for k, v in values.items() if k not in run.private and (v is not None or k in run.firsts)}
    last, tab.code = tab.code, links.encode(later | shown)
    if pushed := tab.pushes and (tab.code != last or tab.code != st.query_params.get(links.PARAMETER)):
        st.query_params[links.PARAMETER], tab.pushes = tab.code, tab.code == last
    memory = {key: value for key, value in ((tab.restored or {}) | tab.memory).items() if value is not None}
    data = {"address": f"?{links.PARAMETER}={tab.code}", "memory": links.encode(memory)}
    data |= {"session": tab.session, "restored": "yes" * (tab.restored is not None)}
    if run.written[-1:] == [data]:
        return
    run.written.append(data)
    key, data = f"tab.{len(run.written)}", data | {"address": "" if pushed else data["address"]}
    with runtime.outside_fragment(), run.place:
        components.mount("tab", key, data, on_memory_change=lambda: _restore(key))


def _restore(key: str) -> None:
    code = st.session_state.get(key, {}).get("memory")
    if code and (tab := _tab()).restored is None:
        tab.restored = {}
        with suppress(InputError):
            tab.restored = links.decode(code)


def stops() -> bool:
    """After the sidebar: if the link's model or facts are gone, no figure of others stands in unasked."""
    if not (missing := _missing()):
        return False
    st.error(text.plain(" ".join(missing)), icon=":material/link_off:")
    st.button("Go on without it")
    return True


def _missing() -> list[str]:
    """Each is told once. A control drops a value that is not among its options."""
    tab = _tab()
    for key, wanted in tab.taken.items():
        if wanted is not None and (now := st.session_state.get(key)) != wanted:
            gone = [one for one in wanted if one not in (now or ())] if isinstance(wanted, list) else [wanted]
            tab.missing += dict.fromkeys(_not_here(key, one) for one in gone)
    tab.taken = dict.fromkeys(tab.taken)
    missing, tab.missing = tab.missing, []
    return missing


def _not_here(key: str, value: object) -> str:
    facts = key.startswith("facts.")
    if Workspace.current().read_only:  # the name is the owner's
        return f"This link needs {'facts' if facts else 'something'} that the owner has not shared."
    what = "the checkpoint at step " * key.startswith("step.") + "the facts " * facts
    return f"This link asks for {what}“{value}”, which this workspace does not have."


def current() -> tuple[str, str]:
    """The page and its `view` parameter."""
    return _tab().page, _tab().code
