import random
from pathlib import Path

import pytest

from app.export import links
from app.ui import tour
from interp import InputError
from interp.store import hub
from tests.app.pages import ANALYSES, charts, errors, first_visit, headline, open_link, open_page, press
from training.runs.folder import all_runs

FIXTURES = Path(__file__).parents[2] / "fixtures"


def warnings(app):
    return " ".join(one.value for one in app.warning).replace("\\", "")


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"model": "gone-261226-0656-d672/arm"}, "no run gone-261226-0656-d672"),
        ({"model": "somebody/on-the-hub"}, "somebody/on-the-hub"),
        ({"facts.True": "my-facts"}, "the facts “my-facts”"),
        ({"stack": [{"intervention": 3}]}, "damaged"),
    ],
)
def test_a_link_to_what_is_gone_says_so_and_shows_nothing_in_its_place(state, said, monkeypatch):
    monkeypatch.setattr(hub, "fetch", lambda *_, **__: pytest.fail("A link asked the hub."))
    app = open_link(
        "Similarity", code := links.encode(state | {"facts.most": 10, "similarity.other": "colon"})
    )
    assert said in errors(app)[0] and not charts(app)
    assert app.query_params["view"] == code
    assert "as colon" in headline(press(app, "Go on without it"))


def test_a_model_beside_that_is_gone_is_named_and_not_fetched(monkeypatch):
    monkeypatch.setattr(hub, "fetch", lambda *_, **__: pytest.fail("A link asked the hub."))
    app = open_link("Similarity", links.encode({"facts.most": 10, "beside.demo/deep": ["far/away"]}))
    assert "far/away" in warnings(app)


def test_a_link_presses_no_button():
    state = {
        "model": "demo/statements",
        "probes.view": "names",
        "probes.job.q_probe.demo/statements": True,
        "facts.True": "Real capitals",
    }
    open_link("Probes", links.encode(state))
    assert not all_runs()


@pytest.mark.parametrize("cut", [1, 7, 40])
def test_a_link_that_was_cut_short_says_so(cut):
    with pytest.raises(InputError, match="cut short"):
        links.decode(links.encode({"model": "demo/statements", "facts.most": 10})[:-cut])


def test_what_is_too_large_for_an_address_stays_in_the_workspace(workspace):
    generator = random.Random(0)
    state = {"model": "demo/shifted", "stack": [generator.random() for _ in range(20_000)]}
    code = links.encode(state)
    assert len(code) < 300
    links._apart.clear()
    assert links.decode(code) == state
    next((workspace / "links").iterdir()).unlink()
    with pytest.raises(InputError, match="not on this one"):
        links.decode(code)


def test_a_link_of_the_first_release_opens():
    app = open_link("Patch", (FIXTURES / "link-v1.txt").read_text().strip())
    assert not errors(app) and not app.warning
    assert app.session_state["model"] == "demo/shifted"
    assert [str(entry) for entry in app.session_state["stack"]] == ["zero-ablate head 4.1, last token"]
    assert "colon" in headline(app) and "n = 20" in "".join(one.proto.body for one in app.get("html"))
    assert [one.value for one in app.slider if one.label == "Layer"] == [5]


@pytest.mark.slow
def test_each_step_of_the_tour_is_a_live_view_whatever_the_user_had_set():
    app = press(open_page("Retrieval", model="demo/shifted"), "See the papers’ findings")
    assert "demo/deep gets" in headline(app)
    for number, step in enumerate(tour.STEPS, 1):
        assert number == 1 or app.session_state["tab"].wanted_page == step.page
        app = open_link(step.page, links.encode({"tour": number, "model": step.model}))
        assert step.title in app.markdown[0].value and charts(app) and not errors(app)
        if number < len(tour.STEPS):
            press(app, "Next")


def test_the_tour_resets_a_control_that_a_link_had_set():
    app = open_link("Retrieval", links.encode({"facts.most": 10, "retrieval.metric": "margin"}))
    assert app.session_state["retrieval.metric"] == "margin"
    state = press(app, "See the papers’ findings").session_state
    assert (state["retrieval.metric"], state["facts.most"]) == ("accuracy", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "chosen"),
    [
        *((page, {}) for page in ANALYSES),
        ("Retrieval", {"retrieval.view": "suffix"}),
        ("Patch", {"patch.study.False": "pairs"}),
        ("Patch", {"patch.study.False": "trace"}),
        ("Patch", {"patch.component": "head", "patch.sources": ["prompt", "relation"]}),
        ("Directions", {"steer.origin": "prompts", "steer.at": "index"}),
    ],
)
def test_a_control_is_reset_to_the_value_that_it_starts_with(page, chosen):
    chosen = {"facts.most": 10, **chosen}
    app = first_visit(page, **chosen)
    firsts = app.session_state["run"].firsts | chosen
    assert {key: app.session_state[key] for key in firsts} == firsts
