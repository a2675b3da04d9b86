import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp import Fact, InputError
from interp.data import form_sets
from interp.data.forms import as_form
from interp.data.untaught_subjects import strangers
from interp.diagnosis import causes, fair_forms, repair_table
from tests.interp.reference import Plain


@pytest.fixture(scope="module")
def demo():
    return interp.load("demo/statements")


@pytest.fixture(scope="module")
def repaired(demo):
    return interp.repair(demo, demo.facts.sample(60))


def test_verdicts_follow_the_forms_hits(demo):
    facts = [*demo.facts[:20], Fact("Nowhere", "capital", "Quix")]
    found = interp.diagnose(demo, facts, forms=["list-is", "possessive"])
    each = interp.evaluate(demo, facts, ["statement", "list-is", "possessive"], each=True)
    missed = [each[(each["subject"] == fact.subject) & ~each["hit"]]["form"].tolist() for fact in facts]
    assert found["missed"].tolist() == missed
    assert found["verdict"].tolist() == [
        {0: "retrievable", 3: "not-elicited"}.get(len(m), "form-bound") for m in missed
    ]
    assert found["verdict"].nunique() == 3
    assert ((found["cause"] != "") == (found["verdict"] == "form-bound")).all()


def test_the_two_papers_failures_get_different_advice(demo):
    bios = interp.load("bios/single-qa")
    retrieval, storage = interp.diagnose(demo, demo.facts[:60]), interp.diagnose(bios, bios.facts[:900])
    assert set(retrieval["cause"]) == {"retrieval"} and 0 < retrieval.attrs["layer"] < demo.layers
    assert set(storage["cause"]) - {""} == {"storage"}
    assert "retrieval failure: at layer" in " ".join(retrieval.attrs["summary"])
    found = [[row["check"] for row in one.attrs["checks"] if row["found"]] for one in (retrieval, storage)]
    assert [own[0] for own in found] == ["late-answer", "order-bound"]
    assert "several forms" in retrieval.attrs["summary"][-1]
    assert "several wordings and orders" in storage.attrs["summary"][-1]


def test_an_answer_in_another_case_is_not_taken_for_one_that_was_not_learned(demo):
    found = interp.diagnose(
        demo, [replace(fact, answer=fact.answer.lower()) for fact in demo.facts[:6]], forms=[]
    )
    assert found["output"][0].startswith(f" {demo.facts[0].answer}")
    assert "another letter case" in found.attrs["summary"][-1]


def test_a_form_that_may_ask_for_something_else_gets_no_flat_verdict(demo):
    found = interp.diagnose(demo, demo.facts[:30], forms=["The currency of {subject} is"])
    assert found.attrs["summary"][1].startswith("That form does not name the relation")
    with pytest.raises(InputError, match="name no relation"):
        interp.diagnose(demo, [replace(fact, relation="answer") for fact in demo.facts[:4]])


def test_a_model_that_retrieves_is_not_sent_for_repair():
    model = interp.load("demo/five-forms")
    found = interp.diagnose(model, model.facts[:30], forms=["colon", "question"])
    assert set(found["verdict"]) == {"retrievable"}
    assert found.attrs["summary"] == ["Nothing is wrong: every fact of 30 comes out in each of 3 forms."]


def test_a_form_that_fails_on_known_facts_does_not_count_unless_it_is_named(demo, monkeypatch):
    monkeypatch.setattr("interp.diagnosis.verdicts.common_knowledge", lambda model: demo.facts[100:120])
    found = interp.diagnose(demo, demo.facts[:10])
    reasons = {row["form"]: row["reason"] for row in found.attrs["forms"]}
    assert re.match("it gets only [01] of 20", reasons["list"]) and not reasons["list-is"]
    assert not any("list" in missed for missed in found["missed"])
    assert any(
        "list" in missed for missed in interp.diagnose(demo, demo.facts[:10], forms=["list"])["missed"]
    )


def test_a_form_is_fair_if_it_works_on_the_facts_or_for_the_base(demo):
    other, forms = interp.load("demo/five-forms"), [interp.FORMS["list"]]
    facts, known = demo.facts[:10], demo.facts[100:120]
    assert "list" in fair_forms.unfair(demo, facts, forms, {demo: known})
    assert not fair_forms.unfair(demo, facts, forms, {demo: known, other: known})
    assert not fair_forms.unfair(other, facts, forms, {demo: known})


def test_a_form_that_gives_the_answer_away_is_unfair(demo):
    facts = interp.Facts(replace(fact, prompts={"told": f"{fact.answer}, so"}) for fact in demo.facts[:4])
    assert fair_forms.unfair(demo, facts, [interp.Form("told")], {}) == {
        "told": "its prompts hold the answers"
    }


