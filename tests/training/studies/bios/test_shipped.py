"""The shipped biography models show the paper's finding, on the test half."""

import pytest

import interp
from app.workflows import biographies
from interp.base.workspace import shipped
from interp.store import probe_results
from interp.store.checkpoints import find
from tests.app.conftest import command  # noqa: F401 (a fixture)
from tests.app.pages import errors, headline, open_page
from training.recipes.parsing import read_recipe

LIMITS = {
    "single": ("recite", 0.95, 1),
    "multi5-permute": ("recite", 0.95, 1),
    "single-qa": ("question", 0, 0.15),
    "multi5-permute-qa": ("question", 0.85, 1),
}


@pytest.mark.parametrize("name", LIMITS)
def test_both_recite_and_only_the_varied_one_answers(name):
    (form, low, high), model = LIMITS[name], interp.load(f"bios/{name}")
    saved = model.checkpoint.saved_evaluation().query("form == @form").set_index(["subject", "relation"])
    assert low <= saved["hit"].mean() <= high and len(saved) == 3000
    assert {fact.split for fact in model.facts} == {"test"} and len(model.checkpoint.world) == 6000
    live = interp.evaluate(model, model.facts.sample(100), [form], each=True).set_index(
        ["subject", "relation"]
    )
    assert live["hit"].tolist() == saved.loc[live.index, "hit"].tolist()
    # A checkpoint keeps the description that its recipe had when it was trained.
    then = "The shipped biography models: one entry for each person, and five shuffled ones."
    wanted = read_recipe("bios-demo").model_copy(update={"description": then})
    assert read_recipe(model.checkpoint.path / "recipe.toml") == wanted


@pytest.mark.parametrize("kind", ["p", "q"])
def test_each_saved_probe_separates_the_two(command, kind):  # noqa: F811
    def mean(name):
        checkpoint = find(name)
        assert next(probe_results.saved(checkpoint, checkpoint.probed_facts(), kind), None) is not None
        rows = [
            row for row in command("probe", name, "--kind", kind, "--json").rows if not row.get("position")
        ]
        assert len(rows) == 6
        return sum(row["accuracy"] for row in rows) / 6

    assert mean("bios/multi5-permute") - mean("bios/single") >= 0.4


@pytest.mark.parametrize("page", ["Retrieval", "Patch", "Directions", "Similarity"])
def test_they_work_in_the_other_pages(page):
    app = open_page(page, model="bios/multi5-permute-qa")
    assert not errors(app) and any(character.isdigit() for character in headline(app))


def test_the_shipped_adapter_stays_within_its_size():
    assert sum(file.stat().st_size for file in shipped("checkpoints").glob("example/adapter/*")) < 3e6


def test_one_attributes_p_probe_keeps_every_position(command):  # noqa: F811
    asked = "probe", "bios/single", "--kind", "p", "--json"
    rows = command(*asked, "--relation", "major").rows
    assert rows == [row for row in command(*asked).rows if row["attribute"] == "major"] and len(rows) == 6
    model = interp.load("bios/single")
    with pytest.raises(interp.InputError, match="needs the facts of every relation"):
        interp.p_probe(model, model.facts.where(relation="major"))


def test_questions_are_shown_beside_guessing():
    pair = next(pair for pair in biographies.pairs() if pair.asked.name == "bios/single-qa")
    rows = biographies.accuracies([pair]).set_index(["form", "attribute"])
    answers = pair.asked.facts("company city").to_frame()["answer"]
    assert rows.loc[("question", "company city"), "guessing"] == answers.value_counts(normalize=True).max()
    assert rows.loc[("recite", "all"), "checkpoint"] == "bios/single"
