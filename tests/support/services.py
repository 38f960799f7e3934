"""The real services, on free loopback ports, started by the scripts that `make stack` uses."""

import os
import time
from contextlib import contextmanager

import httpx

from greedy_stack.state import INFRA, PORTS, State
from greedy_stack.supervise import Supervisor

ANY_PORTS = dict.fromkeys(PORTS, "0")
NO_CALLS_OUT = {"AWS_EC2_METADATA_DISABLED": "true", "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}

# So that a bare `pytest` finds what `make tools` installed.
os.environ["PATH"] = os.pathsep.join([str(INFRA.parent / ".tools" / "bin"), os.environ["PATH"]])


@contextmanager
def s3_server(folder):
    """Run SeaweedFS with the bucket `greedy`, and yield the AWS_* and GREEDY_STORE settings that reach it."""
    state = State.open(folder, ANY_PORTS)
    with Supervisor(state) as supervisor:
        supervisor.start(["s3"])
        yield state.s3_settings() | NO_CALLS_OUT


def wait_for_model_server(server, port):
    for _ in range(600):
        assert server.poll() is None, "the server stopped"
        try:
            return httpx.get(f"http://127.0.0.1:{port}/ping", trust_env=False).raise_for_status()
        except httpx.TransportError:
            time.sleep(0.3)
    raise AssertionError("the server never answered")
