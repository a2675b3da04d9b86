"""The fact is stored on its subject, but some wordings do not get it out (Jang, Kim and Lee, 2026)."""

from interp.diagnosis.attempts import attempt
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, if_close, share, told

MEANING = "The model gives facts that it has stored only in some wordings."
CURE = "Train on questions about the facts in several wordings, as `recallscope repair` does."
_BOUND, _SHOWN_TOKENS = 0.35, 12


def check(case: Case) -> Finding:
    stored = {one.fact for one in case.requests if one.hit} | {
        one.fact
        for one in case.recitals
        if one.hit and (one.fact not in case.holds or case.holds[one.fact].alone.hit)
    }
    stored &= {one.fact for one in case.requests}
    if len(stored) < LEAST:
        return Finding(
            None,
            f"Fewer than {LEAST} facts are stored on their subject and have a wording that was not taught. "
            "With --documents, such wordings are written.",
        )
    missed = [one for one in case.requests if one.fact in stored and not one.hit]
    bound = {one.fact for one in missed}
    some = [fact in bound for fact in stored]
    evidence = f"At least one wording misses {told(some, 'facts that the subject alone can bring out')}."
    if share(some) < _BOUND:
        return Finding(False, evidence)
    evidence += if_close(some, _BOUND)
    wordings = [one.wording for one in missed]
    shown = missed[wordings.index(max(dict.fromkeys(wordings), key=wordings.count))]
    return (shown if shown.free else attempt(case.model, [shown], _SHOWN_TOKENS)[0]).finding(True, evidence)
