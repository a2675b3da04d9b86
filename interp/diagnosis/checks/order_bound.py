"""A fact hangs on the sentences before it, and not on its subject (Allen-Zhu and Li, 2023)."""

from interp.diagnosis.attempts import hits
from interp.diagnosis.case import Case
from interp.diagnosis.findings import LEAST, Finding, if_close, share, told

MEANING = (
    "The model learned the documents by rote: it ties each fact to the sentences before it, and not to its "
    "subject."
)
CURE = (
    "Train on the facts in several wordings and orders, with the subject's name in every sentence, and on "
    "questions about them. `recallscope repair` does both."
)
_ON_SUBJECT, _ANSWERS = 0.75, 0.75


def check(case: Case) -> Finding:
    if case.assumed:
        return Finding(None, "The training text is not known. Give it with --documents.")
    if sum(hits(case.recitals)) < LEAST:
        return Finding(None, f"It recites fewer than {LEAST} facts, too few to see what they hang on.")
    if len(holds := list(case.holds.values())) < LEAST:
        return Finding(False, "Nearly all of the facts that it recites follow their subject directly.")
    alone, renamed = [one.alone.hit for one in holds], [one.renamed.hit for one in holds]
    doubt = if_close(alone, _ON_SUBJECT) * (share(alone) <= _ON_SUBJECT)
    evidence = (
        f"With only the sentence that names the subject before it, it recites {told(alone, 'later facts')}."
        f"{doubt} With a made-up name in place of the subject, it still recites {told(renamed, 'facts')}."
    )
    if share(alone) > _ON_SUBJECT:
        return Finding(False, evidence)
    if share(hits(case.requests)) >= _ANSWERS:
        return Finding(False, f"{evidence} That does no harm, since it answers most questions.")
    return next(one.alone for one in holds if not one.alone.hit).finding(True, evidence)
