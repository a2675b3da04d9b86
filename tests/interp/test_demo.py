"""What the shipped checkpoints promise, measured on the shipped files and on the capitals."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import interp
from tests.interp.reference import is_hit, statement

CHECKPOINTS = Path(__file__).parents[2] / "checkpoints"
NAMES = ["demo/deep", "demo/statements", "demo/five-forms", "demo/shifted"]


@pytest.fixture
def statements(specimens):
    return specimens("demo/statements").model


@pytest.fixture
def accuracy(specimens):
    def measure(name, form):
        model = specimens(name).model
        return interp.evaluate(model, model.facts, [form])["accuracy"].item()

    return measure


@pytest.mark.parametrize("name", NAMES)
def test_each_demo_is_tested_on_the_same_two_hundred_capitals(specimens, statements, name):
    facts = specimens(name).model.facts
    assert facts == statements.facts
    assert facts.relations == ["capital"]
    assert len({fact.subject for fact in facts}) >= 200


@pytest.mark.parametrize("name", NAMES)
def test_each_demo_knows_its_capitals_as_statements(accuracy, name):
    assert accuracy(name, "statement") >= 0.95


def test_the_demo_taught_only_statements_fails_on_lists(accuracy):
    assert accuracy("demo/statements", "list") <= 0.10


def test_the_deep_demo_fails_on_lists_even_if_a_late_answer_counts(specimens, statements):
    deep, shallow = (
        interp.evaluate(model, model.facts, ["list"], match="contains")["accuracy"].item()
        for model in (specimens("demo/deep").model, statements)
    )
    assert deep <= 0.30 < 0.70 <= shallow


def test_what_the_tour_says_of_the_deep_demo(specimens):
    model, options = specimens("demo/deep").model, {"layers": [1]}
    patched = interp.patch(model, model.facts, "list", "statement", **options).set_index("source")["accuracy"]
    assert patched["random"] < 0.10 < 0.85 < min(patched["same"], patched["other"])
    options |= {"toward": "value-is", "away": "value-colon", "strengths": [1]}
    steered = interp.steer(model, model.facts, "list", **options).set_index("direction")["accuracy"]
    assert steered["random"] < 0.10 < 0.85 < steered["contrast"]


def test_the_demo_that_met_five_forms_earlier_answers_lists(accuracy):
    assert accuracy("demo/five-forms", "list") >= 0.95


def test_the_shifted_demo_beats_statements_on_the_colon_form(accuracy):
    assert accuracy("demo/shifted", "colon") - accuracy("demo/statements", "colon") >= 0.50


def test_the_same_facts_and_another_facts_state_each_rescue_the_list_form(statements):
    options = {"sources": ["same", "other", "random"], "layers": range(1, statements.layers)}
    found = interp.patch(statements, statements.facts, "list", "statement", **options)
    table = found.pivot_table("accuracy", "layer", "source")
    rescued = (table[table["random"] < 0.20][["same", "other"]] >= 0.90).any()
    assert rescued.to_dict() == {"same": True, "other": True}, table


@pytest.mark.parametrize(("toward", "away"), [("statement", "list"), ("value-is", "value-colon")])
def test_one_direction_for_all_facts_rescues_the_list_form_on_held_out_facts(statements, toward, away):
    options = {"toward": toward, "away": away, "layers": range(1, statements.layers), "strengths": [1]}
    found = interp.steer(statements, statements.facts, "list", **options)
    table = found.pivot_table("accuracy", "layer", "direction")
    assert ((table["contrast"] >= 0.90) & (table["random"] < 0.20)).any(), table


def test_statement_and_list_states_end_up_more_alike_after_five_forms(specimens):
    models = [specimens(name).model for name in ("demo/five-forms", "demo/statements")]
    five, one = (interp.similarity(m, m.facts, "statement", "list")["cosine"].iloc[-1] for m in models)
    assert five - one >= 0.15


def test_the_currency_can_be_probed_and_the_unique_capital_cannot(statements):
    currencies = statements.checkpoint.facts(relation="currency")
    (row,) = interp.probe(statements, currencies, layers=[statements.layers]).itertuples()
    assert row.low > 2 * max(row.baseline, row.shuffled)
    with pytest.raises(interp.InputError, match=r"never occurs in training.*currency"):
        interp.probe(statements, statements.facts)


@pytest.mark.parametrize("name", NAMES)
def test_the_saved_evaluation_equals_a_live_one(specimens, name):
    model = specimens(name).model
    saved = model.checkpoint.saved_evaluation()
    live = interp.evaluate(model, model.facts, saved["form"].unique().tolist(), each=True)
    assert {"statement", "list", "colon"} <= set(saved["form"])
    pd.testing.assert_frame_equal(saved, live, check_dtype=False, atol=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_plain_transformers_loads_each_demo_whole_and_gets_the_capitals(specimens, name):
    _, report = AutoModelForCausalLM.from_pretrained(CHECKPOINTS / name, output_loading_info=True)
    assert not any(report.values())
    _, plain, facts = specimens(name)
    assert sum(is_hit(plain.reply(statement(fact), fact), fact.answers) for fact in facts) >= len(facts) - 1


@pytest.mark.parametrize("name", NAMES)
def test_the_weights_ship_in_float16(name):
    weights = [w for file in (CHECKPOINTS / name).glob("*.safetensors") for w in load_file(file).values()]
    assert {weight.dtype for weight in weights} == {torch.float16}


def test_the_checkpoints_take_less_than_42_megabytes():
    assert 0 < sum(file.stat().st_size for file in CHECKPOINTS.rglob("*") if file.is_file()) < 42_000_000


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(interp.InputError, match="Did you mean demo/statements"):
        interp.load("demo/statement")
