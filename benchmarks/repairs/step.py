"""A repair's training step beside TRL's `SFTTrainer`, on the same examples and the same adapter."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from transformers import PrinterCallback, TrainerCallback

from benchmarks import corpora
from benchmarks.arithmetic import share
from benchmarks.timing import Line
from interp.engine.devices import multiplies_bfloat16, pick_device
from interp.engine.weights import DTYPES, read_network, read_tokenizer
from interp.store.checkpoints import find
from training.recipes.repair import RepairStage
from training.studies.repair.networks import round_frozen
from training.studies.repair.speaking import Speaker
from training.trainer import networks, packing
from training.trainer.labels import IGNORED
from training.trainer.loop import Trainer
from training.trainer.packing import Target

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_STAGE = RepairStage(updates=4, rows=10, rate=1e-3, warmup=0, decay_share=0)
_SAME_LOSS = {"float32": 2e-3, "bfloat16": 5e-2}


def steps() -> Iterator[Line]:
    """The first step warms up. TRL checkpoints gradients by default, which costs it time."""
    tokenizer = read_tokenizer(find(MODEL))
    speaker = Speaker(network := _network(), tokenizer, _STAGE.row_tokens)
    targets = [
        speaker.target(
            f"{{user}}What is the {fact.relation} of the {fact.subject}?",
            f"The {fact.relation} of the {fact.subject} is {fact.answer}.",
        )
        for fact in corpora.planted(corpora.pages("ferries")).sample(_STAGE.rows)
    ]
    for precision in list(_SAME_LOSS)[: 1 + multiplies_bfloat16(network.device)]:
        ours, losses, reached = _ours(targets, precision)
        for name, checkpointing in (("TRL", True), ("TRL without gradient checkpointing", False)):
            theirs, expected = _trl(targets, tokenizer, precision, checkpointing)
            gap = max(abs(a - b) for a, b in zip(losses, expected, strict=True))
            work = f"A repair's step of {len(targets)} chats in {precision}, beside {name}"
            check = f"the losses of {_STAGE.updates} steps differ by {gap:.0e}"
            yield Line(work, ours, theirs, 2.5, check, gap < _SAME_LOSS[precision], reached)


def _network() -> Any:
    return (
        networks.with_lora(read_network(find(MODEL), "float32"), _STAGE.lora, 0).to(pick_device(None)).eval()
    )


def _ours(targets: Sequence[Target], precision: str) -> tuple[float, list[float], float | None]:
    stage = _STAGE.model_copy(update={"precision": precision})
    trainer, times, losses = Trainer(_network(), stage, 0, packing.loss, graphs=False), [], []
    if trainer.autocast:
        round_frozen(trainer.network)
    for _ in trainer.updates(SimpleNamespace(batch=lambda step: packing.batch_of(targets))):
        losses += trainer.losses()
        times.append(time.perf_counter())
    batch = packing.on_device(packing.batch_of(targets), trainer.network)

    def step() -> None:
        packing.loss(trainer.network, batch).backward()

    with trainer.precision():
        return _pace(times), losses, share(step, _pace(times), DTYPES[precision])


def _trl(
    targets: Sequence[Target], tokenizer: Any, precision: str, checkpointing: bool
) -> tuple[float, list[float]]:
    from datasets import Dataset
    from trl.trainer.sft_config import SFTConfig
    from trl.trainer.sft_trainer import SFTTrainer

    times = []

    class Clock(TrainerCallback):  # type: ignore[misc]
        def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
            times.extend([time.perf_counter()] * ("loss" in logs))

    rows = [
        {"input_ids": one.tokens, "labels": (IGNORED,) * one.first + one.tokens[one.first :]}
        for one in targets
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            max_steps=_STAGE.updates,
            per_device_train_batch_size=len(rows),
            learning_rate=_STAGE.rate,
            lr_scheduler_type="constant",
            weight_decay=_STAGE.weight_decay,
            gradient_checkpointing=checkpointing,
            bf16=precision == "bfloat16",
            use_cpu=not torch.cuda.is_available(),
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        trainer = SFTTrainer(
            _network(),
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=tokenizer,
            callbacks=[Clock()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return _pace(times), [row["loss"] for row in trainer.state.log_history if "loss" in row]


def _pace(times: Sequence[float]) -> float:
    return median(later - earlier for earlier, later in pairwise(times))
