import json
import os
import re
import tomllib
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from interp.store.checkpoints import find
from tests.training import rig
from tests.training.rig import recallscope, rows
from training.runs.folder import Run, trajectory
from training.workers import slots


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """One real run, started from a folder whose own modules have the names of ours."""
    home = tmp_path_factory.mktemp("home")
    for name in ("app", "training", "interp"):
        (home / f"{name}.py").write_text("raise SystemExit('This is the wrong module')")
    where = ("--workspace", home / "workspace")
    with rig.ending_workers(home):
        done = recallscope("train", "smoke", "--set", "seed=3", "--device", "cpu", "--json", *where, cwd=home)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)
    return SimpleNamespace(**row, folder=Path(row["path"]), progress=done.stderr, home=home, where=where)


def test_train_reports_progress_and_jobs_lists_the_finished_run(smoke):
    assert re.search(r"running, step [1-9]\d* of 800", smoke.progress)
    (row,) = rows("jobs", *smoke.where, cwd=smoke.home)
    expected = {"id": smoke.id, "state": "done", "step": 800, "steps": 800, "pid": None, "path": smoke.path}
    assert row.items() >= expected.items()


def test_smoke_saves_its_state_at_least_ten_times_and_leaves_none(smoke):
    log = recallscope("jobs", "logs", smoke.id, *smoke.where).stdout
    assert len(set(re.findall(r"saved step (\d+)", log))) >= 10
    assert log.endswith("statements: done\n")
    assert not list(smoke.folder.rglob("state.safetensors"))


def test_a_run_records_its_recipe_seed_versions_device_and_metrics(smoke):
    recipe = tomllib.loads((smoke.folder / "recipe.toml").read_text())
    assert (recipe["name"], recipe["seed"]) == ("smoke", 3)
    environment = json.loads((smoke.folder / "jobs/statements/environment.json").read_text())
    assert (environment["device"], environment["versions"]["torch"]) == ("cpu", version("torch"))
    metrics = pd.read_csv(smoke.folder / "jobs/statements/metrics.csv")
    loss, accuracy = (metrics[metrics.metric == name] for name in ("loss", "accuracy"))
    assert loss.step.is_unique and loss.value.iloc[-1] < loss.value.iloc[0] / 4
    assert accuracy.groupby("form").step.agg(list).to_dict() == {
        form: list(range(100, 801, 100)) for form in ("statement", "list", "colon")
    }


def test_the_checkpoint_says_its_facts_in_plain_transformers(smoke):
    folder = smoke.folder / "models/statements"
    network, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    facts, hits = pd.read_csv(folder / "facts.csv").query("relation == 'capital'"), []
    for subject, answer in zip(facts.subject, facts.answer, strict=True):
        prompt = tokenizer(f"The capital of {subject} is", return_tensors="pt")
        said = tokenizer.decode(network.generate(**prompt, max_new_tokens=3, do_sample=False)[0])
        hits.append(said.endswith(f" is {answer}."))
    assert sum(hits) >= 30
    recorded = pd.read_csv(folder / "evaluation.csv").query("form == 'statement'")
    assert list(recorded.hit) == hits


def test_every_checkpoint_on_the_way_opens_by_its_name(smoke, monkeypatch):
    monkeypatch.setenv("RECALLSCOPE_WORKSPACE", str(smoke.where[1]))
    names = trajectory(f"{smoke.id}/statements@200")
    assert [find(name).card.step for name in names.values()] == list(names) == list(range(100, 801, 100))


@pytest.mark.parametrize("arguments", [["jobs"], ["--help"], ["train", "smoke", "--dry-run"]])
def test_looking_at_runs_imports_no_torch(smoke, arguments):
    done = recallscope(*smoke.where, *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported and "torch" not in imported


def test_a_dry_run_prints_the_jobs_and_starts_nothing(workspace):
    _, *jobs = rows("train", "smoke", "--dry-run", "--set", "seeds=2", "--set", "training.updates=10")
    assert [(job["stage"], job["seed"], job["updates"], job["tokens"]) for job in jobs] == [
        ("targets", seed, 10, 10 * 4 * 64) for seed in (0, 1)
    ]
    assert all(job["disk_bytes"] > 0 for job in jobs)
    assert not workspace.exists()


@pytest.mark.parametrize("arguments", [["train", "smoke", "--set", "sed=1"], ["jobs", "resume", "nothing"]])
def test_a_mistake_gives_one_line_and_a_failing_status(arguments):
    done = recallscope(*arguments, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"Error: .*\n", done.stderr)


def test_a_base_given_by_a_relative_path_is_stored_so_that_the_worker_finds_it(tmp_path):
    (tmp_path / "mine").symlink_to(find("demo/statements").path)
    with slots.tickets(["cpu"]):
        arguments = ("smoke", "--set", "model.base=mine", "--device", "cpu", "--detach")
        (row,) = rows("train", *arguments, cwd=tmp_path)
    assert Run(Path(row["path"])).recipe.model.base == str(tmp_path / "mine")
