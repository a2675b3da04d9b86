"""Computing a view for a command, and printing it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from app.cli.output import say, show, watched
from interp.base.errors import InputError
from interp.base.footprint import precision

if TYPE_CHECKING:
    import pandas as pd

    from app.compute.views import View

FORM = "A form's name, or a template with {subject}."


def result(view: View) -> pd.DataFrame:
    from app.compute import results
    from interp.data.forms import slot_warnings

    given = [view.arguments.get(name) for name in view.spec.forms]
    given += [form for name in view.spec.form_lists for form in view.arguments.get(name, ())]
    note(
        text
        for form in dict.fromkeys(one for one in given if isinstance(one, str))
        for text in slot_warnings(form)
    )
    with watched(view.scope.model):
        return results.result(view)


def note(notes: Iterable[str]) -> None:
    for text in notes:
        say(f"Note: {text}")


def print_rows(frame: pd.DataFrame, as_json: bool, hidden: Sequence[str] = ()) -> None:
    """A form is shown with its wording: in a last column, or else on standard error."""
    from app.text import provenance

    note(frame.attrs["notes"])
    wordings, hidden = frame.attrs.get("wordings", {}), list(hidden)
    if wordings and "form" in frame and "form" not in hidden and "prompt" not in frame:
        frame = frame.assign(wording=[wordings.get(name, "") for name in frame["form"]])
        hidden += ["wording"] * bool((frame["wording"] == frame["form"]).all())
    if not as_json and (frame.attrs.get("form_roles") or "form" not in frame) and wordings:
        say(f"Forms: {'; '.join(provenance.forms(frame.attrs))}.")
    made = {name: frame.attrs[name] for name in ("dtype", "quantize", "backend") if name in frame.attrs}
    if not as_json and (held := precision(made.get("dtype", "float32"), made.get("quantize"))) != "float32":
        say(f"Precision: {held}.")
    show(frame.assign(**made).to_dict("records"), as_json, [*made, *hidden])


def refuse(reason: str, **given: Any) -> None:
    """An option that would be ignored is a mistake."""
    if used := [name for name, value in given.items() if value is not None and value is not False]:
        raise InputError(f"--{used[0].replace('_', '-').rstrip('-')} {reason}.")
