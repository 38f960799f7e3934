"""The whole team stack, run as `make stack` runs it, and a plain HTTP view of it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
from dotenv import dotenv_values

from tests.support.services import ANY_PORTS, INFRA, NO_CALLS_OUT

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def eventually(look, seconds=900, every=2.0):
    """The first answer that is true."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(every)
    return seen


class Stack:
    def __init__(self, folder):
        self.folder, self.state, self.process = folder, folder / ".stack", None
        folder.mkdir(exist_ok=True)
        self.environment = {
            **os.environ,
            **ANY_PORTS,
            **NO_CALLS_OUT,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(INFRA), os.environ.get("PYTHONPATH")])),
            "OMP_NUM_THREADS": "1",
            "GREEDY_GPU_WORKERS": "2",
            "GREEDY_CHECKPOINT_SECONDS": "0",
            "GREEDY_RETRY_SECONDS": "600",  # a restart is slow on a busy machine
        }

    def __enter__(self):
        (self.folder / ".env").unlink(missing_ok=True)
        self.process = subprocess.Popen(self._command("up"), cwd=self.folder, env=self.environment)
        try:
            eventually(lambda: self.process.poll() is not None or "GREEDY_STORE" in self.settings)
            assert self.process.poll() is None, "the stack didn't start"
        except BaseException:
            self.__exit__()
            raise
        self.http = self._client()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(120)

    def make(self, *arguments):
        """`make backup` and the like."""
        command = self._command(*arguments)
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    @property
    def settings(self):
        return dict(dotenv_values(self.folder / ".env"))

    def pids(self):
        return {path.name: int(path.read_text()) for path in (self.state / "pids").iterdir()}

    @contextmanager
    def without_prefect(self, how):
        """Kill or freeze Prefect's server with this signal. After the block, it answers again."""

        def answers():
            with suppress(httpx.HTTPError):
                return self.api("/health")

        group = self.pids()["prefect"]
        self.process.send_signal(signal.SIGSTOP)  # or it would restart Prefect at once
        try:
            os.killpg(group, how)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGCONT)
            self.process.send_signal(signal.SIGCONT)
        eventually(answers)

    def api(self, path, body=None):
        return self.http.request("GET" if body is None else "POST", path, json=body).raise_for_status().json()

    def start(self, deployment, **parameters):
        deployment_id = self.api(f"/deployments/name/{deployment}")["id"]
        return self.api(f"/deployments/{deployment_id}/create_flow_run", {"parameters": parameters})["id"]

    def ended(self, run_id, seconds=900):
        return eventually(lambda: (run := self.api(f"/flow_runs/{run_id}"))["state_type"] in FINAL and run, seconds)

    def runs_of(self, deployment):
        wanted = {"deployment_id": {"any_": [self.api(f"/deployments/name/{deployment}")["id"]]}}
        return self.api("/flow_runs/filter", {"flow_runs": wanted, "sort": "EXPECTED_START_TIME_ASC"})

    def children(self, run_id):
        wanted = {"parent_flow_run_id": {"any_": [run_id]}}
        return self.api("/flow_runs/filter", {"flow_runs": wanted, "sort": "EXPECTED_START_TIME_ASC"})

    def log(self, run_id):
        lines = self.api("/logs/filter", {"logs": {"flow_run_id": {"any_": [run_id]}}, "sort": "TIMESTAMP_ASC"})
        return "\n".join(line["message"] for line in lines)

    def _client(self):
        login = tuple(self.settings["PREFECT_API_AUTH_STRING"].split(":"))
        return httpx.Client(base_url=self.settings["PREFECT_API_URL"], auth=login, timeout=120)

    def _command(self, *arguments):
        return [sys.executable, "-m", "greedy_stack", *map(str, arguments)]
