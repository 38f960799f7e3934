"""Runs outlive an outage of Prefect: drills on the real stack."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import greedy
from tests.support.stack import eventually

# Each case waits for four and a half minutes, which is more than a turn of CI may take.
pytestmark = [pytest.mark.slow, pytest.mark.turn(name=None)]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_waiting_ends_only_with_the_run_when_prefect_is_away(how, stack, new_spec, endless, in_s3, training_child):
    """One run trains all through the outage, in the slot of a schedule. The other finishes its layer during it."""

    def submit_and_wait(spec):
        Path(spec["name"] + ".json").write_text(json.dumps(spec))
        command = [sys.executable, "-m", "greedy_cli", "submit", spec["name"] + ".json", "--wait", "--json"]
        waiter = waiters.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        waiters.callback(waiter.kill)
        (run,) = eventually(lambda: [run for run in stack.runs_of(f"pretrain/{spec['name']}") if run["start_time"]])
        waiters.callback(greedy.cancel, run["id"])
        training_child(run["id"])
        return waiter, run["id"]

    long_spec, short_spec = in_s3(endless), new_spec(epochs=300)
    greedy.deploy(long_spec, cron="0 2 29 2 *")
    greedy.deploy(short_spec)
    with ExitStack() as waiters:
        long_waiter, long_run = submit_and_wait(long_spec)
        short_waiter, short_run = submit_and_wait(short_spec)

        with stack.without_prefect(how):
            time.sleep(150)

        printed, _ = short_waiter.communicate(timeout=600)
        assert (short_waiter.returncode, json.loads(printed).get("state")) == (0, "Completed"), printed
        assert [job["state_type"] for job in stack.children(short_run)] == ["COMPLETED"]
        with pytest.raises(subprocess.TimeoutExpired):
            long_waiter.wait(120)  # longer than it takes to be marked Crashed
        assert greedy.result(long_run)["state"] == "Running"
        assert [job["state_type"] for job in stack.children(long_run)] == ["RUNNING"]

        greedy.cancel(long_run)

        assert long_waiter.wait(60) == 1
        eventually(lambda: stack.children(long_run)[0]["state_type"] == "CANCELLED", seconds=60)
