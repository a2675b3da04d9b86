"""What a page says, pins and saves is what it computed."""

import re
import shutil
import threading
from dataclasses import replace

import pytest

import interp
from app.compute import limits
from app.compute.views import FactSet, Scope
from app.export import findings
from app.ui import DEVICE_VARIABLE, sidebar, tour
from app.workflows import probing, saved
from interp.base import hardware, progress
from interp.base import workspace as workspaces
from interp.figures.style import percent
from interp.store import added_models, shared_models
from interp.store.checkpoints import find
from tests.app.pages import (
    ANALYSES,
    PAGES,
    captions,
    charts,
    errors,
    headline,
    link_of,
    open_link,
    open_page,
    press,
    ran,
)
from tests.training.rig import worked_here
from training.runs.folder import Run
from training.runs.placement import Placement
from training.workers import control

FEW = {"facts.most": 8, "beside.demo/statements": []}


def sharing(app, name):
    app.session_state["share.wanted"] = name
    return app


def sliders(app):
    return {one.label: one.value for one in app.slider}


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0.015, "1.5%"),
        (0.025, "2.5%"),
        (0.02, "2%"),
        (0.125, "12.5%"),
        (0.884, "88%"),
        (0.998, "99.8%"),
        (1, "100%"),
    ],
)
def test_shares_that_differ_by_a_point_read_differently(share, text):
    assert percent(share) == text


def test_parts_of_a_work_report_as_one():
    seen = []
    with progress.progress(lambda done, total: seen.append(done / total)), progress.part(0.5, 1):
        progress.report(1, 2)
        with progress.part(0.8, 1):
            progress.report(1, 2)
    assert seen == [0.75, 0.95]


def test_a_visitor_who_gives_up_waiting_leaves_the_line(monkeypatch):
    def give_up(ahead):
        raise TimeoutError(ahead)

    monkeypatch.setattr(workspaces, "visiting", lambda: threading.current_thread() is threading.main_thread())
    with limits.turn(give_up), limits.turn(give_up):
        for _ in range(2):
            with pytest.raises(TimeoutError, match="2"), limits.turn(give_up):
                pass
    with limits.turn(give_up):
        assert len(limits._line) == 1


def test_the_direction_that_is_added_and_saved_is_the_one_that_was_shown(demo):
    app = open_page("Directions", **FEW)
    before, shown = headline(app), sliders(app)
    app = press(app, "Add to the interventions")
    assert (headline(app), sliders(app)) == (before, shown)
    press(app, "Save the direction")
    (entry,), (name,) = app.session_state["stack"], saved.direction_files()
    kept = saved.find_direction(name)
    assert (kept.layer, kept.strength) == (shown["Layer"], shown["Strength"])
    assert kept.vector == pytest.approx(entry.direction.vector)


def test_a_saved_direction_opens_at_its_own_layer_and_strength_and_can_be_renamed(demo):
    built = interp.direction(demo, demo.facts[:8], toward="statement", away="list", layer=2)
    saved.keep_direction(replace(built, strength=1.5), "mine")
    app = open_page("Directions", **FEW, **{"steer.layer": 5, "steer.strength": 0.25})
    app.selectbox(key="steer.origin").set_value("saved")
    assert sliders(ran(app)) == {"Layer": 2, "Strength": 1.5}
    app.text_input(key="steer.rename.mine").set_value("better")
    press(app, "Rename")
    assert list(saved.direction_files()) == ["better"]


def test_a_table_is_pinned_with_the_rows_that_are_in_view(demo):
    app = open_page(
        "Retrieval",
        **FEW,
        **{
            "retrieval.shown": "hits",
            "accuracy-map.chosen.demo/statements": ("demo/statements", "possessive"),
        },
    )
    in_view = len(app.dataframe[0].value)
    press(sharing(ran(sharing(app, "answers")), "answers"), "Pin it")
    finding = findings.read(*findings.ids())
    assert 0 < in_view < 8 and finding.exhibit.numbers.frame()["hit"].tolist() == [True] * in_view
    assert finding.about.note.startswith(f"{in_view} of 8 answers are hits.")


