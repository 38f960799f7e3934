import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from torch.distributed import TCPStore
from torch.testing import assert_close

from greedy_core.spec import load_spec
from greedy_core.stack import pretrain
from greedy_infra.services import open_services
from greedy_tasks.stored.data import open_prepared, prepare_data
from greedy_tasks.stored.weights import load_stack
from greedy_tasks.training.plan import plan
from tests.support.toy import prototypes

SPEC = {
    "name": "ranks",
    "data": {"train": "train.npy", "test_fraction": 0},
    "layers": [  # 201 rows leave a last batch of one row, of which one rank has nothing
        {"kind": "autoencoder", "units": 12, "epochs": 60, "batch_size": 20},
        {"kind": "rbm", "units": 6, "epochs": 2, "batch_size": 20},
    ],
}


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    return subprocess.Popen(
        [*launcher, "-m", "greedy_cli", "distribute", "spec.json", "--json"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "GREEDY_CHECKPOINT_SECONDS": "0", "GREEDY_DEVICE": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.turn(name="races")
def test_two_ranks_survive_a_kill_and_give_the_layers_of_one_process(home):
    np.save("train.npy", prototypes(rows=201)[0].head(201).numpy())
    Path("spec.json").write_text(json.dumps(SPEC))
    with torchrun() as job:
        log = ""
        while "epoch 1/60" not in log:
            log += (line := job.stderr.readline())
            assert line, log
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), signal.SIGKILL)
        job.communicate(timeout=120)
    assert job.returncode != 0

    with torchrun() as job:
        out, err = job.communicate(timeout=300)
    assert job.returncode == 0, err
    assert "epoch 1/60" not in err and "epoch 60/60" in err

    spec = load_spec(Path("spec.json"))
    store = open_services().store
    shared = load_stack(store, tuple(layer["digest"] for layer in json.loads(out)["layers"]))
    alone = pretrain(spec.layers, open_prepared(store, prepare_data(store, spec)).train, seed=0)
    for found, expected in zip(shared.layers, alone.layers, strict=True):
        assert_close(found.tensors, expected.tensors, atol=1e-4, rtol=0)
    assert all(layer["reused"] for layer in plan(open_services(), spec)["layers"])


@pytest.mark.parametrize("under_torchrun", [True, False])
def test_a_rank_that_never_joins_is_given_up_on(under_torchrun, home, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # torchrun hosts the store that the ranks meet in. Under other launchers, the first rank does.
    host = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False) if under_torchrun else None
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2}
    for name, value in (place | {"TORCHELASTIC_USE_AGENT_STORE": host is not None}).items():
        monkeypatch.setenv(name, str(value))
    Path("spec.json").write_text(json.dumps(SPEC))

    outcome = cli("distribute", "spec.json", "--join-timeout", "1")

    assert outcome.code == 1
    assert "Not all 2 ranks joined within 1 s" in outcome.err
