import pytest
import torch
import transformers

import training
from interp.base.errors import InputError
from tests.interp import tiny
from tests.training.studies.repair import mills
from training.studies.repair.validation import Validation


def trainer(folder, steps=4):
    """GPT-2 has dropout, so a stray random draw or a module left in evaluation mode would show."""
    network, tokenizer = tiny.build("gpt2", max_position_embeddings=256)
    tokenizer.pad_token = tokenizer.eos_token
    rows = [tokenizer(one.text).input_ids[:16] for one in mills.documents()]
    options = {"per_device_train_batch_size": 2, "learning_rate": 0.01, "logging_steps": 1, "use_cpu": True}
    arguments = transformers.TrainingArguments(
        folder, max_steps=steps, save_strategy="no", report_to=[], disable_tqdm=True, **options
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    return transformers.Trainer(network, arguments, train_dataset=data, processing_class=tokenizer)


def logged(trained, name):
    return {row["step"]: row[name] for row in trained.state.log_history if name in row}


def test_the_callback_logs_beside_the_loss_and_changes_no_bit_of_the_training(tmp_path):
    (alone := trainer(tmp_path)).train()
    watched = trainer(tmp_path)
    watched.add_callback(training.ExamCallback(watched, mills.exam(), every=3))
    watched.train()
    assert logged(watched, "loss") == logged(alone, "loss") and len(logged(alone, "loss")) == 4
    assert all(map(torch.equal, watched.model.parameters(), alone.model.parameters()))
    drift = logged(watched, "exam/drift")
    assert list(drift) == list(logged(watched, "exam/answers")) == [0, 3, 4]
    assert drift[0] < 1e-4 and drift[3] > 0.01


def test_with_patience_it_stops_and_puts_the_best_weights_back(tmp_path, monkeypatch):
    answers, seen = iter([0.0, 0.2, 0.6, 0.5, 0.6]), []

    def scripted(self, network, reference):
        seen.append([one.clone() for one in network.parameters()])
        return {"answers": next(answers), "drift": 0.0}

    monkeypatch.setattr(Validation, "scores", scripted)
    watched = trainer(tmp_path, steps=9)
    watched.add_callback(callback := training.ExamCallback(watched, mills.exam(), every=1, patience=2))
    watched.train()
    assert (watched.state.global_step, callback.best_step) == (4, 2)
    assert all(map(torch.equal, watched.model.parameters(), seen[2]))
    with pytest.raises(InputError, match="from 1 up"):
        training.ExamCallback(watched, mills.exam(), every=0)


def test_if_every_step_does_harm_the_first_weights_come_back(tmp_path, monkeypatch):
    scores = iter([(0.0, 0.0), (1.0, 9.0), (0.5, 3.0)])
    monkeypatch.setattr(
        Validation, "scores", lambda *_: dict(zip(["answers", "drift"], next(scores), strict=True))
    )
    watched = trainer(tmp_path, steps=9)
    first = [one.clone() for one in watched.model.parameters()]
    watched.add_callback(callback := training.ExamCallback(watched, mills.exam(), every=1, patience=2))
    with pytest.warns(UserWarning, match="Every scored step did harm"):
        watched.train()
    assert (watched.state.global_step, callback.best_step) == (2, 0)
    assert all(map(torch.equal, watched.model.parameters(), first))
