"""Several processes on one job. Each test starts real ones, through torchrun."""

import os
import subprocess
import sys

import psutil
import pytest

from interp.base import hardware
from interp.base.errors import InputError
from tests.training import rig
from tests.training.conftest import ONE_CORE
from tests.training.rig import ended, until, while_active
from tests.training.studies.repair import mills
from training.runs.folder import Run
from training.runs.metrics import read_metrics
from training.runs.placement import Placement
from training.workers import control, stage_job
from training.workers.status import status

TWO = Placement(device="cpu", threads=1, processes=2)


def members(run):
    """In the order of their ranks."""
    found = [
        one
        for one in psutil.process_iter(["cmdline"])
        if (one.info["cmdline"] or [])[3:5] == ["training.workers.member", str(run.path)]
    ]
    return sorted(found, key=lambda one: one.pid)


def prepared(recipe, placement):
    """With its base made here, which saves a worker's imports."""
    with Run.create(recipe, placement) as run:
        stage_job.make_base(run)
    return run


def curve(run, metric="loss"):
    return read_metrics(run, run.arms[0]).query("metric == @metric")["value"].tolist()


@pytest.mark.slow
def test_two_processes_repair_as_one_does_also_after_a_kill(tmp_path):
    settings = 'training.precision="float32"', "training.updates=60", "training.save_every=5"
    recipe = mills.recipe(tmp_path / "mills", *settings, "training.measure_every=30", "training.rows=5")
    alone, run = rig.worked_here(prepared(recipe, ONE_CORE)), prepared(recipe, TWO)
    control.resume(run)
    while_active(run, lambda: run.saved_step(run.arms[0]))
    first, _ = members(run)
    first.suspend()  # so that it cannot finish first
    rig.worker(run).kill()
    first.resume()
    until(lambda: not members(run))
    assert 5 <= ended(run, "interrupted").step < 60
    control.resume(run)
    ended(run)
    assert run.read_log().count("started on cpu, in 2 processes") == 2 and "resuming after" in run.read_log()
    assert curve(run) == pytest.approx(curve(alone), rel=1e-3) and len(curve(run)) == 60
    assert curve(run, "drift") == pytest.approx(curve(alone, "drift"), rel=1e-3)


@pytest.mark.slow
def test_a_process_that_is_killed_fails_the_run_and_a_cancel_saves():
    run = prepared(rig.tiny(*rig.ENDLESS, "training.save_every=100_000"), TWO)  # the second gets no row
    control.resume(run)
    reached = while_active(run, lambda: status(run).step)
    assert control.cancel(run) and not members(run)
    saved = ended(run, "cancelled").step
    assert saved >= reached
    control.resume(run)
    while_active(run, lambda: status(run).step > saved)
    members(run)[1].kill()
    assert "ended by SIGKILL" in ended(run, "failed").cause
    assert not members(run) and run.saved_step(run.arms[0]) >= saved


@pytest.mark.slow
def test_the_tasks_of_two_nodes_find_each_other_and_give_the_losses_of_one_process():
    """Both are on this machine, and are started as srun starts them."""
    recipe = rig.tiny("training.updates=20", "training.rows=3", "training.checkpoints=1")
    run = prepared(recipe, Placement(executor="slurm", device="cpu", threads=1, nodes=2))
    code = "import sys; from training.workers.slurm import work_on; work_on(*sys.argv[1:])"
    variables = os.environ | {"SLURM_JOB_ID": "7", "GLOO_SOCKET_IFNAME": "lo0" if psutil.MACOS else "lo"}
    command = [sys.executable, "-P", "-c", code, run.path, run.arms[0].name]
    tasks = [subprocess.Popen(command, env=variables | {"SLURM_PROCID": str(task)}) for task in (1, 0)]
    try:
        assert [task.wait(rig.PATIENCE) for task in tasks] == [0, 0], run.read_log()
    finally:
        for task in tasks:
            task.kill()
    assert "in 2 processes" in run.read_log()
    assert curve(run) == pytest.approx(curve(rig.worked_here(prepared(recipe, ONE_CORE))), rel=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"processes": 3},
            "Each of 3 processes needs a GPU of its own, and starting at cuda:0 this machine has 2",
        ),
        ({"processes": 2, "device": "cuda:1"}, "at cuda:1 this machine has 1"),
        ({"nodes": 2}, "nodes is a setting for Slurm"),
        ({"executor": "slurm", "processes": 4, "gpus": 2}, "Ask for --gpus 4"),
        ({"device": "auto"}, "holds the whole model on one device"),
    ],
)
def test_processes_that_cannot_be_placed_are_refused(given, message, monkeypatch):
    gpus = [hardware.Device(name=f"cuda:{index}", label="GPU") for index in range(2)]
    monkeypatch.setattr(
        hardware, "present", lambda name=None: hardware.Hardware(devices=(*gpus, hardware.CPU))
    )
    assert Placement.of(processes=2).devices_from("cuda:0") == ["cuda:0", "cuda:1"]
    with pytest.raises(InputError, match=message):
        Placement.of(**given)
