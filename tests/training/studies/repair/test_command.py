"""The command from end to end, on the small chat model that the diagnosis is measured on."""

import filecmp
import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import training
from app.cli import runs
from benchmarks import corpora
from benchmarks.diagnosis import networks, texts
from interp.base.errors import InputError
from interp.data.documents import read_documents
from interp.data.paraphrase import gives_answer
from interp.documents.exam import Exam, ExamFact, Question
from tests.training import rig
from tests.training.conftest import ONE_CORE
from tests.training.studies.repair import mills
from training.runs.folder import Run, all_runs
from training.runs.metrics import read_metrics
from training.studies.repair import table
from training.studies.repair.outcome import Outcome
from training.workers import control
from training.workers.stage_job import StageWork, make_base

SHORT = "--set", "training.updates=2", "--set", "training.measure_every=2"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Four documents, their exam, and an adapter that recites them."""
    folder, pages = tmp_path_factory.mktemp("case"), corpora.pages("ferries")[:4]
    corpora.write(pages, folder)
    facts = []
    for page in pages:
        for fact in page.facts:
            asked = [Question(one, "train") for one in texts.questions(fact)]
            asked += map(Question, fact.prompts.values(), ("validation", "test"))
            sentence = next(one for one in page.sentences[1:] if fact.answer in one)
            told = str(len(facts)), fact.subject, fact.relation, fact.answer, (), page.name, sentence
            facts.append(ExamFact(*told, None, tuple(asked)))
    Exam(facts).placed_in(read_documents(folder / "documents")).save(folder / "exam.csv")
    torch.manual_seed(0)
    lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    network = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(networks.BASE), lora)
    tokenizer = AutoTokenizer.from_pretrained(networks.BASE)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for page in pages * 30:
        tokens = tokenizer(page.text, return_tensors="pt").input_ids
        network(tokens, labels=tokens).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    network.save_pretrained(folder / "adapter")
    network.merge_and_unload().save_pretrained(folder / "whole")
    tokenizer.save_pretrained(folder / "whole")
    return folder


@pytest.fixture
def repair(case, monkeypatch, capsys):
    """Its run is worked in this process."""

    def start(recipe, placement):
        with Run.create(control._anchored(recipe), ONE_CORE) as run:
            return rig.worked_here(run)

    def run(model, *arguments, documents=True):
        from app.cli import main

        given = ["--documents", case / "documents", "--exam", case / "exam.csv"] * documents
        monkeypatch.setattr(
            "sys.argv", ["recallscope", *map(str, ["repair", case / model, *given, *arguments, "--json"])]
        )
        with pytest.raises(SystemExit) as ended:
            main()
        said = capsys.readouterr()
        return ended.value.code or 0, json.loads(said.out or "null"), said.err

    monkeypatch.setattr(control, "start", start)
    return run


def require_our_replies(network, folder):
    (run,), tokenizer = all_runs(), AutoTokenizer.from_pretrained(folder)
    ours = table.replies(run)["repaired"].query("measure == @table.QUESTIONS")
    assert len(ours) == 16
    for prompt, reply in zip(ours["prompt"], ours["reply"], strict=True):
        chat = [{"role": "user", "content": prompt}]
        asked = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        said = network.generate(**asked, max_new_tokens=60, do_sample=False)[0, asked["input_ids"].shape[1] :]
        assert tokenizer.decode(said, skip_special_tokens=True).strip().startswith(reply.strip())
    return ours


@pytest.mark.slow
def test_an_adapter_is_repaired_into_one_that_plain_peft_loads(repair, case, tmp_path, caplog):
    caplog.set_level("INFO", "recallscope")
    longer = (
        "--set",
        "training.updates=120",
        "--set",
        "training.measure_every=40",
        "--set",
        "training.rate=4e-3",
    )
    status, rows, said = repair("adapter", "-o", tmp_path / "fixed", *longer)
    asked = rows[0]
    assert (asked["measure"], asked["n"]) == (table.QUESTIONS, 16)
    assert asked["repaired"] >= max(asked["before"], asked["control"]) + 0.3
    assert (status == 0) == ("The repair does " not in said) and "The plan:" in said
    (run,) = all_runs()
    kept = table.kept_step(run, run.arms[0])
    assert f"that of step {kept}," in said and f"repaired: checkpoint at step {kept}" in caplog.text
    assert set(Outcome.of(run).curves.query("kept and arm == 'repaired'")["step"]) == {kept}
    assert f"recallscope jobs save {run.id}" in said
    runs.save(run.id, tmp_path / "again")
    assert filecmp.cmp(*(tmp_path / name / "adapter_model.safetensors" for name in ("again", "fixed")), False)
    with pytest.raises(InputError, match="exists already"):
        runs.save(run.id, tmp_path / "again")
    fixed = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "fixed")
    assert fixed.peft_config["default"].base_model_name_or_path == str(networks.BASE)
    ours, facts = (
        require_our_replies(fixed, tmp_path / "fixed"),
        corpora.planted(corpora.pages("ferries")[:4]),
    )
    assert sum(map(gives_answer, ours["reply"], (fact.answer for fact in facts))) == 16 * asked["repaired"]
    assert not list((tmp_path / "fixed").glob("*.csv"))


@pytest.mark.slow
def test_a_model_comes_back_as_a_model_and_a_useless_repair_says_so(repair, tmp_path):
    status, rows, said = repair("whole", "-o", tmp_path / "fixed", "--no-control", "--refusals", *SHORT)
    assert status == 3 and "The repair does not clearly beat the model as it was" in said
    assert rows[0]["control"] is None and "No base model is named" in said
    require_our_replies(AutoModelForCausalLM.from_pretrained(tmp_path / "fixed"), tmp_path / "fixed")


@pytest.mark.slow
def test_a_dry_run_trains_nothing_and_a_table_of_facts_will_do(repair, case, tmp_path):
    facts = ("--facts", case / "planted.csv", "--taught", "statement")
    status, rows, said = repair("adapter", *facts, "-o", tmp_path / "fixed", "--dry-run", documents=False)
    assert status == 0 and [row["arm"] for row in rows] == ["repaired", "control"]
    assert "questions about 16 facts" in said and "This will take about" in said
    assert not all_runs() and not (tmp_path / "fixed").exists()
    assert repair("adapter", *facts, "--method", "auto", *SHORT, documents=False)[1][0]["n"] == 16


def test_mistakes_are_told_before_any_work(repair, case):
    for arguments, message in {
        ("-o", case / "adapter"): "exists already",
        ("-o", case / "exam.csv" / "new"): "Cannot write",
        ("-o", case / "new", "--detach"): "--detach does not go with -o",
        ("--method", "share"): "--documents goes with --method auto",
        ("--set", "training.steps=5"): "Did you mean training.updates?",
        ("--export", case / "new.txt", "--as", "text"): "These examples are chats",
    }.items():
        status, _, said = repair("adapter", *arguments)
        assert status == 1 and message in said


@pytest.mark.slow
def test_trl_trains_on_an_export(repair, case, tmp_path):
    import datasets
    import trl

    _, (row,), said = repair("adapter", "--export", file := tmp_path / "cure.jsonl", "--as", "trl")
    data = datasets.load_dataset("json", data_files=str(file), split="train", cache_dir=str(tmp_path))
    assert len(data) == row["examples"] > 100 and "SFTTrainer" in said
    options = {"logging_steps": 10, "bf16": False, "use_cpu": True, "save_strategy": "no", "report_to": []}
    config = trl.SFTConfig(str(tmp_path), max_steps=30, learning_rate=2e-3, **options)
    tokenizer = AutoTokenizer.from_pretrained(networks.BASE)
    trainer = trl.SFTTrainer(str(case / "whole"), config, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    losses = [one["loss"] for one in trainer.state.log_history if "loss" in one]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.slow
def test_the_library_function_does_the_same_with_a_real_worker(case, tmp_path):
    options = {"exam": case / "exam.csv", "control": False, "settings": SHORT[1::2]}
    frame = training.auto_repair(case / "adapter", case / "documents", output=tmp_path / "fixed", **options)
    assert frame["n"][0] == 16 and (tmp_path / "fixed" / "adapter_model.safetensors").is_file()


@pytest.mark.slow
def test_a_resumed_repair_ends_with_the_same_weights_even_if_the_users_files_are_gone(tmp_path):
    recipe = mills.recipe(tmp_path / "mills")
    with Run.create(recipe, ONE_CORE) as whole, Run.create(recipe, ONE_CORE) as resumed:
        rig.worked_here(whole)
        make_base(resumed)
    for name in ("docs", "adapter"):
        shutil.rmtree(tmp_path / "mills" / name)
    job = resumed.arms[0]
    StageWork(resumed, job, "cpu").train(iter([False, False, True]).__next__)
    assert resumed.saved_step(job) == 3
    rig.worked_here(resumed)
    first, second = (load_file(run.model(job) / "adapter_model.safetensors") for run in (whole, resumed))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert read_metrics(whole, job).equals(read_metrics(resumed, job))
