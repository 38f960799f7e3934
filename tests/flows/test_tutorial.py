"""docs/tutorial.md, run as written, but on a free port and the test's own GREEDY_HOME."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd

import greedy
from tests.support.services import wait_for_model_server

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_goes_from_no_labels_to_a_served_model(services, cli):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    page = PAGE.replace("5001", str(port))
    make_table, label = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(make_table, {})
    *commands, serve, request = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines()

    for line in commands:
        if line == "python label.py":
            exec(label, {})
            continue
        command, _, output = line.partition(" > ")
        outcome = cli(*shlex.split(command)[1:])
        assert outcome.code == 0, outcome.err
        if output:
            Path(output).write_text(outcome.out, encoding="utf-8")
    assert "semi_supervised" in Path("spec.yaml").read_text(encoding="utf-8")
    versions = greedy.models("cancer")
    assert [version["promotion"]["promoted"] for version in versions] == [True] * 4
    assert [version["promotion"]["rows"] for version in versions] == [0, 0, 80, 120]
    assert len({version["lineage"]["layers"] for version in versions}) == 1
    assert list(pd.read_csv("flagged.csv"))[4:7] == ["prediction_set", "reason_1", "effect_1"]
    predictions = pd.read_csv("predictions.csv")
    assert (predictions["prediction"] != pd.read_csv("new.csv")["diagnosis"]).mean() < 0.1

    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    with subprocess.Popen(serve, shell=True, env=environment, start_new_session=True) as server:
        try:
            wait_for_model_server(server, port)
            answer = subprocess.run(request, shell=True, env=environment, capture_output=True, check=True)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(answer.stdout)["predictions"]), predictions, atol=1e-6)
