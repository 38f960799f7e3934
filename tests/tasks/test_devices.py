import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import greedy_core
from greedy_core.errors import InputError
from greedy_core.training.device import CPU, choose_device
from greedy_stack.state import INFRA

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="they need a machine whose PyTorch can use no GPU")
ONE_CARD = "GPU 0: NVIDIA L4 (UUID: GPU-0)"


@pytest.fixture
def driver_says(tmp_path, monkeypatch):
    """Stands in for the tool that comes with NVIDIA's driver."""

    def install(listing):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def test_a_card_whose_driver_is_too_old_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as a CUDA build counts, though none is available
    with pytest.raises(InputError, match=r"GREEDY_DEVICE is auto.*can't use the GPU.*\n.*driver 580"):
        choose_device()


@pytest.mark.parametrize("listing", [ONE_CARD, "Failed to initialize NVML: Driver/library version mismatch"])
def test_a_card_that_pytorch_does_not_see_is_an_error(driver_says, listing):
    driver_says(listing)
    with pytest.raises(InputError, match="can't use the GPU"):
        choose_device()


@pytest.mark.parametrize(
    ("listing", "settings"),
    [
        ("No devices found.", {}),
        ("NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.", {}),
        (ONE_CARD, {"CUDA_VISIBLE_DEVICES": ""}),
        (ONE_CARD, {"CUDA_VISIBLE_DEVICES": "-1"}),
        (ONE_CARD, {"GREEDY_DEVICE": "cpu"}),
    ],
)
def test_the_cpu_trains_where_there_is_no_card_or_none_is_wanted(driver_says, listing, settings, monkeypatch):
    driver_says(listing)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert choose_device() == CPU


def test_the_core_calls_nothing_private_in_torch():
    sources = Path(greedy_core.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"\btorch(\.\w+)*\._[^_]", path.read_text())] == []


def test_a_worker_that_was_given_a_card_does_not_start_without_it(tmp_path):
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PREFECT_API_URL": "unused",
        "GREEDY_DATA": str(tmp_path),
        "CUDA_VISIBLE_DEVICES": "0",
    }
    command = [INFRA / "start-worker.sh", "gpu", "--help"]  # a worker that got as far as Prefect would exit 0
    worker = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    assert worker.returncode == 1
    assert "can't use the GPU" in worker.stderr
    assert "Traceback" not in worker.stderr
