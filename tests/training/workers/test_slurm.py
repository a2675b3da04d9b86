"""Against the real one-node Slurm of `.ci/with-slurm`, which has two CPUs."""

import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from interp.base.errors import InputError
from tests.training import rig
from tests.training.rig import ENDLESS, TWO_STAGES, ended, recallscope, rows, until, weights, while_active
from training.runs.folder import Run, all_runs
from training.runs.metrics import read_metrics
from training.runs.placement import Placement
from training.workers import control
from training.workers.status import status

pytestmark = pytest.mark.slow


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue(run, field="%T", states="all"):
    """One of squeue's fields for each of a run's jobs, by id, in the order that they were sent."""
    listed = ask("squeue", "-h", "--array", "-t", states, "--name", run.id, "-o", f"%i {field}").splitlines()
    pairs = (line.split(" ", 1) for line in listed)
    return dict(sorted(pairs, key=lambda pair: [int(part) for part in pair[0].split("_")]))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLSCOPE_WORKSPACE", str(root := tmp_path / "a workspace"))
    monkeypatch.delenv("RECALLSCOPE_READ_ONLY", raising=False)
    return root


@pytest.fixture(autouse=True)
def _cluster(require):
    """Never a user's own cluster: these tests pre-empt and cancel whatever is on it."""
    settings = Path(os.environ.get("SLURM_CONF", ""))
    ours = settings.is_file() and "ClusterName=recallscope-test" in settings.read_text()
    require(ours, "There is no Slurm to test with. Run `.ci/with-slurm make test-slow` as root.")
    yield
    ask("scancel", "--me")
    until(lambda: not ask("squeue", "-h"))


@pytest.fixture
def send(tmp_path):
    (tmp_path / "tiny.toml").write_text(rig.TINY)

    def sent(*settings, options=(), **process):
        arguments = ["--executor", "slurm", "--threads", 1, *options, *(f"--set={one}" for one in settings)]
        (row,) = rows("train", tmp_path / "tiny.toml", "--detach", *arguments, **process)
        return Run(Path(row["path"]))

    return sent


@pytest.fixture
def block():
    """Takes the whole node, from whichever job has it, and returns a function that gives it back."""

    def taken():
        urgent = ("sbatch", "--parsable", "-p", "urgent", "-c", "2", "-o", "/dev/null")
        job = ask(*urgent, "--wrap", f"sleep {rig.PATIENCE}").strip()
        until(lambda: ask("squeue", "-h", "-j", job, "-o", "%T").strip() == "RUNNING")
        return lambda: ask("scancel", job)

    return taken


def test_seeds_go_as_an_array_and_a_stage_waits_for_the_one_it_needs(send, block, start):
    small = ("training.updates=10", "training.checkpoints=1", TWO_STAGES, "seeds=2")
    release, local = block(), start(*small)
    run = send(*small, options=("--partition", "main", "--time-limit", 30, "--memory", 2))
    waits_for = queue(run, "%E")
    base, earlier, _, plain, _ = (job.partition("_")[0] for job in waits_for)
    assert waits_for == {base: "(null)"} | {
        f"{array}_{seed}": f"{condition}(unfulfilled)"
        for array, condition in ((earlier, f"afterok:{base}"), (plain, f"aftercorr:{earlier}_*"))
        for seed in (0, 1)
    }
    assert set(queue(run, "%P %l %m %c").values()) == {"main 30:00 2G 1"}
    assert status(run).state == "queued"
    release()
    assert ended(run).step == ended(local).step == 40
    assert weights(run) == weights(local)
    log = recallscope("jobs", "logs", run.id).stdout
    assert log.index("earlier.seed1: done") < log.index("plain.seed1: started")

    def lines(text):
        return sorted(line[len("2026-01-01 00:00:00") :] for line in text.splitlines())

    assert lines(log) == lines(local.read_log())
    until(lambda: set(queue(run).values()) == {"COMPLETED"})


def test_a_job_that_is_pre_empted_or_out_of_time_is_requeued_and_ends_with_the_same_bits(
    send, block, uninterrupted
):
    run = send("training.save_every=1000", "seeds=2")  # only being stopped saves
    first, second = run.jobs[1:]

    def has_passed(job, step):
        return any(one.job == job and one.step > step for one in status(run).jobs)

    while_active(run, lambda: has_passed(first, 0))
    for process in psutil.process_iter(["cmdline"]):  # so that it cannot finish first; Slurm wakes it
        if (line := process.info["cmdline"]) and "python" in line[0] and str(run.path / "slurm") in line:
            process.suspend()
    release = block()
    until(lambda: status(run).state == "queued" and not queue(run, states="running,completing"))
    pre_empted = run.saved_step(first)
    assert 0 < pre_empted < 600
    release()

    while_active(run, lambda: has_passed(first, pre_empted))
    _, task, _ = queue(run)
    ask("scancel", "--signal", "USR2", task)  # what Slurm sends shortly before the time limit
    ended(run)
    resumed = [int(step) for step in re.findall(r"seed0: resuming after step (\d+)", run.read_log())]
    assert resumed[0] == pre_empted < resumed[1]
    assert weights(run)["plain.seed0"] == weights(uninterrupted)["plain"]
    assert run.read_log().count("going back into the queue") == 1
    assert run.is_done(second)


