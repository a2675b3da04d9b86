"""Time and peak memory of whole commands on a LoRA fine-tune, in float32 and quantised.

python -m benchmarks.large FOLDER MODEL [diagnose:float32 patch:nf4 repair:nf4 ...]

The folder keeps the fine-tune and each command's rows, so a later call adds to the same comparison.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import tomli_w

from interp.base.workspace import WORKSPACE_VARIABLE
from interp.store.checkpoints import find

FACTS, UPDATES = 20, 3
COMMANDS = {
    "diagnose": ["--taught", "statement", "--form", "list", "--form", "question"],
    "patch": ["--form", "list", "--from", "statement", "--source", "same"],
}
HOLDINGS: dict[str, dict[str, str]] = {
    "float32": {},
    "bfloat16": {"dtype": "bfloat16"},
    "int8": {"quantize": "int8"},
    "nf4": {"quantize": "nf4"},
    "split": {"device": "auto", "max-memory": "cpu=300MB"},
}
_RECALLSCOPE = sys.executable, "-c", "from app.cli import main; main()"
_LEARNED, _MOST_UPDATES, _SAMPLE_SECONDS = 0.05, 40, 0.1


def fine_tune(model: str, folder: Path) -> None:
    """QLoRA on the statements of invented capitals, until it recites them."""
    from interp.data.tokenizer import Tokenizer
    from interp.engine.holding import Holding
    from interp.engine.weights import read_tokenizer
    from training.recipes.common import Training
    from training.recipes.forms import Lora
    from training.trainer import networks, packing
    from training.trainer.loop import Trainer

    facts, source = find("demo/statements").facts()[:FACTS], find(model)
    table = pd.DataFrame([(one.subject, one.relation, one.answer) for one in facts])
    table.to_csv(folder / "facts.csv", header=["subject", "relation", "answer"], index=False)
    tokenizer, targets = Tokenizer(read_tokenizer(source)), []
    for fact in facts:
        asked = tokenizer.prompt(f"The {fact.relation} of {fact.subject} is")
        said = tokenizer.answer(asked, f"{fact.answer}.")
        targets.append(packing.Target(asked.tokens + said, len(asked.tokens)))
    network = networks.with_lora(Holding.of("cpu", quantize="nf4").read(source), Lora(rank=8, alpha=16), 0)
    settings = Training(updates=_MOST_UPDATES, rate=1e-3, warmup=0, decay_share=0)
    trainer = Trainer(network, settings, 0, packing.loss, cpu_bfloat16=True)
    for _ in trainer.updates(SimpleNamespace(batch=lambda step: packing.batch_of(targets))):
        if trainer.losses()[-1] < _LEARNED:
            break
    network.active_peft_config.base_model_name_or_path = model
    network.save_pretrained(folder / "adapter", save_embedding_layers=False)


def _arguments(command: str, held: str, folder: Path) -> list[str]:
    adapter, facts = str(folder / "adapter"), str(folder / "facts.csv")
    if command != "repair":
        options = (f"--{name}={value}" for name, value in ({"device": "cpu"} | HOLDINGS[held]).items())
        return [command, adapter, "--facts", facts, *COMMANDS[command], *options]
    recipe = {
        "name": "repair",
        "model": {"base": adapter},
        "documents": {"facts": {"file": facts}, "taught": "statement"},
        "training": {"rows": 10, "row_tokens": 1024, "checkpoints": 1, "save_every": UPDATES},
        "stages": {"repaired": {}},
        "arms": {"repaired": ["repaired"]},
    }
    (file := folder / f"repair-{held}.toml").write_text(tomli_w.dumps(recipe | HOLDINGS[held]))
    return ["train", str(file), "--device", "cpu", "--threads", "1"]


def measured(arguments: list[str], output: Path) -> tuple[float, int]:
    """Processor seconds, and the most resident bytes: of the command and its run's worker together.

    A run is stopped once it has saved its first updates.
    """
    seconds, peak, stopped = dict[int, float](), 0, False
    with tempfile.TemporaryDirectory() as workspace, output.open("w") as rows:
        variables = os.environ | {WORKSPACE_VARIABLE: workspace, "OMP_NUM_THREADS": "1"}
        command = psutil.Popen([*_RECALLSCOPE, *arguments, "--json"], stdout=rows, env=variables)
        watched: dict[int, psutil.Process] = {command.pid: command}
        while command.poll() is None and not stopped:
            for note in Path(workspace).glob("runs/*/worker.json"):
                with suppress(psutil.Error):
                    watched.setdefault(pid := json.loads(note.read_bytes())["pid"], psutil.Process(pid))
            resident = 0
            for pid, process in watched.items():
                with suppress(psutil.Error):
                    resident += process.memory_info().rss
                    seconds[pid] = sum(process.cpu_times()[:2])
            peak, stopped = max(peak, resident), any(Path(workspace).glob("runs/*/jobs/*/state.safetensors"))
            time.sleep(_SAMPLE_SECONDS)
        for process in watched.values() if stopped else ():
            process.kill()
    if command.wait() and not stopped:
        output.unlink()
        sys.exit(f"{' '.join(arguments)} failed.")
    return sum(seconds.values()), peak


def compared(command: str, found: Path, exact: Path) -> str:
    if command == "repair" or found == exact or not exact.is_file():
        return ""
    ours, theirs = (pd.read_json(file) for file in (found, exact))
    if command == "diagnose":
        same = [
            (ours[name].map(str) == theirs[name].map(str)).sum() for name in ("verdict", "missed", "cause")
        ]
        return "of {} facts, {} have float32's verdict, {} its missed forms and {} its cause".format(
            len(ours), *same
        )
    apart = (ours["accuracy"] - theirs["accuracy"]).abs() * ours["n"]
    return f"at most {apart.max():.0f} facts from float32's in a layer, and {apart.mean():.1f} on average"


def main(place: str, model: str, *wanted: str) -> None:
    (folder := Path(place).absolute()).mkdir(parents=True, exist_ok=True)
    if not (folder / "adapter").is_dir():  # in another process, which gives its memory back
        code = (
            "import sys, pathlib, benchmarks.large as b; b.fine_tune(sys.argv[1], pathlib.Path(sys.argv[2]))"
        )
        subprocess.run([sys.executable, "-c", code, model, folder], check=True)
    usual = [f"{command}:{held}" for command in (*COMMANDS, "repair") for held in ("float32", "nf4")]
    for command, held in (one.split(":") for one in wanted or usual):
        output, exact = (folder / f"{command}-{name}.json" for name in (held, "float32"))
        seconds, peak = measured(_arguments(command, held, folder), output)
        cells = (
            model,
            command,
            held,
            f"{seconds:.0f} s",
            f"{peak / 1e9:.1f} GB",
            compared(command, output, exact),
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
