"""A diagnosis in a few plain sentences: what is wrong, the evidence, and what to do."""

from collections.abc import Mapping
from typing import Any

from interp.figures.style import percent

_FEW = 0.1  # of the facts
_CURES = {
    "retrieval": "Teach the model the other forms: write a share of the facts in several forms, or add the "
    "direction when you ask. More of the same training is unlikely to help.",
    "storage": "Train on varied data: rewrite each subject's facts in several wordings, in shuffled "
    "order, with the full name in every sentence.",
    "unclear": "Try writing a share of the facts in several forms; if the others gain nothing, rewrite "
    "them all in several wordings.",
}


def summary(counts: Mapping[Any, int], found: Mapping[str, Any]) -> list[str]:
    total, bound, silent = sum(counts.values()), counts.get("form-bound", 0), counts.get("not-elicited", 0)
    scores = {row["form"]: percent(row["accuracy"]) for row in found["forms"] if row["counted"]}
    first = []
    if len(scores) == 1:
        first.append(
            f"The model gets {scores[found['taught']]} of {total:,} facts as taught. No other form was fair "
            "to ask, so nothing shows whether they come out otherwise."
        )
    elif not (bound or silent):
        first.append(f"Nothing is wrong: all {total:,} facts come out in each of {len(scores)} forms.")
    elif bound:
        first.append(
            f"{bound:,} of {total:,} facts come out in some forms only: {found['source']} gets "
            f"{scores[found['source']]}, and {found['failing']} gets {scores[found['failing']]}."
        )
        first += [_evidence(found)] * bool(found["evidence"] or bound > _FEW * total)
    unelicited = _unelicited(silent, total, found.get("base"))
    sentences = unelicited + first if silent > bound else first + unelicited
    if base := found.get("base"):
        kept = (
            f" It still gets {base['capitals_kept']} of {base['capitals']} real capitals that the base knew."
        )
        knew = f"{base['known_before']:,} of the facts, and {base['forgotten']:,} of those are forgotten"
        knew = knew if base["known_before"] else "none of the facts"
        sentences.append(f"The base model knew {knew}.{kept * bool(base['capitals'])}")
    if silent > max(bound, _FEW * total) and found["cause"] != "storage":
        sentences.append(
            "Check that the taught form is worded as in training, chat template included. If it is, train "
            "longer or at a higher rate."
        )
    if bound > _FEW * total:
        sentences.append(_CURES[found["cause"]])
    elif bound:
        sentences.append("So few hardly call for a repair.")
    return sentences


def _evidence(found: Mapping[str, Any]) -> str:
    if not (rows := found["evidence"]):
        return "The cause is unclear: there are too few misses in any one form to test."
    best, probe = max(rows, key=lambda row: (row["brings_back"], row["accuracy"])), found["probe"]
    if found["cause"] == "retrieval":
        return (
            f"This is a retrieval failure: at layer {best['layer']}, {best['intervention']}, which carries "
            "no "
            f"answer, brings back {percent(best['accuracy'])} of {best['n']} held-out misses, and a random "
            f"vector {percent(best['random'])}."
        )
    score = f"{percent(best['accuracy'])} of {best['n']}"
    tried = f"neither another fact's state nor a direction clearly brings them back (at best {score})"
    if "why" in probe:
        return f"The cause is unclear: {tried}, and a Q-probe cannot be fitted, since {probe['why']}."
    read, guessed = percent(probe["accuracy"]), percent(probe["baseline"])
    reads = f"a Q-probe reads {read} off the subject, where guessing gets {guessed}"
    if found["cause"] == "storage":
        return f"This is likely a storage failure: {tried}, and {reads}."
    return f"The cause is unclear: {tried}, yet {reads}."


def _unelicited(silent: int, total: int, base: Mapping[str, Any] | None) -> list[str]:
    if not silent:
        return []
    lead = f"{silent:,} of {total:,} facts come out in no form."
    if not base:
        return [f"{lead} That need not mean that nothing was learned; with the base model, the change shows."]
    wrong = f", and by {base['wrong_gain']:+.1f} for wrong answers" if "wrong_gain" in base else ""
    return [f"{lead} Training changed their log-probability by {base['gain']:+.1f} nats{wrong}."]
