"""A training update, beside a plain transformers loop on the same rows. Each side has its own process."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.arithmetic import share
from benchmarks.timing import Line
from interp.engine.devices import multiplies_bfloat16
from interp.engine.weights import DTYPES
from training.recipes.common import Training
from training.recipes.parsing import read_recipe
from training.runs.folder import Run, find_run
from training.runs.placement import Placement
from training.trainer.loop import Batches, rate_at
from training.workers import local, stage_job

_WARM, _ROUNDS, _EACH = 4, 15, 3  # updates that are not timed; rounds that are, and the updates of each
_AS_EXACT = 3  # times the plain loop's error
_BFLOAT16_ERROR = 0.05
_PLAIN = "plain"


def updates() -> Iterator[Line]:
    precisions = ["float32", *["bfloat16"] * multiplies_bfloat16(torch.device("cpu"))]
    for name in ("demo", "bios-demo"):
        with Run.create(read_recipe(name), Placement.of(device="cpu", threads=1)) as run:
            stage_job.make_base(run)
        torch.set_num_threads(1)
        seconds = _in_turns(run, [*precisions, _PLAIN])
        # Training amplifies the last bit, so that the losses of two right loops drift apart.
        errors = _gradient_errors(run, precisions)
        for precision in precisions:
            ours, exact = seconds[precision], precision == "float32"
            title = f"A training step of {name} on the CPU in {precision}, against a plain float32 loop"
            own, plain = errors[precision], errors[_PLAIN]
            check = (
                f"the first gradient is {own:.1e} of its length from float64's, and that loop's {plain:.1e}"
            )
            agrees = own < max(_AS_EXACT * plain, 0 if exact else _BFLOAT16_ERROR)
            reached = share(_steps(run, precision).__next__, ours, DTYPES[precision])
            yield Line(title, ours, seconds[_PLAIN], 1.5 if exact else None, check, agrees, reached)


def _gradient_errors(run: Run, precisions: Sequence[str]) -> dict[str, float]:
    lesson = stage_job.StageWork(run, run.jobs[1], "cpu").lesson
    rows = {name: torch.from_numpy(array).long() for name, array in lesson.batch(0).items()}

    def gradient(network: Any, loss: Callable[[Any], torch.Tensor]) -> torch.Tensor:
        return parameters_to_vector(torch.autograd.grad(loss(network), list(network.parameters()))).double()

    def plain_loss(network: Any) -> torch.Tensor:
        logits = network(rows["input_ids"]).logits[:, :-1].flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, rows["labels"][:, 1:].flatten())

    exact, trainer = gradient(lesson.network().double(), plain_loss), lesson.trainer()
    found = {_PLAIN: gradient(lesson.network(), plain_loss)}
    for precision in precisions:
        trainer.autocast = precision == "bfloat16"
        found[precision] = gradient(trainer.network, trainer.precision()(partial(lesson.loss, batch=rows)))
    return {side: ((one - exact).norm() / exact.norm()).item() for side, one in found.items()}


def _in_turns(run: Run, sides: Sequence[str]) -> dict[str, float]:
    """Each side's median seconds for an update. They take turns, since the machine's speed wanders."""
    rounds: dict[str, list[float]] = {side: [] for side in sides}
    with ExitStack() as stack:
        processes = {
            side: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", __name__, run.id, side],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=1,
                    text=True,
                    env=os.environ | ({} if side == _PLAIN else local.KEEP_MEMORY),
                )
            )
            for side in sides
        }
        for count in [_WARM] + [_EACH] * _ROUNDS:
            for side, process in processes.items():
                assert process.stdin and process.stdout
                print(count, file=process.stdin)
                rounds[side].append(float(process.stdout.readline()))
    return {side: statistics.median(own[1:]) for side, own in rounds.items()}


def plain_loop(network: Any, settings: Training, corpus: Batches, losses: list[float]) -> Iterator[None]:
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=settings.weight_decay, eps=settings.epsilon
    )
    for step in range(settings.updates):
        rows = corpus.batch(step)
        loss = network(**{k: torch.from_numpy(v).long().to(network.device) for k, v in rows.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip)
        optimiser.param_groups[0]["lr"] = rate_at(step, settings)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        yield


def _steps(run: Run, side: str) -> Iterator[Any]:
    stage = stage_job.StageWork(run, run.jobs[1], "cpu")
    if side == _PLAIN:
        return plain_loop(stage.lesson.network().train(), stage.stage, stage.lesson, [])
    stage.trainer.autocast = side == "bfloat16"
    return stage.trainer.updates(stage.lesson)


def _serve(run: Run, side: str) -> None:
    """Reads how many updates to make, and prints the processor time of each, on one thread."""
    torch.set_num_threads(1)
    steps = _steps(run, side)
    for count in map(int, sys.stdin):
        began = time.process_time()
        for _ in range(count):
            next(steps)
        print((time.process_time() - began) / count, flush=True)


if __name__ == "__main__":
    _serve(find_run(sys.argv[1]), sys.argv[2])