def test_a_finding_names_a_direction_as_the_sidebar_does():
    app = press(open_page("Directions", **FEW), "Add to the interventions")
    (entry,), app.session_state["page"] = app.session_state["stack"], "Similarity"
    press(sharing(ran(sharing(app, "similarity")), "similarity"), "Pin it")
    assert "× (value-is − value-colon)" in str(entry)
    assert findings.read(*findings.ids()).exhibit.setting.endswith(f"under: {entry}")


def test_the_share_dialog_names_what_visitors_lack_and_shares_it(few, tmp_path, monkeypatch):
    folder = shutil.copytree(find("demo/shifted").path, tmp_path / "secret")
    model, facts = (
        saved.keep_model(added_models.Added(str(folder)), "hush"),
        saved.keep_facts(few[1], "quiet"),
    )
    app = open_page("Similarity", **FEW | {"facts.True": facts, "beside.demo/statements": [model]})
    assert "the model hush and the facts quiet" in ran(sharing(app, "similarity")).warning[0].value
    with monkeypatch.context() as patch:
        patch.setattr(workspaces, "visiting", lambda: True)
        (message,) = errors(open_link("Similarity", link_of(app)))
        assert "has not shared" in message and facts not in message
    press(app, "Share with visitors")
    assert (list(shared_models.models()), saved.shared_facts()) == ([model], [facts])
    monkeypatch.setattr(workspaces, "visiting", lambda: True)
    assert headline(open_link("Similarity", link_of(app))) == headline(app)


def test_a_cell_counts_the_pairs_that_have_its_position():
    rows = [
        {"clean": f"{start} car is", "corrupt": f"{start} house is", "answer": "red", "foil": "big"}
        for start in ("The", "So the")
    ]
    state = {"patch.study.False": "pairs", "pairs.own": rows, "pair-map-token.chosen": (0, 2)}
    app = open_page("Patch", **state)
    assert not errors(app)
    assert any(card.label.endswith("in pair 2") for card in app.get("card"))


def test_a_row_of_pairs_that_is_not_whole_is_named():
    row = {"clean": "The car is", "corrupt": "The sun is", "answer": "red", "foil": "big"}
    app = open_page("Patch", **{"patch.study.False": "pairs", "pairs.own": [row, row | {"foil": " "}]})
    assert "Row 2 counts once" in captions(app) and charts(app)


def test_a_trace_opens_on_a_form_that_works_and_samples_the_facts_that_it_gets(demo):
    wrong = [replace(fact, answer="Nowhere") for fact in demo.facts[3:12]]
    facts = saved.keep_facts(interp.Facts([*demo.facts[:3], *wrong]), "mixed")
    state = {"facts.True": facts, "patch.study.True": "trace", "trace.samples": 1}
    state[f"telling.demo/statements.{facts}"] = "list", "statement"  # the usual form gets nothing
    app = open_page("Patch", **state, **{"trace.most": 3})
    assert next(box for box in app.selectbox if box.label == "Ask as").value == "statement"
    assert headline(app).startswith("Over 3 facts") and "gets 3 of 12 facts" in captions(app)
    app.number_input(key="trace.most").set_value(4)
    assert "With only 3 facts left" in captions(ran(app))


def test_the_q_probe_shows_its_cost_keeps_its_variant_and_names_what_it_probed():
    app = open_page("Probes", **{"probes.view": "names", "probes.model.demo/statements.": "demo/statements"})
    assert re.search(r"not been fitted yet.*1 job, [1-9][\d,]* steps", captions(app))
    assert next(box for box in app.selectbox if box.label == "Relation").value == "capital"

    view = probing.view(
        Scope(model="demo/statements", facts=FactSet(model="demo/statements")), "q", updates=2
    )
    with Run.create(control._anchored(probing.recipe(view)), Placement()) as run:
        pass
    worked_here(run)
    (accuracy,) = probing.saved(view)["accuracy"]
    assert f"reads the currency in demo/statements for {percent(accuracy)} of" in headline(ran(app))

    def variant():
        return next(box for box in ran(app).selectbox if box.label == "Variant")

    variant().set_value("paper")
    assert variant().value == "paper"
    app.session_state["probes.view"] = "positions"
    assert variant().value == "small"


