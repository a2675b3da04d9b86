"""The page of claims, the rule of its verdicts, and the way from a run to its stored results."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

import interp
from benchmarks.papers.__main__ import follow
from benchmarks.papers.causes import causes
from benchmarks.papers.claims import FAILS, HOLDS, IN_PART, NOT_RUN, Claim, Value, claims
from benchmarks.papers.experiments import COLUMNS, Experiment, experiments
from benchmarks.papers.measures import ANALYSES, of_biographies
from benchmarks.papers.page import PAGE, page
from benchmarks.papers.plain_mixed import Trial
from benchmarks.papers.probe_trials import trials
from interp.store.checkpoints import find
from training.runs.folder import all_runs
from training.studies.bios.world import read_world


def test_the_page_is_built_from_the_stored_results():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run python -m benchmarks.papers."


def test_every_experiment_is_a_valid_recipe_that_the_page_needs():
    needed = {
        value.experiment
        for paper in ("forms", "biographies")
        for one in claims(paper)
        for value in one.values
    }
    needed |= {own[0].experiment for trials in causes().values() for own in trials.rows.values()}
    assert needed == set(experiments())
    for name, one in experiments().items():
        if one.plain is not None:
            assert Trial(**one.plain).people % 2 == 0
            continue
        recipe = one.read_recipe()
        assert recipe.name == name
        assert set(one.results()["arm"]) <= set(recipe.arms)


@pytest.mark.parametrize(
    ("test", "values", "verdict"),
    [
        ("rise", [(0.0, [0.1]), (0.9, [0.7])], HOLDS),
        ("rise", [(0.0, [0.1]), (0.9, [0.6])], IN_PART),
        ("rise", [(0.0, [0.1]), (0.9, [0.2])], FAILS),
        ("rise", [(0.0, [0.9]), (0.9, [0.1])], FAILS),
        ("rise", [(0.0, [0, 0, 0.5]), (0.6, [1, 1, 0.4])], IN_PART),  # not in every seed
        ("rise", [(0.0, [0.0]), (0.3, [0.8]), (0.6, [0.5]), (0.9, [1.0])], IN_PART),  # out of order
        ("rise", [(None, [0.1]), (0.9, [0.35])], HOLDS),
        ("rise", [(0.9, [0.3])], IN_PART),
        ("rise", [(0.0, [0.1]), (0.9, [])], NOT_RUN),
        ("level", [(0.9, [1.0]), (0.0, [0.1])], HOLDS),
        ("level", [(0.9, [1.0]), (0.0, [0.2])], IN_PART),
        ("level", [(0.9, [0.6])], FAILS),
        ("same", [(None, [15.0]), (None, [14.0])], HOLDS),
        ("same", [(None, [0.1]), (None, [0.4])], FAILS),
    ],
)
def test_the_rule_of_a_verdict(test, values, verdict):
    own = [Value("", published, ours, len(ours)) for published, ours in values]
    assert Claim("1", "", test, own).verdict == verdict


def test_a_new_value_takes_the_place_of_its_seeds_and_of_a_mean_and_of_nothing_else(tmp_path):
    one = Experiment("own", "", "forms")
    stay = [("a", "colon", "0-7", 0.25, "old"), ("b", "list", "0", 1, "old")]
    go = [("a", "list", "0-7", 0.5, "old"), ("b", "list", "1", 1, "old")]
    new = [("a", "list", "0", 0.75, "0123456"), ("b", "list", "1", 0.5, "0123456")]
    one.keep(pd.DataFrame(stay + go, columns=COLUMNS), tmp_path)
    one.keep(pd.DataFrame(new, columns=COLUMNS).astype({"seed": int}), tmp_path)
    assert list(one.results(tmp_path).itertuples(index=False)) == sorted(stay + new)


def test_the_plain_world_asks_what_its_biographies_tell():
    biographies, questions, vocabulary = Trial(people=10).world(0)
    asked = questions.view(10, 6, -1)
    assert asked[..., -1].equal(biographies[:, 5::2])
    assert (asked[..., 2:5] == biographies[:, None, 1:4]).all()
    assert len(biographies[:, 1:4].unique(dim=0)) == 10
    assert max(biographies.max(), questions.max()) < vocabulary


def test_a_plain_trial_keeps_each_seeds_measures(tmp_path):
    one = Experiment("own", "", "", plain={"people": 4, "layers": 1, "width": 32, "seeds": 2})
    follow(one, None, tmp_path)
    kept = one.results(tmp_path)
    assert set(kept["measure"]) == {"question", "question / birth date", "question / company city", "recite"}
    assert kept["seed"].value_counts().to_dict() == {"0": 4, "1": 4}


def test_a_shipped_biography_model_has_the_measures_that_claims_name():
    found = dict(of_biographies(find("bios/single")))
    assert found["recite"] > 0.99
    assert found["p-probe / 4 / employer"] > found["p-probe / 0 / employer"] + 0.5
    assert found["p-probe after nothing / major"] == found["p-probe / 0 / major"]


@pytest.mark.slow
def test_the_q_probe_is_tried_on_fewer_people_and_on_celebrities(tmp_path, monkeypatch):
    fitted, probe = [], interp.q_probe

    def counted(model, facts, **options):
        fitted.append([len({fact.subject for fact in half}) for half in facts.halves()])
        return probe(model, facts, attributes=["major"], **options)

    monkeypatch.setattr(interp, "q_probe", counted)
    folder = shutil.copytree(find("bios/multi5-permute").path, tmp_path / "famous")
    world = read_world(folder)
    people = [replace(one, split="celebrities") for one in world.people[:400]] + list(world.people[400:])
    replace(world, people=people).save(folder)
    assert list(trials(find("bios/multi5-permute").path, 2)) == ["q-probe fitted on half as many"]
    assert list(trials(folder, 2)) == [
        "q-probe among celebrities",
        "q-probe fitted on half the celebrities",
        "q-probe fitted on celebrities",
    ]
    minority = sum(one.split == "test" for one in people)
    assert fitted == [[250, 500], [200, 200], [200, minority], [400, minority]]


@pytest.mark.slow
def test_an_experiment_is_trained_once_and_keeps_every_kind_of_measure(tmp_path):
    settings = ["seeds=1", "training.updates=120", "stages.targets.measure_every=50"]
    one = Experiment("tiny", "", "forms-smoke", settings, analyses=list(ANALYSES))
    follow(one, None, tmp_path)
    kept = one.results(tmp_path)
    assert set(kept["measure"]) >= {
        "list",
        "list / contains",
        "gain in list / pool top-1",
        "list / pool top-1 at step 100",
        "patch / population / 1",
        "patch at the subject / same / 1",
        "reverse patch / same / 1",
        "restore / direction / colon",
        "restore / affine-map / statement",
        "cosine / 2",
        "suffix / 0",
        "largest change by a preamble",
    }
    assert not kept.duplicated(["arm", "measure", "seed"]).any()
    follow(one, None, tmp_path)
    assert len(all_runs()) == 1
    assert one.results(tmp_path).equals(kept)
