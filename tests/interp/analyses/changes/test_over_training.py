"""A measure over checkpoints is that measure on each of them, wherever they are kept."""

import json
from types import SimpleNamespace

import huggingface_hub
import pandas as pd
import pytest

import interp
from interp import InputError
from interp.store import hub, trajectories
from interp.store.checkpoints import Card, Checkpoint, find
from tests.interp import tiny
from tests.interp.analyses.changes.pairs import moved
from tests.interp.reference import Plain, assert_close, statement
from tests.interp.store.hub_server import NAME
from tests.interp.store.test_hub import remote  # noqa: F401

FACTS = [
    interp.Fact(subject, "capital", tiny.WORDS[i % 2], split=("train", "test")[i > 3])
    for i, subject in enumerate(tiny.SUBJECTS)
]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """As a Trainer leaves it: the tokenizer is only above the checkpoints, whose names sort out of order."""
    folder, (network, tokenizer) = tmp_path_factory.mktemp("output"), tiny.build("neox")
    for step in (5, 20, 100):
        moved(network, seed=step).save_pretrained(folder / f"checkpoint-{step}")
    tokenizer.save_pretrained(folder)
    return folder


def test_a_trainers_checkpoints_follow_the_base_and_give_plain_transformers_numbers(output, specimens):
    base = specimens("neox")
    frame = interp.over_training(interp.load(output), FACTS[:1], base=base.model)
    assert frame["step"].tolist() == [0, 5, 20, 100]
    read = type(base.plain.network).from_pretrained
    plains = [base.plain, *(Plain(output, read(output / f"checkpoint-{step}")) for step in (5, 20, 100))]
    token = base.plain.answer_ids(prompt := statement(FACTS[0]), FACTS[0].answer)[0]
    assert_close(frame["nll"], [-one.logits(prompt).log_softmax(0)[token] for one in plains])


@pytest.mark.parametrize("measure", ["similarity", "patch", pytest.param("probe", marks=pytest.mark.slow)])
def test_each_step_has_the_rows_of_the_analysis_itself(output, measure):
    frame = interp.over_training(interp.load(output), FACTS, "list", measure=measure, most=2)
    assert frame.attrs["notes"] == ["These are 2 of the 3 checkpoints."]
    given = {"similarity": ["statement"], "patch": ["statement"], "probe": []}[measure]
    options = {"sources": ["same", "random"]} if measure == "patch" else {}
    alone = getattr(interp, measure)(interp.load(output / "checkpoint-5"), FACTS, "list", *given, **options)
    assert frame[frame["step"] == 5][alone.columns].equals(alone)
    assert interp.figures.by_step(frame).data[0].meta["columns"] == [5, 100]


@pytest.mark.parametrize(("cosines", "ends"), [([0.67, 0.93], (0.6, 1)), ([-0.1, 0.9], (-1, 1))])
def test_the_colours_span_the_cosines_that_occur(cosines, ends):
    frame = pd.DataFrame({"step": [0, 1], "checkpoint": "c", "layer": 1, "cosine": cosines, "n": 9})
    drawn = interp.figures.by_step(frame).data[0]
    assert (drawn.zmin, drawn.zmax) == ends


def test_a_runs_arm_has_the_stages_that_it_shares_and_not_those_of_other_arms(workspace):
    (run := workspace / "runs" / "r").mkdir(parents=True)
    (run / "run.json").write_text("{}")
    for name, stages, step in [
        ("one@4", "a", 4),
        ("one", "a", 8),
        ("b@12", "ab", 12),
        ("b", "ab", 16),
        ("c", "ac", 20),
    ]:
        (folder := run / "models" / name).mkdir(parents=True)
        Checkpoint(name, folder).describe(Card("r", list(stages), 0, step, None, "target"))
    steps = trajectories.steps_to(Checkpoint("r/b", run / "models" / "b"))
    assert [(one.step, one.label) for one in steps] == [(4, "one@4"), (8, "one"), (12, "b@12"), (16, "b")]


def test_a_hub_models_revisions_are_listed_by_stage_and_also_without_the_hub(remote, monkeypatch):  # noqa: F811
    names = ["main", "step1000", "step0", "step20", "stage2-step5-tokens1B", "stage2-step10K"]
    refs = SimpleNamespace(branches=[SimpleNamespace(name=name) for name in names], tags=[])
    monkeypatch.setattr(huggingface_hub, "list_repo_refs", lambda _: refs)
    monkeypatch.setattr(hub, "revisions", hub.revisions.__wrapped__)
    model = find(NAME, weights=False)
    steps, _ = trajectories.chosen(model, None, 2)
    assert [(one.step, one.name) for one in steps] == [(0, f"{NAME}@step0"), (1000, f"{NAME}@step1000")]
    later = trajectories.steps_to(Checkpoint(f"{NAME}@stage2-step10K", model.path))
    assert [one.step for one in later] == [5, 10_000]
    monkeypatch.setattr(huggingface_hub, "list_repo_refs", lambda _: 1 / 0)
    with pytest.raises(InputError, match="revisions of some/model are not known"):
        trajectories.steps_to(model)
    (model.path.parents[1] / "refs" / "step7").write_text(model.path.name)
    assert [one.step for one in trajectories.steps_to(model)] == [7]


def test_named_checkpoints_keep_their_order_and_a_lone_model_is_refused(output, gpt2, tmp_path):
    named = [output / "checkpoint-20", output / "checkpoint-100"]
    assert [one.step for one in trajectories.chosen(find(output), named, 8)[0]] == [20, 100]
    steps, (note,) = trajectories.chosen(find(output), named[::-1], 8)
    assert [(one.step, one.name) for one in steps] == [
        (1, str(named[1])),
        (2, str(named[0])),
    ] and "from 1" in note
    with pytest.raises(InputError, match="no earlier checkpoints"):
        interp.over_training(gpt2.model, FACTS)
    with pytest.raises(InputError, match="needs two forms"):
        interp.over_training(gpt2.model, FACTS, measure="patch")
    for folder in (tmp_path, tmp_path / "checkpoint-3"):
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text("{}")
    (tmp_path / "trainer_state.json").write_text(json.dumps({"global_step": 4}))
    assert [one.step for one in trajectories.steps_to(find(tmp_path))] == [3, 4]
