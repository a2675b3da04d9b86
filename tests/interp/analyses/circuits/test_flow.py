"""Attention knockout and the answer's rank, against plain hooks."""

import statistics

import interp
from tests.interp.analyses.circuits.by_hand import PAIRS, mean
from tests.interp.reference import Change, assert_close, statement, without_keys


def subject(plain, fact):
    return range(len(plain.ids("The capital of")), plain.index(statement(fact), "subject", fact.subject) + 1)


def probability(plain, fact, keys=(), layers=()):
    changes = [Change(layer, -1, without_keys(*keys), "pattern") for layer in layers]
    token = plain.answer_ids(statement(fact), fact.answer)[0]
    return plain.logits(statement(fact), changes).softmax(0)[token].item()


def test_knockout_hides_the_subject_the_relation_or_the_last_token_in_a_window(routed):
    model, plain, facts = routed
    facts = [fact for fact in facts if fact.subject in ("France", "Japan")]  # no space is a token before them
    found = interp.knockout(model, facts, window=3).set_index(["name", "layer"])
    start = len(plain.ids("The")) - 1  # after any start token
    keys = {
        "subject": lambda fact: subject(plain, fact),
        "relation": lambda _: range(start, start + 3),
        "last token": lambda _: [-1],
    }
    before = mean(probability(plain, fact) for fact in facts)
    for name, layer, window in (
        ("subject", 1, [1, 2]),
        ("relation", 2, [1, 2, 3]),
        ("last token", 3, [2, 3]),
    ):
        after = mean(probability(plain, fact, keys[name](fact), window) for fact in facts)
        assert_close(found.loc[(name, layer), ["probability", "effect"]], [after, after / before - 1])


def test_one_fact_is_enough_and_a_pairs_subject_is_where_its_prompts_differ(gpt2):
    fact = interp.Fact("France", "capital", PAIRS[1].answer)
    alone, paired = interp.knockout(gpt2.model, [fact]), interp.knockout(gpt2.model, pairs=PAIRS[1])
    assert alone["effect"].abs().max() > 0.01
    assert_close(alone["effect"], paired["effect"])


def test_knockout_warns_when_it_hides_the_first_token_and_its_advice_ends_that(gpt2, llama):
    (note,) = interp.knockout(gpt2.model, gpt2.facts[:5]).attrs["notes"]
    form = f"{note.rpartition(' ')[2].removesuffix('.')}The capital of {{subject}} is"
    assert "first token" in note and not interp.knockout(gpt2.model, gpt2.facts[:5], form).attrs["notes"]
    assert not interp.knockout(llama.model, llama.facts[:5]).attrs["notes"]


def test_the_rank_is_the_median_under_the_logit_lens(llama):
    model, plain, facts = llama
    found = interp.answer_rank(model, facts).set_index(["role", "layer"])
    foils = interp.fact_pairs(model, facts)["foil"]

    def rank(fact, word, layer, position):
        logits = plain.unembed(plain.states(statement(fact), layer)[position])
        return (logits > logits[plain.answer_ids(statement(fact), word)[0]]).sum().item() + 1

    at_subject = [rank(fact, fact.answer, 2, subject(plain, fact)[-1]) for fact in facts]
    assert found.loc[("last of subject", 2), "rank"] == statistics.median(at_subject)
    of_foils = [rank(fact, foil, 3, -1) for fact, foil in zip(facts, foils, strict=True)]
    assert found.loc[("last token", 3), "foil_rank"] == statistics.median(of_foils)
    assert found.loc[("first of subject", 0), "n"] == sum(len(subject(plain, fact)) > 1 for fact in facts)
