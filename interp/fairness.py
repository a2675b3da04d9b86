"""Which forms ask something fair of a model? One that fails on what it is known to hold shows nothing."""

from collections.abc import Sequence
from dataclasses import replace

from interp.fact_set import FactSet
from interp.facts import Facts
from interp.forms import FORMS, Form
from interp.models import Model
from interp.questions import answered, fill
from interp.scoring import is_hit
from interp.workspace import shipped

_ASKED, _LEAST_KNOWN, _MOST_KNOWN = 60, 10, 24
_LEAST_SHARE = 0.5


def common_knowledge(model: Model) -> Facts:
    """Real capitals that the model completes as statements; none if it has too few to judge by."""
    capitals = FactSet(file=str(shipped("assets") / "capitals.csv"), most=_ASKED).read()
    if _lacks_words(model, capitals, FORMS["statement"]):
        return Facts(())
    known = Facts(
        f for f, hit in zip(capitals, answered(model, capitals, FORMS["statement"]), strict=True) if hit
    )
    return known if len(known) >= _LEAST_KNOWN else Facts(())


def unfair(model: Model, facts: Facts, forms: Sequence[Form], judge: Model, known: Facts) -> dict[str, str]:
    """By name, why a form is unfair. `known` are facts that `judge`, the model or its base, holds."""
    reasons, known = {}, known[:_MOST_KNOWN]
    for form in forms:
        testable = known and form.name not in facts[0].prompts and "{relation}" in form.template.lower()
        given = [is_hit(form.fill(replace(f, subject="…"))[0], f.answers, "contains") for f in facts[:200]]
        if _lacks_words(model, facts, form):
            reasons[form.name] = "the model's tokenizer lacks some of its words"
        elif sum(given) > len(given) / 2:
            reasons[form.name] = "its prompts hold the answers"
        elif testable and (right := sum(answered(judge, known, form))) < _LEAST_SHARE * len(known):
            who = "the model" if judge is model else "the base model"
            reasons[form.name] = f"it gets only {right} of {len(known)} real capitals that {who} knows"
    return reasons


def _lacks_words(model: Model, facts: Facts, form: Form) -> bool:
    unknown = model.tokenizer.pretrained.unk_token_id
    return unknown not in model.end_tokens and all(
        unknown in one.tokens for one in fill(model, facts[:20], form)
    )
