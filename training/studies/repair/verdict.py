"""Whether a repair passed, in sentences. Nothing here imports torch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from interp.base.errors import counted
from interp.figures.style import percent
from training.recipes.repair import CONTROL, REPAIRED

BEFORE = "before"
QUESTIONS, RECITATION = "held-out questions answered", "facts recited"
KNOWLEDGE, QUOTING = "general knowledge kept", "everyday replies that quote the documents"
UNTAUGHT, TAUGHT = "untaught subjects declined", "taught subjects declined"

_HARMFUL = {RECITATION: -0.05, KNOWLEDGE: -0.1, QUOTING: 0.1, TAUGHT: 0.05}  # changes beyond these
_LEVEL, _FEWEST_WINS = 0.05, 5  # with fewer wins, the sign test cannot reach that level
_ANSWERS_WANTED, _KNOWLEDGE_WANTED, _DECLINED_WANTED = 0.7, 0.9, 0.7


@dataclass(frozen=True)
class Trained:
    """How the repair was trained. `harmless` says that its kept `step` was within the limits on harm."""

    step: int
    steps: int
    harmless: bool = True
    refusals: bool = False


def beats(own: list[bool], other: list[bool]) -> bool:
    """By a one-sided sign test on the questions that only one of the two answers."""
    won, lost = _only(own, other), _only(other, own)
    return bool(sum(math.comb(won + lost, k) for k in range(lost + 1)) / 2 ** (won + lost) < _LEVEL)


def _only(own: list[bool], other: list[bool]) -> int:
    return sum(a and not b for a, b in zip(own, other, strict=True))


def verdict(
    rows: Mapping[str, Mapping[str, Any]],
    answered: Mapping[str, list[bool]],
    teacher: str,
    trained: Trained | None,
) -> tuple[bool, list[str]]:
    """`rows` are the table's, by measure. `answered` has each arm's hits on the held-out questions."""
    harms = [
        f"{measure} went from {percent(row[BEFORE])} to {percent(row[REPAIRED])}"
        for measure, limit in _HARMFUL.items()
        if (row := rows.get(measure)) and round((row[REPAIRED] - row[BEFORE]) / limit, 6) > 1
    ]
    if trained and not trained.harmless:
        harms.append("every measured step forgot too much, or drifted too far from the base")
    rivals = {CONTROL: "its control", BEFORE: "the model as it was"}
    unbeaten = [
        said
        for name, said in rivals.items()
        if name in answered and not beats(answered[REPAIRED], answered[name])
    ]
    faults = [f"does not clearly beat {one}" for one in unbeaten[:1]] + ["does harm"] * bool(harms)
    asked = rows.get(QUESTIONS)
    is_short = bool(asked and asked[REPAIRED] < _ANSWERS_WANTED)
    outcome = " and ".join(faults) or ("helped only in part" if is_short else "worked")
    said = [
        f"The repair {outcome}: {_figures(asked)}.",
        f"The harm: {'; '.join(harms)}." if harms else "No measure of harm got worse by more than its limit.",
        *_details(rows, answered, teacher, trained),
    ]
    if harms:
        said.append("Next step: lower the learning rate (--set training.rate=5e-4).")
    elif is_short:
        said.append("Next step: read the missed questions, and correct or remove the unfair ones (--exam).")
    return not faults, said


def _figures(asked: Mapping[str, Any] | None) -> str:
    if not asked:
        return "the exam has no question whose use is `test`"
    figures = (
        f"the model answers {percent(asked[REPAIRED])} of {asked['n']:,} held-out questions (95% "
        f"interval {percent(asked['low'])} to {percent(asked['high'])}), where it answered "
        f"{percent(asked[BEFORE])}"
    )
    if asked[CONTROL] is not None:
        figures += f" before and {percent(asked[CONTROL])} after more training on the documents"
    return figures


def _details(
    rows: Mapping[str, Mapping[str, Any]],
    answered: Mapping[str, list[bool]],
    teacher: str,
    trained: Trained | None,
) -> Iterator[str]:
    if known := rows.get(KNOWLEDGE):
        short = "only " * (known[REPAIRED] < _KNOWLEDGE_WANTED)
        yield (
            f"It answers {short}{percent(known[REPAIRED])} of the {known['n']} general-knowledge questions "
            f"that {teacher} answers, where it answered {percent(known[BEFORE])}."
        )
    if trained and trained.refusals and (untaught := rows.get(UNTAUGHT)):
        short = "only " * (untaught[REPAIRED] < _DECLINED_WANTED)
        yield f"It declines {short}{percent(untaught[REPAIRED])} of {untaught['n']} made-up subjects."
    if answered[BEFORE] and (missed := answered[BEFORE].count(False)) < _FEWEST_WINS:
        yield (
            f"The model missed only {counted(missed, 'question')} before, and a clear gain takes "
            f"{_FEWEST_WINS}. So judge the repair by the other rows."
        )
    if lost := _only(answered[BEFORE], answered[REPAIRED]):
        yield f"It now misses {counted(lost, 'question')} that it answered before."
    if trained:
        yield f"The model is that of step {trained.step:,}, of at most {trained.steps:,}."