def test_a_template_with_an_unknown_slot_gets_a_warning():
    app = open_page("Similarity", **FEW, **{"similarity.form": "{subject} {foo}:"})
    assert "foo" in app.warning[0].value


def test_the_fine_tune_recipe_takes_the_facts_in_the_sidebar(demo):
    names = [saved.keep_facts(demo.facts[at : at + 4], f"own-{at}") for at in (0, 4, 8)]
    app = open_page("Data", **{"facts.True": names[1]})
    app.session_state["page"], app.session_state["train.recipe"] = "Train", "fine-tune"
    assert next(box for box in ran(app).selectbox if box.label == "Facts").value == names[1]


def test_removing_the_sidebars_model_brings_back_the_first(tmp_path):
    folder = shutil.copytree(find("demo/shifted").path, tmp_path / "copy")
    name = saved.keep_model(added_models.Added(str(folder)), "mine")
    app = press(open_page("Data", model=name, **{"data.kind": "models"}), ":material/close:")
    assert headline(app).startswith("demo/deep has") and not app.info


def test_the_tour_leaves_the_first_model_behind():
    app = open_page("Biographies", tour=5, model=tour.STEPS[4].model)
    assert press(app, "End the tour").session_state["model"] == "demo/deep"


def test_the_sidebar_opens_on_the_served_device_and_offers_its_precisions(monkeypatch):
    machine = hardware.Hardware(devices=(hardware.Device(name="mps", label="Apple GPU"), hardware.CPU))
    monkeypatch.setattr(hardware, "present_so_far", lambda: machine)
    monkeypatch.setenv(DEVICE_VARIABLE, "cpu")
    app = open_page("Data")
    assert app.session_state["tab"].records[sidebar._Last].scope.device == "cpu"
    assert "float64" in app.selectbox(key="dtype").options
    app.selectbox(key="device").set_value("mps")
    assert "float64" not in ran(app).selectbox(key="dtype").options


@pytest.fixture
def plain_facts(demo, tmp_path):
    lines = [f"{fact.subject},{('Modia', 'Dayana')[index % 2]}" for index, fact in enumerate(demo.facts[:12])]
    (file := tmp_path / "plain.csv").write_text("\n".join(["subject,answer", *lines]))
    return saved.keep_facts(interp.read_facts(file), file.name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "view"),
    [
        *((page, {}) for page in PAGES if page != "Diagnose"),
        ("Retrieval", {"retrieval.view": "suffix"}),
        *(
            ("Patch", {"patch.study.True": study, "trace.known": False, "trace.most": 2})
            for study in ("facts", "trace")
        ),
        ("Directions", {"steer.study": "restore", "restore.layers": [2]}),
        *(("Similarity", {"similarity.view": view}) for view in ("matrix", "states", "models")),
        ("Probes", {"probes.view": "linear"}),
        ("Data", {"data.kind": "forms"}),
    ],
)
def test_every_page_works_with_facts_that_have_only_a_subject_and_an_answer(page, view, plain_facts):
    app = open_page(page, **view, **{"facts.True": plain_facts, "beside.demo/statements": []})
    assert not errors(app)
    assert charts(app) or page not in ANALYSES


def test_a_diagnosis_of_such_facts_asks_for_their_relation(plain_facts):
    app = open_page("Diagnose", **{"facts.True": plain_facts, "diagnose.from": "table"})
    (message,) = errors(app)
    assert "name no relation" in message and "the Data page" in message


@pytest.mark.parametrize(
    ("model", "late"), [("demo/statements", "163 of the 197"), ("demo/deep", "2 of the 194")]
)
def test_retrieval_counts_the_misses_that_are_only_late(model, late):
    app = open_page("Retrieval", model=model, **{"facts.most": None, f"beside.{model}": []})
    assert f"{late} misses show the answer after other words" in captions(app)
