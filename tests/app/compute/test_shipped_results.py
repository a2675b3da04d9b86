"""The shipped results spare a first visit its wait, and are what the present code computes."""

import json
from pathlib import Path

import pandas as pd
import pytest

from app.compute import model_cache, results, shipped_results
from app.compute.views import FactSet, Scope
from tests import shipped_results as openings
from tests.app.pages import charts

SAMPLE = Path(__file__).parents[2] / "fixtures" / "shipped-results-v1.json"
AGAIN = "Run python -m tests.shipped_results"


@pytest.fixture
def ship(monkeypatch, tmp_path, forgetful):
    def replace_file(text):
        (file := tmp_path / "results.json").write_text(text)
        monkeypatch.setattr(shipped_results, "FILE", file)
        results._shipped.cache_clear()
        forgetful()

    yield replace_file
    results._shipped.cache_clear()


@pytest.mark.parametrize("name", openings.OPENINGS)
def test_a_first_visit_loads_no_model(name, monkeypatch, forgetful):
    monkeypatch.setattr(model_cache, "model", lambda *_, **__: pytest.fail(AGAIN))
    assert charts(openings.opened(name))
    assert shipped_results.FILE.stat().st_size < 500_000


@pytest.mark.slow
def test_they_are_what_is_computed_now():
    stored, fresh = shipped_results.read(), openings.computed()
    assert [view for view, _ in stored] == [view for view, _ in fresh], AGAIN
    for (_, old), (_, new) in zip(stored, fresh, strict=True):
        pd.testing.assert_frame_equal(old, new, rtol=1e-3, atol=1e-3, obj=AGAIN)
        assert old.attrs.keys() == new.attrs.keys() and old.attrs["notes"] == new.attrs["notes"], AGAIN
        for name in ("faithfulness", "low", "high", "random") * ("scores" in new.attrs):
            assert old.attrs["scores"][name] == pytest.approx(new.attrs["scores"][name], abs=1e-3), AGAIN


def test_format_1_is_read_and_only_for_the_models_and_facts_that_it_came_from(ship):
    scope = Scope(model="demo/statements", facts=FactSet(model="demo/statements", most=4))
    view, text = scope.view("evaluate", forms=["statement", "list"]), SAMPLE.read_text()
    ship(text)
    pd.testing.assert_frame_equal(results.known(results.key(view)), view.compute(), atol=1e-3)
    assert results.known(results.key(view.given(forms=["list"]))) is None
    model, facts = json.loads(text)["results"][0]["inputs"]
    for spoiled in (text.replace(model, "retrained"), text.replace(facts, "edited"), text[:-9]):
        ship(spoiled)
        assert results.known(results.key(view)) is None
