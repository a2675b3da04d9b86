import pytest

import interp
from interp import published


def test_values_are_selected_by_any_columns():
    found = published.values(experiment="two-stage", model="pythia-410m", condition="", form="list")
    assert dict(zip(found["arm"], found["value"], strict=True)) == {"statements": 0, "five-forms": 0.977}
    assert published.values(condition="reverse", layer=5)["value"].tolist() == [0.023]
    assert published.values(condition="reverse", layer=None)["value"].tolist() == [0.55]
    assert len(published.values(condition=["same-fact", "random"], layer=range(2))) == 4
    with pytest.raises(interp.InputError, match="Choose from: experiment"):
        published.values(seed=0)


def test_changing_the_rows_leaves_the_published_values_alone():
    rows = published.values()
    rows["value"] = 0.0
    assert published.values()["value"].any()


def test_cosine_curves_are_for_the_papers_two_forms_however_they_are_written():
    found = published.cosine_curves("- Capital of {subject}:", interp.FORMS["statement"], layers=6)
    assert len(found) == 48
    assert found.loc[found["layer"].isin([12, 24]), "at"].tolist() == [3, 6, 3, 6]
    assert published.cosine_curves("statement", "colon").empty
    assert published.cosine_curves("statement", "prompt").empty


@pytest.mark.parametrize(
    ("form", "source_form", "position", "conditions"),
    [
        ("list", "statement", "last", {"same-fact", "currency", "population"}),
        ("list", "statement", "subject", {"at-subject-token"}),
        ("statement", "list", "last", {"reverse"}),
        ("list", "statement", -2, set()),
        ("colon", "statement", "last", set()),
    ],
)
def test_patch_curves_are_those_of_the_same_patch(form, source_form, position, conditions):
    found = published.patch_curves(form, source_form, ["same", "relation", "prompt"], position=position)
    assert set(found["condition"]) == conditions


def test_suffix_points_need_the_statement_to_be_the_taught_form():
    assert published.suffix_points(["know", "colon"])[["shared", "value"]].to_numpy().tolist() == [[4, 0.987]]
    assert published.suffix_points(["know"], taught="list").empty