def test_status_logs_cancel_and_resume_look_as_they_do_locally(send):
    run = send(*ENDLESS, "training.save_every=100_000", TWO_STAGES)
    reached = while_active(run, lambda: status(run).step)
    (row,) = rows("jobs")
    assert (row["state"], row["steps"], row["pid"]) == ("running", 200_000, None)
    assert not control.resume(run)

    (row,) = rows("jobs", "cancel", run.id)
    assert row["state"] == "cancelled" and row["step"] >= reached
    assert list(queue(run).values()) == ["COMPLETED", "CANCELLED", "CANCELLED"]
    assert f"earlier: saved step {row['step']} of" in recallscope("jobs", "logs", run.id).stdout

    assert rows("jobs", "resume", run.id)[0]["state"] in ("queued", "running")
    while_active(run, lambda: status(run).step > row["step"])
    (job,) = queue(run, states="running")
    ask("scancel", "--signal", "KILL", job)
    ended(run, "interrupted")

    assert control.resume(run)
    control.delete(run)
    assert not queue(run, states="pending,running") and not run.path.exists()


def test_two_processes_share_a_job_that_is_requeued_and_give_the_losses_of_one(send, uninterrupted):
    run = send("training.save_every=1000", options=("--processes", 2))
    while_active(run, lambda: status(run).step)
    _, job = queue(run)
    ask("scancel", "--signal", "USR2", job)
    ended(run)
    assert list(queue(run, "%c").values()) == ["1", "2"]
    assert run.read_log().count("in 2 processes") == 2 and "resuming after step" in run.read_log()
    # A point is the mean since the one before, and each save adds a point.
    ours, alone = (read_metrics(one, one.arms[0]).query("metric == 'loss'") for one in (run, uninterrupted))
    both = ours.assign(span=ours.step.diff()).merge(alone.assign(span=alone.step.diff()), on=["step", "span"])
    assert len(both) > 100 and both["value_x"].tolist() == pytest.approx(both["value_y"].tolist(), rel=1e-2)


def test_a_job_that_fails_shows_its_cause_and_holds_up_only_those_after_it(send):
    wild = 'stages.wild={split = "target", rate = 1e30}'
    arms = 'arms={doomed = ["wild", "targets"], plain = ["targets"]}'
    run = send("training.updates=10", "training.checkpoints=1", wild, arms)
    found = ended(run, "failed")
    assert found.cause.startswith("wild: Training diverged")
    assert [one.state for one in found.jobs] == ["done", "failed", "waiting", "done"]
    until(lambda: list(queue(run).values()) == ["COMPLETED", "FAILED", "CANCELLED", "COMPLETED"])


def test_after_an_interruption_each_seed_waits_only_for_what_it_lacks(create, work_here, block):
    run = work_here(create("training.updates=1", TWO_STAGES, "seeds=3"))
    for job in ("plain.seed0", "earlier.seed1", "plain.seed1", "earlier.seed2"):
        (run.path / "models" / job).rename(run.path / job)
    (run.path / "slurm").mkdir()
    block()
    assert control.resume(run)
    waits_for = queue(run, "%E")
    earlier = next(iter(waits_for)).partition("_")[0]
    # The second array is not the first one's match, task for task, so it waits for the whole.
    assert list(waits_for.values()) == ["(null)"] * 3 + [f"afterok:{earlier}_*(unfulfilled)"]


def test_a_run_sent_from_inside_another_job_does_not_inherit_its_allocation(send):
    inside = {"SLURM_JOB_ID": "999", "SLURM_ARRAY_JOB_ID": "998", "SLURM_ARRAY_TASK_ID": "7"}
    run = send(*ENDLESS, env=os.environ | inside | {"SLURM_MEM_PER_CPU": "999999"})
    while_active(run, lambda: run.is_done(run.jobs[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--partition", "nowhere"), "invalid partition specified: nowhere"), (("--gpus", 1), "gres")],
)
def test_what_slurm_refuses_gives_one_message_and_leaves_nothing(options, message):
    done = recallscope("train", "smoke", "--executor", "slurm", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"Error: Slurm refused the job: .*{message}.*\n", done.stderr)
    assert all_runs() == [] and ask("squeue", "-h") == ""


def test_a_job_that_no_node_can_take_says_why_it_waits(send):
    run = send(options=("--threads", 64))
    assert "PartitionConfig" in until(lambda: status(run).cause)
    assert status(run).state == "queued"


def test_a_workspace_whose_path_slurm_would_rewrite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLSCOPE_WORKSPACE", str(tmp_path / "100%just"))
    with pytest.raises(InputError, match="another --workspace"):
        control.start(rig.tiny(), Placement(executor="slurm"))
