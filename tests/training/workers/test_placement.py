"""Which device a local run gets. The machine's answer is made up, and no worker is started."""

from types import SimpleNamespace

import pytest

from interp.base import hardware
from interp.base.errors import InputError
from interp.base.hardware import CPU, Device, Hardware
from tests.training.rig import tiny
from training.runs.placement import Placement
from training.workers import control, local, slots

TWO_GPUS = Hardware(devices=(Device(name="cuda:0", label=""), Device(name="cuda:1", label=""), CPU))


@pytest.mark.parametrize(
    ("machine", "asked", "given"),
    [(TWO_GPUS, None, "cuda:0"), (TWO_GPUS, "cuda:1", "cuda:1"), (Hardware(note="Too old."), None, "cpu")],
)
def test_the_queue_and_the_worker_get_the_device_that_torch_finds(
    workspace, monkeypatch, machine, asked, given
):
    commands = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "present", lambda _: machine)
    monkeypatch.setattr(
        local.subprocess, "run", lambda line, **_: commands.append(line) or SimpleNamespace(stdout=b"0")
    )
    run = control.start(tiny(), Placement.of(device=asked))
    assert (commands[-1][-1], run.last_placement.device, run.placement.device) == (given, given, asked)
    assert [file.parent.name for file in workspace.rglob("*.ticket")] == [given.replace(":", "-")]


def test_a_gpu_that_torch_does_not_find_is_refused_before_the_run_is_made(monkeypatch):
    monkeypatch.setattr(hardware, "present", lambda _: TWO_GPUS)
    with pytest.raises(InputError, match="no device 'cuda:2'"):
        Placement.of(device="cuda:2")


def test_runs_queue_for_the_card_itself_whatever_number_they_see(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with slots.tickets(["cuda:0"]):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 3")
        assert (slots.has_slot("cuda:0", 2), slots.has_slot("cuda:1", 2)) == (True, False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        assert (slots.has_slot("cuda:0", 2), slots.has_slot("cuda:3", 2)) == (True, False)
