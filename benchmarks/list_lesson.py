"""A short run with checkpoints, in plain transformers and peft: the example of Compare's "Over training".

`python -m benchmarks.list_lesson checkpoints/list-lesson` teaches `demo/statements` the list form on the
selection half of its capitals. The evaluation half never occurs.
"""

import random
from pathlib import Path

import torch
import typer
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from interp.data.forms import as_form
from interp.store.checkpoints import find

_BASE, _BATCH_SIZE = "demo/statements", 16


def train(
    output: Path, steps: int = 28, save_every: int = 4, learning_rate: float = 3e-4, seed: int = 0
) -> None:
    torch.manual_seed(seed)
    base, order = find(_BASE), random.Random(seed)
    tokenizer = AutoTokenizer.from_pretrained(base.path)
    tokenizer.pad_token = tokenizer.eos_token
    lora = LoraConfig(r=1, lora_alpha=2, target_modules="all-linear", task_type="CAUSAL_LM")
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(base.path, dtype=torch.float32), lora)
    network.peft_config["default"].base_model_name_or_path = _BASE
    lines = [(as_form("list").fill(fact)[0], fact.answer) for fact in base.facts(split="selection")]
    optimiser = torch.optim.AdamW([one for one in network.parameters() if one.requires_grad], learning_rate)
    for step in range(1, steps + 1):
        drawn = order.sample(lines, _BATCH_SIZE)
        batch = tokenizer(
            [f"{prompt} {answer}." for prompt, answer in drawn], padding=True, return_tensors="pt"
        )
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        for row, (prompt, _) in zip(labels, drawn, strict=True):
            row[: len(tokenizer(prompt).input_ids)] = -100
        (loss := network(**batch, labels=labels).loss).backward()
        optimiser.step()
        optimiser.zero_grad()
        print(f"step {step}: loss {loss.item():.3f}", flush=True)
        if step % save_every == 0:
            folder = output / f"checkpoint-{step}"
            halved = {name: one.half() for name, one in network.state_dict().items()}
            network.save_pretrained(str(folder), state_dict=halved, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # peft's empty model card


if __name__ == "__main__":
    typer.run(train)
