"""The Compare page shows the library's numbers, and its links and exported code give them again."""

import pytest

import interp
from app.compute import model_cache, results
from app.compute.views import FactSet
from app.export import findings, report
from app.ui import waiting
from interp.base import workspace
from interp.figures.style import percent
from interp.store import trajectories
from tests.app.exported import check_code
from tests.app.pages import captions, charts, errors, headline, link_of, open_link, open_page
from tests.interp import tiny

FEW, ARM = {"facts.most": 6}, "demo/shifted"
slow = pytest.mark.slow


@slow
def test_it_opens_on_the_graft_that_mends_the_list_form_most(demo, offered):
    app, facts = open_page("Compare", **FEW), FactSet(model=demo.name, most=6).read()
    frame = interp.graft(interp.load(ARM), facts, "list", base=demo, control=False)
    assert not errors(app) and len(charts(app)) == 3
    assert offered["graft"].frame["nll"].tolist() == pytest.approx(frame["nll"].tolist(), abs=1e-3)
    assert f"from {ARM} into {demo.name}" in headline(app)
    assert headline(app).endswith(f"to {percent(frame['accuracy'].max())}.")
    assert offered["grafted-answers"].frame["hit"].mean() == frame["accuracy"].max()
    assert "with the graft" in captions(app) and "worse than a uniform guess" in captions(app)


@slow
@pytest.mark.parametrize(
    "state",
    [
        {"graft.window.6": 4, "graft.at": "last", "graft.nll": True, "graft.chosen": ("mlp", 5)},
        {"graft.parts": "embedding+unembedding", "graft.text": "The capital of Peru is Lima."},
        {"compare.view": "weights", "compare.rank": "rank_90", "model": "bios/single-qa"},
        {"compare.view": "tokens", "compare.text": "<b>The</b> capital of {x} is"},
        {"compare.view": "steps", "steps.measure.example": "accuracy", "steps.most": 2},
    ],
    ids=["grafts", "embeddings", "weights", "tokens", "steps"],
)
def test_code_link_and_finding_have_each_views_figure(state, offered):
    app = open_page("Compare", **FEW | state)
    assert not errors(app) and charts(app)
    check_code(offered)
    before = {name: (shown.views, shown.picture) for name, shown in offered.items()}
    exhibit = next(iter(offered.values())).exhibit(None)
    assert len(exhibit.models) == 2 - (state.get("compare.view") == "steps")
    finding = findings.Finding(about=findings.About(title="Changed"), exhibit=exhibit)
    assert exhibit.models[-1].name in report.of([finding], "Report")
    offered.clear()
    other = open_link("Compare", link_of(app))
    assert {name: (shown.views, shown.picture) for name, shown in offered.items()} == before
    assert headline(other) == headline(app) and not any("link" in one.value for one in other.warning)


@slow
def test_grafts_take_a_sample_of_the_facts_and_the_users_own_text_for_the_harm(demo, offered):
    text, facts = "The capital of Peru is Lima.", FactSet(model=demo.name, most=3).read()
    state = {"graft.most": 3, "graft.parts": "attention+mlp", "graft.at": "other", "graft.window.6": 3}
    app = open_page("Compare", **state, **{"graft.text": text})
    asked = {"base": demo, "parts": "attention+mlp", "window": 3, "harm_text": text, "control": False}
    frame = interp.graft(interp.load(ARM), facts, "list", positions=["other", "all"], **asked)
    for name, column, at in (("graft", "nll", "other"), ("graft-harm", "text_loss", "all")):
        expected = frame.loc[frame["position"] == at, column].tolist()
        assert offered[name].frame[column].tolist() == pytest.approx(expected, abs=1e-3)
    assert "attention and the MLP of layers" in headline(app) and "at the other tokens" in headline(app)


def test_a_graft_that_chance_matches_names_its_own_control(monkeypatch):
    def lucky(view, _what):
        frame = results.result(view)
        return frame.assign(random=frame.get("accuracy"))

    monkeypatch.setattr(waiting, "result", lucky)
    app = open_page("Compare", **{"facts.most": None})  # the shipped results
    assert "but a random change of that size takes it to" in headline(app)


def test_texts_that_begin_alike_repeat_no_row_of_the_table():
    app = open_page("Compare", **{"compare.view": "tokens"})
    (table,) = (one.proto.body for one in app.get("html") if "expects</th>" in one.proto.body)
    rows = table.split("</tr>")[1:-1]
    assert len(set(rows)) == len(rows) == 6


def test_a_model_without_a_base_gets_the_shipped_example_and_no_error(tmp_path, monkeypatch):
    for one in tiny.build("neox"):
        one.save_pretrained(tmp_path / "alone")
    monkeypatch.setattr(
        model_cache, "model", lambda *_, **__: pytest.fail("The example is not the stored one.")
    )
    app = open_page("Compare", model=str(tmp_path / "alone"))
    assert not errors(app) and f"from {ARM} into demo/statements" in headline(app)
    assert "Until then, this is an example" in captions(app)


@slow
@pytest.mark.parametrize(("form", "learned"), [("question", True), ("recite", False)])
def test_grafts_claim_to_find_the_facts_only_if_the_fine_tune_gets_more_than_its_base(form, learned):
    state = {"model": "bios/multi5-permute-qa", "graft.form": form, "graft.most": 4}
    app = open_page("Compare", **state | {"graft.parts": "attention+mlp"})
    assert "from the fine-tune into the base" in headline(app)
    assert ("choose its own facts" in captions(app)) != learned


def test_revisions_that_cannot_be_listed_leave_the_example_with_the_reason(monkeypatch):
    def offline(model, usual=trajectories.steps_to):
        if model.name == ARM:
            raise interp.InputError("Its revisions are not known.")
        return usual(model)

    monkeypatch.setattr(trajectories, "steps_to", offline)
    app = open_page("Compare", **{"model": ARM, "compare.view": "steps"})
    assert not errors(app) and charts(app) and "not known. So this is an example" in captions(app)


def test_a_model_of_another_shape_gets_one_message():
    app = open_page("Compare", **{"compare.view": "weights", "compare.base.demo/statements": "bios/single"})
    (message,) = errors(app)
    assert "Choose the model that it was fine-tuned from" in message


@slow
def test_a_visitor_can_measure_the_example_run_which_teaches_the_list_form(demo, offered, monkeypatch):
    monkeypatch.setattr(workspace, "visiting", lambda: True)
    state = {"compare.view": "steps", "steps.measure.example": "accuracy", "steps.most": 2}
    assert not errors(open_page("Compare", **state))
    listed = offered["steps"].frame.query("form == 'list'").set_index("step")["accuracy"]
    before = interp.evaluate(demo, demo.checkpoint.facts(split="evaluation"), ["list"])["accuracy"].item()
    assert listed.index.tolist() == [0, 4, 28] and listed[0] == before < 0.1 and listed[28] > 0.8
