"""What a check finds, and the summary of all checks. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from interp.base.errors import listing
from interp.data.scoring import accuracy
from interp.figures.style import percent

LEAST = 10  # items that a check needs in order to say anything
ENOUGH_FACTS = 20
EXAMPLE, NEXT_STEP = "Given ", "Next step: "  # how these two sentences of a summary start
_QUOTED = 160  # characters
_CLOSE = "That is too near the limit"


@dataclass(frozen=True)
class Finding:
    """`found` is None where the check could not be made. `prompt` and `reply` are one real example."""

    found: bool | None
    evidence: str
    prompt: str = ""
    reply: str = ""
    answer: str = ""


def share(hits: Sequence[bool]) -> float:
    return sum(hits) / len(hits) if hits else 0.0


def told(hits: Sequence[bool], what: str) -> str:
    """A count with its share and its interval, as in `18 of 96 questions (19%; 95% CI 12–28%)`."""
    score = accuracy(hits)
    middle, low, high = (percent(score[name]) for name in ("accuracy", "low", "high"))
    return f"{sum(hits):,} of {len(hits):,} {what} ({middle}; 95% CI {low.rstrip('%')}–{high})"


def if_close(hits: Sequence[bool], limit: float) -> str:
    """A sentence to add to the evidence, if a check's limit lies inside the interval."""
    score = accuracy(hits)
    is_close: bool = score["low"] <= limit <= score["high"]
    return f" {_CLOSE} of {percent(limit)} to be sure." * is_close


def first_found(checks: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """`checks` come in their order of priority."""
    return next((row for row in checks if row["found"]), None)


def example(row: Mapping[str, Any]) -> str:
    prompt = " ".join(row["prompt"].split())
    prompt = f"…{prompt[-_QUOTED:].partition(' ')[2]}" if len(prompt) > _QUOTED else prompt
    reply = shorten(row["reply"], _QUOTED, placeholder="…")
    said = f"it says “{reply}”" + "." * (reply[-1] not in ".!?…") if reply else "it says nothing."
    return f"{EXAMPLE}“{prompt}”, {said}" + f" The answer is “{row['answer']}”." * bool(row["answer"])


def all_clear(checks: Sequence[Mapping[str, Any]]) -> str:
    if 2 * sum(row["found"] is None for row in checks) > len(checks):
        return (
            f"Too few checks could be made to name a cause. Each needs about {LEAST} facts, and some a base."
        )
    return " ".join(["No check finds a fault.", *_untested(checks)])


def _untested(checks: Sequence[Mapping[str, Any]]) -> list[str]:
    names = [row["check"] for row in checks if row["found"] is None]
    return [f"These could not be made: {listing(names)}."] if names else []


def summary(checks: Sequence[Mapping[str, Any]]) -> list[str]:
    """What matters most, its evidence with an example, what else was found, and one next step."""
    if not (first := first_found(checks)):
        return []
    others = [row["check"] for row in checks if row["found"] and row is not first]
    is_close = _CLOSE in first["evidence"]
    clear = [row for row in checks if is_close and row["found"] and _CLOSE not in row["evidence"]][:1]
    return [
        first["meaning"]
        .replace("The model ", "The model probably ", is_close)
        .replace("probably is", "is probably"),
        first["evidence"],
        *[example(first)] * bool(first["prompt"]),
        *[f"Also found: {listing(others)}."] * bool(others),
        *(f"Of those, {row['check']} is clear. {row['meaning']}" for row in clear),
        *[
            f"Another cause may matter more, since not every check ran. {one}"
            for one in _untested(checks[: list(checks).index(first)])
        ],
        f"{NEXT_STEP}{first['cure'][0].lower()}{first['cure'][1:]}",
    ]


def conclusion(evidence: Sequence[Mapping[str, Any]]) -> str:
    """What the edits of the causal evidence show."""
    if not evidence:
        return "Too few facts are recited and yet missed in a question for a patch to show anything."
    if working := list(dict.fromkeys(row["intervention"] for row in evidence if row["brings_back"])):
        return f"The missed facts are stored: they come back with {listing(working)}."
    return "No edit brings the missed facts back, so nothing shows that they are stored on their subject."
