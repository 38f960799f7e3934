"""A new kind of data, or a new task, takes one file and one line in a list. The files are in tests/toys."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import mlflow.pyfunc
import numpy as np
import pandas as pd
import yaml

import greedy
import greedy_core
from greedy_core import modalities, task
from tests.toys import share
from tests.toys.strokes import Strokes


def test_a_new_modality_goes_from_init_to_the_report(services, cli, monkeypatch):
    strokes = Strokes()
    strokes.plain_features = Mock(wraps=strokes.plain_features)
    monkeypatch.setattr(modalities, "MODALITIES", [strokes, *modalities.MODALITIES])
    random = np.random.default_rng(0)
    is_clockwise = np.arange(80) % 2
    angles = random.uniform(0, 6, (80, 1)) + np.outer(1 - 2 * is_clockwise, np.linspace(0, 6, 20))
    np.save("circles.npy", np.stack([np.cos(angles), np.sin(angles)], axis=2))
    np.save("labels.npy", is_clockwise)

    written = cli("init", "circles.npy", "--labels", "labels.npy", "--set", "data.shape=[20, 2]").out
    assert "the common turns of a pen" in written
    assert "disturbances: {noise: 0.05}" in written
    result = greedy.run(yaml.safe_load(written))
    assert result["metrics"]["cv_error"] < 0.1
    assert strokes.plain_features.called
    assert "Each line is a stroke of the pen." in Path(result["report"]).read_text(encoding="utf-8")


def core_with_the_share(folder):
    """A copy of the core with the toy in it. A registered model carries its core, so patching a list is not enough."""
    core = shutil.copytree(Path(greedy_core.__file__).parent, folder / "greedy_core")
    toy = Path(share.__file__).read_text(encoding="utf-8")
    (core / "task/share.py").write_text(toy.replace("from greedy_core.", "from .."), encoding="utf-8")
    with (core / "task/__init__.py").open("a", encoding="utf-8") as listing:
        listing.write("from .share import Share\nTASKS.append(Share)\n")
    return folder


def test_a_new_task_goes_from_init_to_the_report(services, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(task, "TASKS", [*task.TASKS, share.Share])
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
    truth = 1 / (1 + np.exp(-4 * table["a"]))
    table.assign(sold=truth[:80]).to_csv("train.csv", index=False)
    written = cli("init", "train.csv", "--target", "sold", "--set", "data.task=share").out
    Path("spec.yaml").write_text(written, encoding="utf-8")

    path = os.pathsep.join([str(core_with_the_share(tmp_path / "code")), *sys.path])
    command = [sys.executable, "-m", "greedy_cli", "run", "spec.yaml", "--set", "finetune.epochs=60", "--json"]
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert result["metrics"]["cv_mae"] < result["metrics"]["cv_mae_constant"] / 2
    assert "Cross-validated MAE" in Path(result["report"]).read_text(encoding="utf-8")

    registered = mlflow.pyfunc.load_model(str(next(services.rglob("MLmodel")).parent))
    assert registered.predict(table)["prediction"].between(0, 1).all()
