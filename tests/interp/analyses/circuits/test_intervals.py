"""A few facts get no interval, and some more get a wide one."""

import json

import numpy as np
import pytest
from scipy import stats

import interp
from interp.analyses.circuits import intervals

ANALYSES = ["direct_attribution", "attribution_patch", "path_patch", "knockout"]


@pytest.fixture
def demo(specimens):
    return specimens("demo/statements").model


@pytest.mark.parametrize("name", ANALYSES)
def test_four_facts_get_no_interval_and_five_do(demo, name):
    few, enough = (getattr(interp, name)(demo, demo.facts[:count]) for count in (4, 5))
    assert few[["low", "high"]].isna().all(axis=None) and few["effect"].notna().all()
    assert few.attrs["notes"] == [
        *enough.attrs["notes"],
        "An interval needs 5 facts, and this is measured on 4.",
    ]
    assert enough[["low", "high"]].notna().all(axis=None)
    figure = interp.figures.knockout_curves if name == "knockout" else interp.figures.part_bars
    assert "nan" not in figure(few).to_json()


def test_faithfulness_on_two_held_out_facts_has_no_interval(demo):
    few, enough = (interp.circuit(demo, demo.facts, size=6, most=most).attrs for most in (4, 10))
    assert few["scores"]["low"] is few["scores"]["high"] is None and "measured on 2" in few["notes"][0]
    json.dumps(few, allow_nan=False)
    assert enough["scores"]["low"] < enough["scores"]["faithfulness"] < enough["scores"]["high"]


def test_a_parts_interval_is_students(demo):
    each = interp.inspect_part(demo, demo.facts[:5], part="3.0")["effect"]
    found = interp.direct_attribution(demo, demo.facts[:5]).set_index("name").loc["3.0"]
    expected = stats.ttest_1samp(each, 0).confidence_interval()
    assert [found["low"], found["high"]] == pytest.approx(list(expected), abs=1e-3)


def test_a_ratios_interval_holds_the_true_one_19_times_in_20_with_five_cases():
    generator = np.random.default_rng(0)
    gaps = generator.normal(10, 2, (2000, 5))
    found = map(intervals.ratio, 0.8 * gaps + generator.normal(0, 1, gaps.shape), gaps)
    assert np.mean([low <= 0.8 <= high for _, low, high in found]) == pytest.approx(0.95, abs=0.015)
