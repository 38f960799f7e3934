"""Real installs in an environment of their own, away from the checkout."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pandas as pd
import pytest

import greedy
from tests.support.services import wait_for_model_server
from tests.support.tiny import customers, table_spec

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
LOAD = """
import importlib.util, sys
import mlflow.pyfunc, pandas as pd
assert not any(map(importlib.util.find_spec, ["greedy_core", "prefect", "duckdb"]))
mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.read_csv("new.csv", dtype={"id": str})).to_parquet("loaded.parquet")
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Starts empty. The tests add to it in order, as a second copy of torch takes minutes."""
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


@pytest.fixture(autouse=True)
def _inside(environment, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", f"{environment}{os.pathsep}{os.environ['PATH']}")


def install(*arguments):
    subprocess.run(["pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", *arguments], check=True)


@pytest.mark.turn(name="requirements")
def test_a_model_loads_and_serves_with_only_its_requirements(services):
    greedy.run(table_spec())
    rows, model = customers(50, start=1000).drop(columns="churned"), next(services.glob("mlflow/**/MLmodel")).parent
    assert rows.isna().any(axis=None)
    rows.to_csv("new.csv", index=False)
    expected = greedy.predict("churn", "new.csv")
    install("--requirement", model / "requirements.txt")

    subprocess.run(["python", "-c", LOAD, model], check=True)
    pd.testing.assert_frame_equal(pd.read_parquet("loaded.parquet"), expected, check_dtype=False)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = ["mlflow", "models", "serve", "-m", model, "--env-manager", "local", "--port", str(port)]
    with subprocess.Popen(serve, start_new_session=True) as server:
        try:
            wait_for_model_server(server, port)
            body = {"dataframe_records": json.loads(rows.to_json(orient="records"))}
            answer = httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, trust_env=False, timeout=60).json()
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    pd.testing.assert_frame_equal(pd.DataFrame(answer["predictions"]), expected, check_dtype=False)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.turn(name="install")
def test_it_runs_beside_the_users_own_flows_and_tasks(source, tmp_path, monkeypatch):
    subprocess.run(["pip", "uninstall", "--quiet", "--yes", "greedy-pretrain"], check=True)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", ROOT], check=True)
    install(next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}")
    monkeypatch.chdir(tmp_path)
    for name in ("flows.py", "tasks.py"):
        Path(name).write_text("raise SystemExit('the user\\'s file was imported')")

    result = json.loads(subprocess.check_output(["greedy", "run", table_spec(), "--json"]))

    assert (result["model"], len(result["layers"])) == ("models:/churn/1", 2)
    assert Path(result["report"]).is_relative_to(tmp_path / ".greedy")
    subprocess.run(
        ["python", "-c", "import greedy; assert len(greedy.predict('churn', 'train.csv')) == 400"], check=True
    )
