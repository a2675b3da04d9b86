"""What the analyses of circuits share: pairs made from facts, and their messages."""

from dataclasses import replace

import pandas as pd
import pytest

import interp
from interp import Fact, InputError
from interp.analyses.circuits import recalls
from tests.interp.analyses.circuits.by_hand import PAIRS
from tests.interp.tiny import WORDS


def test_a_partner_has_another_answer_and_if_it_can_the_same_relation_and_length(gpt2):
    facts = [
        Fact("France", "capital", "Bal"),
        Fact("Peru", "capital", "Don", aliases=("Kal",)),
        Fact("Japan", "capital", "Kal", aliases=("Bal",)),
        Fact("Upper Quixland", "capital", "Men"),
        Fact("Peru", "currency", "Ral"),
    ]
    for seed in range(4):
        found = interp.fact_pairs(gpt2.model, facts, seed=seed)
        assert found["foil"].tolist()[:3] == ["Don", "Bal", "Men"]
        assert found["corrupt"][0] == "The capital of Peru is"
        assert found["foil"][3] != "Ral" != found["foil"][4]


def test_only_known_facts_are_kept_and_then_sampled(gpt2):
    model, _, facts = gpt2
    known = interp.evaluate(model, facts, ["statement"], each=True).query("hit")["prompt"]
    found = interp.fact_pairs(model, facts, only_known=True, most=3)
    assert len(found) == 3 < len(known) < len(facts)
    assert {*found["clean"], *found["corrupt"]} <= set(known)


def test_no_prompt_that_a_circuit_is_scored_on_helps_to_choose_it(gpt2):
    request = recalls.Request(gpt2.model, gpt2.facts, None, None, False, None, (), "auto", 0)
    first, second = ({p.text for case in half for p in case.prompts.values()} for half in request.halves())
    assert first and second and not first & second


@pytest.mark.parametrize("name", ["direct_attribution", "attribution_patch", "path_patch", "answer_rank"])
def test_a_result_does_not_depend_on_how_many_facts_are_held_at_once(gpt2, monkeypatch, name):
    facts = [
        Fact(fact.subject, "capital", word) for fact, word in zip(gpt2.facts, WORDS[::9][:3], strict=False)
    ]
    together = getattr(interp, name)(gpt2.model, facts)
    monkeypatch.setattr(recalls, "_AT_ONCE", 2)
    pd.testing.assert_frame_equal(getattr(interp, name)(gpt2.model, facts), together, atol=1e-3)


@pytest.mark.parametrize(
    ("advice", "call"),
    [
        ("either facts or pairs", lambda m, f: interp.knockout(m)),
        ("either facts or pairs", lambda m, f: interp.knockout(m, f, pairs=PAIRS)),
        ("go with facts", lambda m, f: interp.knockout(m, form="list", pairs=PAIRS)),
        ("go with facts", lambda m, f: interp.circuit(m, known_in="list", pairs=PAIRS)),
        ("Ask for 1 or more", lambda m, f: interp.knockout(m, f, window=0)),
        ("Ask for 1 or more", lambda m, f: interp.answer_rank(m, f, most=0)),
        ("Ask for 1 or more", lambda m, f: interp.circuit(m, f, size=0)),
        ("Ask for 0 or more", lambda m, f: interp.direct_attribution(m, f, neurons=-1)),
        ("1 step or more", lambda m, f: interp.attribution_patch(m, f, steps=0)),
        ("another answer", lambda m, f: interp.path_patch(m, f[:1])),
        ("Change the foil.$", lambda m, f: interp.path_patch(m, pairs=replace(PAIRS[0], foil="Bal"))),
        ("Name a head", lambda m, f: interp.path_patch(m, f, into="key")),
        ("in a later one", lambda m, f: interp.path_patch(m, f, receivers=["0.1"])),
        ("no head 9", lambda m, f: interp.path_patch(m, f, receivers=["1.9"])),
        ("Unknown input", lambda m, f: interp.path_patch(m, f, receivers=["1.1"], into="gate")),
        ("not the name of a part", lambda m, f: interp.inspect_part(m, f, part="the MLP")),
        ("out of range", lambda m, f: interp.inspect_part(m, f, part="MLP 0")),
        ("Give two or more", lambda m, f: interp.circuit(m, pairs=PAIRS[0])),
        ("Give more facts", lambda m, f: interp.circuit(m, f[:3])),
        ("none of these facts", lambda m, f: interp.knockout(m, f[4:], only_known=True)),
        (
            "no gap",
            lambda m, f: interp.attribution_patch(m, f, interventions=[interp.ablate("zero", layer=3)]),
        ),
    ],
)
def test_a_mistake_gets_advice(gpt2, advice, call):
    with pytest.raises(InputError, match=advice):
        call(gpt2.model, gpt2.facts)
