"""All sites at once: attribution patching, checked by exact patches."""

from streamlit.delta_generator import DeltaGenerator

from app.text import glossary
from app.ui import pickers, text, waiting
from app.ui.screens.circuits import parts
from app.ui.screens.circuits.recalls import Recalls
from interp.figures.style import percent
from interp.specs.parts import spoken

_MODES = {"restore": "Restore", "break": "Break"}


def show(recalls: Recalls, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    with controls:
        mode = pickers.choice("Mode", _MODES, "attribution.mode", glossary.MODE, 110)
        steps = pickers.number("Steps", "attribution.steps", 1, min_value=1, help=glossary.STEPS, width=110)
    frame = waiting.result(view := recalls.view("attribution_patch", mode=mode, steps=steps), "Estimating")
    checked, agreement = parts.strongest(frame.dropna(subset="exact")), frame.attrs["agreement"]
    best, correlation = checked[0], agreement["correlation"]
    truly = max(checked, key=lambda part: part["exact"])
    missed = f" But patched exactly, {spoken(truly['name'])} does more: {percent(truly['exact'])}."
    text.headline(
        top,
        "By the estimate, patching ",
        parts.named(best),
        f" {'restores' if mode == 'restore' else 'takes away'} {percent(best['effect'])} of the gap. ",
        f"The exact patch gives {percent(best['exact'])}.",
        missed * (truly is not best),
        aside=f"Over {recalls.counted(best['n'])}, the top {agreement['n']} parts were patched exactly. "
        f"The estimates are off by {100 * agreement['error']:.1f} points on average, and "
        f"{agreement['same_sign']} have the right sign."
        + ("" if correlation is None else f" The correlation is {correlation:.2f}."),
    )
    parts.explore(recalls, view, frame, "The estimated effect of patching each part", glossary.ATTRIBUTION)
