"""The Circuits page, and the Patch page's head map over facts."""

import re

import pytest

import interp
from app.compute.views import FactSet
from app.export import findings
from interp.figures.style import percent
from tests.app.pages import charts, errors, headline, open_page, press, ran

FEW = {"facts.most": 8}


@pytest.fixture
def sample():
    return FactSet(model="demo/statements", most=8).read()


def stacked(app):
    return [str(entry) for entry in app.session_state["stack"]]


def test_it_leads_with_the_strongest_writer_and_a_cell_shows_that_parts_effect(demo, sample):
    frame = interp.direct_attribution(demo, sample, "statement").set_index("name")
    app = open_page("Circuits", **FEW, **{"direct_attribution.chosen": ("2", 4)})
    best = frame.query("component in ('head', 'mlp')")["effect"]
    assert f"{best.idxmax()} writes {best.max():.2f}" in headline(app)
    cells = charts(app)[0]["data"][0]
    row, column = cells["meta"]["rows"].index(4), cells["meta"]["columns"].index("2")
    assert cells["z"][row][column] == pytest.approx(best["3.2"], abs=1e-4)
    assert any(f"It adds {best['3.2']:.2f}" in one.value.replace("\\", "") for one in app.caption)

    app = press(app, "What feeds it?")
    assert "to the value of head 3.2" in headline(app)


def test_a_neuron_is_ablated_with_one_click_and_stays_one_when_it_is_edited(demo, sample):
    name = interp.direct_attribution(demo, sample, "statement")["name"].iloc[-10]
    layer, neuron = re.fullmatch(r"neuron (\d+):(\d+)", name).groups()
    app = press(open_page("Circuits", **FEW, **{"direct_attribution.chosen": ("part", name)}), "Ablate")
    assert stacked(app) == [f"mean-ablate neuron {neuron} at layer {layer}, every token"]
    fields = {one.label: one.value for one in press(app, ":material/edit:").number_input}
    assert (fields["Layer"], fields["Neuron"]) == (int(layer), int(neuron))


@pytest.mark.slow
def test_the_estimates_headline_owns_up_when_another_part_does_more_in_fact(offered):
    app = open_page("Circuits", **FEW, **{"circuits.view": "attribution", "circuits.most": 6})
    frame = offered["part-map"].frame.set_index("name")
    assert frame["effect"].idxmax() != (truly := frame["exact"].idxmax())
    assert headline(app).endswith(f"exactly, {truly} does more: {percent(frame['exact'].max())}.")


def test_the_flow_leads_with_the_deepest_fall(demo, sample):
    lowest = interp.knockout(demo, sample, "statement").sort_values("effect").iloc[0]
    assert headline(open_page("Circuits", **FEW, **{"circuits.view": "flow"})) == (
        f"Hiding the subject around layer {lowest['layer']} takes the answer’s probability from "
        f"{percent(lowest['baseline'])} to {percent(lowest['probability'])}."
    )


@pytest.mark.slow
def test_two_circuits_are_drawn_side_by_side_and_one_can_be_pinned(demo, sample):
    chosen = ("part", "MLP 1 at last of subject")
    state = {"circuits.view": "circuit", "circuit.size": 10, "circuit-0.chosen": chosen}
    app = open_page("Circuits", **FEW, **state)
    frame = interp.circuit(demo, sample, "list", size=10, most=40)
    parts = frame.query("component in ('head', 'mlp')")
    _, failing = charts(app)
    assert failing["data"][-1]["text"] == parts["name"].tolist()
    assert failing["data"][-1]["y"] == pytest.approx(parts["layer"].tolist(), abs=0.3)
    assert sum(one["mode"] == "lines" for one in failing["data"]) == (frame["component"] == "edge").sum() > 0
    empty = frame.attrs["scores"]["logit_difference"]["empty"]
    assert any(f"no parts</th><td>0%</td><td>{empty:+.2f}" in one.proto.body for one in app.get("html"))

    for _ in range(2):  # the dialog is open for one run
        app.session_state["share.wanted"] = "circuit-1"
        app = press(app, "Pin it") if "Pin it" in [one.label for one in app.button] else ran(app)
    finding = findings.read(*findings.ids())
    assert f"are {percent(frame['faithfulness'][0])} faithful" in finding.about.note
    assert stacked(press(app, "Ablate")) == ["mean-ablate the MLP at layer 1, subject"]


@pytest.mark.slow
def test_both_circuits_rest_on_the_facts_that_the_first_form_knows(demo, offered):
    halting = "The currency of {subject} is unknown, and the capital is"
    facts = FactSet(model=demo.name, most=16).read()
    hits = interp.evaluate(demo, facts, [halting], each=True)["hit"]
    known = interp.Facts(fact for fact, hit in zip(facts, hits, strict=True) if hit)
    assert 4 <= len(known) < len(facts)
    state = {"circuits.view": "circuit", "circuit.size": 3, "circuits.known": True, "circuits.form": halting}
    assert not errors(open_page("Circuits", **{"facts.most": 16}, **state))
    for name, form in (("circuit-0", halting), ("circuit-1", "list")):
        expected = interp.circuit(demo, known, form, size=3)["effect"].tolist()
        assert offered[name].frame["effect"].tolist() == pytest.approx(expected, abs=1e-3)


def test_a_mistake_gets_one_message_and_the_controls_stay():
    app = open_page("Circuits", **FEW, **{"circuits.view": "circuit", "circuits.inputs": "pairs"})
    (message,) = errors(app)
    assert "Give two or more" in message and app.selectbox(key="circuits.inputs").value == "pairs"


@pytest.mark.slow
def test_the_patch_page_maps_the_heads_over_pairs_made_from_the_facts(demo, sample):
    made = interp.fact_pairs(demo, sample, "statement", only_known=True, most=3)
    frame = interp.patch_pairs(demo, [interp.Pair(*row) for row in made.values], by="head")
    best = frame.loc[frame["effect"].idxmax()]
    app = open_page("Patch", **FEW, **{"patch.study.False": "heads", "heads.most": 3})
    assert headline(app).startswith(f"Head {best['name']} restores {percent(best['effect'])}")
