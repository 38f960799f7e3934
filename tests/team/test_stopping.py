"""A run can always be stopped: drills on the real stack."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import greedy
from tests.support.stack import FINAL, eventually

pytestmark = pytest.mark.slow


def has_stopped(stack, run_id):
    """Whether the run and its jobs have ended and their processes are gone, which is what frees a worker's slot."""
    runs = [stack.api(f"/flow_runs/{run_id}"), *stack.children(run_id)]
    processes = [Path("/proc", run["infrastructure_pid"], "cwd") for run in runs if run["infrastructure_pid"]]
    return all(run["state_type"] in FINAL for run in runs) and not any(process.exists() for process in processes)


def assert_stops_within_a_minute(stack, run_id):
    eventually(lambda: has_stopped(stack, run_id), seconds=60)
    assert stack.children(run_id)[-1]["state_type"] == "CANCELLED"


@pytest.mark.turn(name="stopping")
def test_cancel_stops_the_job_of_a_run_whose_worker_died(stack, endless, start_training):
    run_id, _ = start_training(endless)
    os.killpg(stack.pids()["cpu-worker"], signal.SIGKILL)

    greedy.cancel(run_id)

    assert_stops_within_a_minute(stack, run_id)
    assert stack.ended(run_id)["state_type"] == "CANCELLED"


@pytest.mark.turn(name="stopping")
def test_a_forked_job_dies_with_its_stand_in_and_the_next_one_can_be_cancelled(stack, endless, start_training):
    def forks():
        """The processes of the gpu pool's runs, which all work in a folder that the worker made for the run."""
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with suppress(OSError):
                if re.match(rf"{stack.state}/gpu-worker[.\d]*/tmp/", str(link.readlink())):
                    found.append(link)
        return found

    run_id, child = start_training(endless)
    first = forks()
    assert len(first) == 2  # the stand-in and the run

    os.kill(int(child["infrastructure_pid"]), signal.SIGKILL)

    assert "SIGKILL" in stack.ended(child["id"])["state"]["message"] + stack.log(child["id"])
    eventually(lambda: not set(first) & set(forks()), seconds=60)
    eventually(lambda: [job["state_type"] for job in stack.children(run_id)] == ["CRASHED", "RUNNING"])
    greedy.cancel(run_id)
    assert_stops_within_a_minute(stack, run_id)
    eventually(lambda: not forks(), seconds=60)


@pytest.mark.turn(name="stopping")
def test_ctrl_c_on_a_local_sweep_stops_its_jobs(stack, endless, training_child):
    Path("endless.json").write_text(json.dumps(endless))
    command = [sys.executable, "-m", "greedy_cli", "sweep", "endless.json", "--grid", "layers.0.units=12,13"]
    sweeps = {"flows": {"name": {"any_": ["sweep"]}}, "flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as sweep:
        try:
            (run,) = eventually(lambda: stack.api("/flow_runs/filter", sweeps))
            training_child(run["id"])

            sweep.send_signal(signal.SIGINT)

            assert_stops_within_a_minute(stack, run["id"])
            assert sweep.wait(30) == 130
        finally:
            sweep.kill()
    assert [job["state_type"] for job in stack.children(run["id"])] == ["CANCELLED"] * 2


@pytest.mark.turn(name="cancelling")
def test_cancel_stops_a_run_after_prefect_has_been_away(stack, endless, start_training):
    run_id, _ = start_training(endless)
    with stack.without_prefect(signal.SIGKILL):
        time.sleep(40)
    assert not has_stopped(stack, run_id)

    greedy.cancel(run_id)

    assert_stops_within_a_minute(stack, run_id)


@pytest.mark.turn(name="stopping")
def test_a_schedule_runs_one_at_a_time_and_skips_the_ticks_that_it_missed(stack, endless, in_s3):
    def ticks(state):
        return [run["id"] for run in stack.runs_of(f"pretrain/{endless['name']}") if run["state_name"] == state]

    greedy.deploy(in_s3(endless), cron="* * * * * */10")
    try:
        eventually(lambda: len(ticks("AwaitingConcurrencySlot")) >= 2 and ticks("Running"), seconds=300)
        (first,) = ticks("Running")
        waiting = set(ticks("AwaitingConcurrencySlot"))

        greedy.cancel(first)

        (second,) = eventually(lambda: set(ticks("Running")) - {first}, seconds=300)
        eventually(lambda: waiting - {second} <= set(ticks("Cancelled")), seconds=120)
        assert "Skipped" in stack.ended(min(waiting - {second}))["state"]["message"]
    finally:
        greedy.deploy(endless)
        for run in stack.runs_of(f"pretrain/{endless['name']}"):
            greedy.cancel(run["id"])
