import pytest
import torch
from torch.testing import assert_close

from greedy_core.errors import InputError
from greedy_core.stack import train_layer
from greedy_core.training import graphs
from greedy_core.training.rbm_step import RBMStep
from greedy_core.training.session import Session
from tests.support.toy import layer_settings, prototypes

DATA, _ = prototypes(rows=305)
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["rbm", "autoencoder"])
def test_the_replayed_step_equals_the_plain_one(kind, device, monkeypatch):
    """A CPU can't capture, so there this checks the rest: the schedule, read from a tensor that changes in place."""

    def fit():
        settings = layer_settings(kind, 8, epochs=2, batch_size=4)
        return train_layer(settings, DATA, seed=0, session=Session(device=torch.device(device)))

    plain = fit()
    monkeypatch.setattr(graphs, "enabled", lambda device: True)
    if device == "cpu":
        monkeypatch.setattr(graphs, "WARM_UP_CALLS", float("inf"))
    assert_close(fit().tensors, plain.tensors, atol=1e-4, rtol=0)


def test_running_out_of_memory_names_the_setting(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(RBMStep, "__call__", exhausted)
    with pytest.raises(InputError, match=r"layer 1 ran out of GPU memory\. Lower its batch_size from 100"):
        train_layer(layer_settings("rbm", 8), DATA, seed=0)
