"""A document cut into pieces for the page: each token with its shade, and each fact's tokens together."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

FULL_SHADE = 10.0  # nats


def runs(document: Mapping[str, Any], states: Mapping[str, tuple[str, str]]) -> list[dict[str, Any]]:
    """`states` has the style and the label of each fact to mark. Of facts that overlap, the shorter shows."""
    text, ends, gains = document["text"], document.get("ends", []), document.get("gains", [])
    facts = sorted((one for one in document["facts"] if one[0] in states), key=lambda one: one[2] - one[1])
    cuts = sorted({0, len(text), *ends, *(place for _, *span in facts for place in span)})

    def piece(start: int, end: int) -> tuple[str | None, list[Any]]:
        gain = gains[index] if (index := bisect_left(ends, end)) < len(gains) else None
        shade = round(max(-1.0, min(1.0, (gain or 0) / FULL_SHADE)), 2)
        return next((fact for fact, a, b in facts if a <= start < b), None), [text[start:end], shade, gain]

    found = []
    for fact, own in groupby((piece(*span) for span in pairwise(cuts)), key=lambda one: one[0]):
        state, label = states[fact] if fact is not None else ("", "")
        found.append({"fact": fact, "state": state, "label": label, "pieces": [one for _, one in own]})
    return found


def with_the_rest(
    documents: Sequence[Mapping[str, Any]], facts: Mapping[str, Mapping[Any, Any]]
) -> list[Mapping[str, Any]]:
    """The documents, and then a list of the facts that none of them would show. `facts` are by their id."""
    shown = set()
    for one in documents:
        own = {fact: ("", "") for fact, *_ in one["facts"] if fact in facts}
        shown |= {run["fact"] for run in runs({"text": one["text"], "facts": one["facts"]}, own)}
    text, spans = "", []
    for name, fact in facts.items():
        if name not in shown:
            lead, answer = f"{fact['subject']}: ", str(fact["answer"])
            spans.append([name, start := len(text + lead), start + len(answer)])
            text += f"{lead}{answer}\n"
    rest = {"name": "Other facts of the exam", "question": "", "text": text.rstrip("\n"), "facts": spans}
    return [*documents, rest] if spans else list(documents)