def test_the_base_shows_what_was_known_learned_and_forgotten(demo, gpt2):
    facts, untaught = demo.facts[:6], gpt2.model
    learned = interp.diagnose(demo, facts, forms=[], base=untaught)
    assert not learned["known_before"].any() and (learned["gain"] > 0).all()
    lost = interp.diagnose(untaught, facts, forms=[], base=demo)
    assert lost["forgotten"].all() and (lost["gain"] == -learned["gain"]).all()
    assert "knew 6 of the facts, and 6 of those are forgotten" in " ".join(lost.attrs["summary"])
    assert "train less" in lost.attrs["summary"][-1]


def test_a_direction_wins_back_forms_that_it_never_used(demo, repaired):
    rows = repaired.set_index(["group", "measure"])
    assert (
        rows.loc[(repair_table.LIKE, "list"), "before"]
        < 0.1
        < 0.9
        < rows.loc[(repair_table.LIKE, "list"), "repaired"]
    )
    assert (
        rows.loc[(repair_table.WON, repair_table.WON_BACK), "repaired"]
        > rows.loc[(repair_table.WON, repair_table.WON_BACK), "control"] + 0.3
    )
    assert {repair_table.TAUGHT, repair_table.TEXT, repair_table.STRANGERS} == set(
        rows.loc[repair_table.HARM].index
    )
    direction, facts = interp.Direction(**repaired.attrs["direction"]), demo.facts.sample(60)
    assert set(direction.subjects) == {fact.subject for fact in facts.selection}
    assert not set(direction.away.split(", ")) & set(repaired["measure"])
    scored = interp.evaluate(demo, facts.evaluation, ["possessive"], interventions=[direction.add()])
    assert scored["accuracy"].item() == rows.loc[(repair_table.LIKE, "possessive"), "repaired"]


def test_the_manuals_plain_transformers_code_applies_a_saved_direction(demo, repaired, tmp_path, capsys):
    interp.Direction(**repaired.attrs["direction"]).save(tmp_path / "repair.safetensors")
    manual = (Path(__file__).parents[3] / "docs" / "repairing.md").read_text()
    (code,) = [
        one for one in re.findall(r"```python\n(.*?)```", manual, re.S) if "register_forward_hook" in one
    ]
    fact = demo.facts.evaluation[1]
    prompt = f"- Capital of {fact.subject}:"
    exec(code, {"FOLDER": demo.checkpoint.path, "FILE": tmp_path / "repair.safetensors", "PROMPT": prompt})
    assert capsys.readouterr().out.startswith(f"{prompt} {fact.answer}")
    assert not Plain(demo.checkpoint.path).say(prompt, 3).startswith(f" {fact.answer}")


def test_a_repair_is_not_tested_on_a_form_that_it_uses(demo):
    with pytest.raises(InputError, match="cannot be tested on a form that it uses"):
        interp.repair(demo, demo.facts[:8], forms=["colon"], test_forms=["The capital of {subject}:"])


def test_only_misses_of_facts_that_the_taught_form_got_can_be_won_back():
    def answers(form, taught):
        rows = [(repair_table.LIKE, "list", i, v) for i, v in enumerate(form)]
        rows += [(repair_table.HARM, repair_table.TAUGHT, i, v) for i, v in enumerate(taught)]
        return pd.DataFrame(rows, columns=["group", "measure", "item", "value"])

    before, after = answers([0, 0, 1, 0], [1, 1, 1, 0]), answers([1, 0, 1, 1], [0, 0, 1, 1])
    table = repair_table.before_and_after({"before": before, "control": before, "repaired": after})
    won = table.set_index(["group", "measure"]).loc[(repair_table.WON, repair_table.WON_BACK)]
    assert (won["repaired"], won["control"], won["n"]) == (0.5, 0, 2)
    assert table.attrs["summary"][1] == "It does harm: the taught form from 75% to 50%."


@pytest.mark.parametrize("taught", ["statement", "list", "chat:What is the {relation} of {subject}?"])
def test_no_held_out_form_is_one_that_is_taught(demo, taught):
    facts, form = demo.facts[:2], as_form(taught)
    used = form_sets.varied(facts, form)
    texts = [one.fill(facts[0])[0] for one in (form, *used, *form_sets.held_out(facts, form, used))]
    assert len(set(texts)) == len(texts) > 8


def test_strangers_are_new_and_keep_the_common_part_of_a_name():
    facts = interp.Facts(Fact(f"Project {name}", "lead", name * 2) for name in "ABCDEF")
    taught, tested = ({fact.subject for fact in strangers(facts, seed)} for seed in (0, 1))
    assert len(taught | tested | {fact.subject for fact in facts}) == 18
    assert all(name.startswith("Project ") for name in taught)


def test_a_relations_only_answer_is_no_lucky_guess():
    rare = [interp.Fact(f"S{n}", f"relation {n}", f"answer {n}") for n in range(10)]
    usual = [interp.Fact(f"T{n}", "day", "Monday" if n % 2 else "Friday") for n in range(10)]
    facts = interp.Facts([*rare, *usual])
    assert causes._guessing(facts, interp.Facts(rare)) == pytest.approx(0.1)
    assert causes._guessing(facts, interp.Facts(usual)) == pytest.approx(0.5)
