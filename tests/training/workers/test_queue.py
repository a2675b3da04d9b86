"""Real workers that share a device, and people who steer them at the same time."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from safetensors.torch import load_file

from tests.training import rig
from tests.training.rig import ENDLESS, TWO_STAGES, ended, has_torch, rows, until, weights, worker, workers
from training.runs.folder import all_runs
from training.runs.metrics import curves
from training.workers import control, slots
from training.workers.status import status

pytestmark = pytest.mark.slow


def waits(run):
    rig.while_active(run, lambda: "Waiting for a slot" in run.read_log())
    return status(run).state == "queued"


def test_runs_take_a_slot_in_turn_whatever_becomes_of_its_holder(start):
    first, second, third, fourth = (start(*ENDLESS) for _ in range(4))
    rig.while_active(first, lambda: status(first).step)
    assert waits(second) and waits(third) and waits(fourth)
    assert [has_torch(worker(run)) for run in (first, second, third, fourth)] == [True, False, False, False]

    assert control.cancel(second)
    worker(first).kill()
    until(lambda: status(third).state == "running", seconds=30)
    assert [status(run).state for run in (first, second, fourth)] == ["interrupted", "cancelled", "queued"]

    assert rows("jobs", "slots", 2, "--device", "cpu") == [{"device": "cpu", "slots": 2}]
    until(lambda: status(fourth).state == "running", seconds=30)
    assert status(third).state == "running"


def test_a_worker_has_low_priority_and_outlives_its_terminal(tmp_path):
    (tmp_path / "tiny.toml").write_text(rig.TINY)
    command = [rig.COMMAND, "train", tmp_path / "tiny.toml", *(f"--set={one}" for one in ENDLESS)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as terminal:
        try:
            assert b"step 0 of" in terminal.stderr.readline()
        finally:
            os.killpg(terminal.pid, signal.SIGKILL)
    (run,) = all_runs()
    rig.while_active(run, lambda: run.saved_step(run.jobs[1]))
    (row,) = rows("jobs")
    assert (row["state"], row["pid"]) == ("running", worker(run).pid)
    assert row["seconds_left"] > 0
    assert worker(run).nice() == min(os.nice(0) + 10, 19)

    assert rig.recallscope("jobs", "delete", run.id, "--yes").returncode == 0
    assert workers(tmp_path) == list(run.path.parent.iterdir()) == []


def test_tabs_that_resume_at_once_start_one_worker(start):
    def resume(run):
        together.wait()
        return control.resume(run)

    with slots.tickets(["cpu"]), ThreadPoolExecutor(8) as tabs:
        run, together = start(), threading.Barrier(8)
        for _ in range(5):
            worker(run).kill()
            ended(run, "interrupted")
            assert sum(tabs.map(resume, [run] * 8)) == 1
        assert waits(run)
        assert len(workers(run.path)) == 1


def test_terminals_that_start_cancel_and_resume_at_once_never_give_a_run_two_workers(start, tmp_path):
    def at_once(run):
        """A second look drops a worker that ended while the list was made."""
        alive = []
        for process in workers(run.path):
            with suppress(psutil.NoSuchProcess):
                alive += [process.pid] * bool(process.cmdline())
        return alive

    (tmp_path / "tiny.toml").write_text(rig.TINY)
    with slots.tickets(["cpu"]), ThreadPoolExecutor(6) as terminals:
        run, seen = start(), set()
        commands = [("jobs", action, run.id) for action in ("cancel", "resume", "resume") * 5]
        commands[2:2] = [("train", tmp_path / "tiny.toml", "--detach", "--device", "cpu")] * 2
        answers = [terminals.submit(rows, *command) for command in commands]

        def all_answered():
            alive = at_once(run)
            assert len(alive) <= 1
            seen.update(alive)
            return all(answer.done() for answer in answers)

        until(all_answered)
        assert {row.get("state") for one in answers for row in one.result()} <= {None, "queued", "cancelled"}
        assert len(seen) > 1
        control.resume(run)
        assert [len(until(lambda one=one: workers(one.path))) for one in all_runs()] == [1, 1, 1]


def test_a_study_is_one_run_that_trains_a_shared_stage_once_for_each_seed(start):
    small = ("training.updates=20", "training.checkpoints=1", TWO_STAGES)
    shifted = 'stages.shifted={split = "target", shift = {layer = 1, forms = ["list"]}}'
    study = start(*small, shifted, 'arms.shifted=["earlier", "shifted"]', "seeds=2")
    alone = start(*small, "seed=1")
    assert (ended(study).step, ended(alone).step) == (2 * 3 * 20, 2 * 20)
    names = [f"{job}.seed{seed}" for seed in (0, 1) for job in ("earlier", "plain", "shifted")]
    assert [study.read_log().count(f" {name}: started") for name in names] == [1] * 6
    assert sorted(models := weights(study)) == sorted(names)
    assert len(set(models.values())) == 6
    assert models["plain.seed1"] == weights(alone)["plain"]

    # Twenty small updates leave a model nearer to the one that it started from than to another seed's.
    def distance(*pair):
        one, other = (load_file(study.path / "models" / name / "model.safetensors") for name in pair)
        return sum((one[key] - other[key]).square().sum() for key in one)

    assert distance("plain.seed1", "earlier.seed1") < distance("plain.seed1", "earlier.seed0") / 2
    accuracy = curves(study, study.jobs[-1]).query("metric == 'accuracy'")
    assert list(zip(accuracy.stage, accuracy.step, strict=True)) == [("earlier", 20), ("shifted", 40)]
