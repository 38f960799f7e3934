from pathlib import Path

import numpy as np
import pytest
import yaml

from greedy_core.training.device import choose_device
from greedy_infra.services import open_services
from greedy_tasks.training.devices import device_name
from tests.support.tiny import table_spec


def noisy_clusters():
    """A spec on which pretraining must help: the rows show four faint clusters, and twelve labels can't find them."""
    random = np.random.default_rng(0)
    classes = np.arange(1200) % 4
    np.save("rows.npy", 0.35 * random.normal(size=(4, 100))[classes] + random.normal(size=(1200, 100)))
    np.save("labels.npy", classes)
    spec = {
        "name": "clusters",
        "data": {"train": "rows.npy", "labels": "labels.npy", "test_fraction": 0.3, "label_budget": 12},
        "layers": [{"kind": "autoencoder", "units": 8, "epochs": 30}],
        "finetune": {"kind": "backprop", "epochs": 60},
    }
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    return "spec.yaml"


def test_compare_reuses_the_runs_layers_and_registers_nothing(services, cli):
    spec = noisy_clusters()
    run = cli("run", spec, "--json").json
    result = cli("compare", spec, "--repeats", "3", "--json").json

    assert result["layers"] == [{"digest": layer["digest"], "reused": True} for layer in run["layers"]]
    assert (result["labels"], result["repeats"], result["cross_validated"]) == (12, 3, False)
    assert result["verdict"] == "helps"
    assert result["methods"]["scratch"]["difference_interval"][0] > 0
    tags = open_services().tracker.client.get_run(result["run_id"]).data.tags
    assert (tags["greedy.verdict"], tags["greedy.device"]) == ("helps", device_name(choose_device()))
    assert len(result["methods"]) == 8
    assert all(found["interval"][0] <= found["error"] <= found["interval"][1] for found in result["methods"].values())
    assert result["methods"][result["best"]]["error"] < 0.3
    assert result["summary"][0] in Path(result["report"]).read_text(encoding="utf-8")
    assert len(cli("models", "--json").json["models"]) == 1

    again = cli("compare", spec, "--repeats", "3")
    assert result["summary"][1] in again.out
    assert "boosted_trees" not in again.err  # no method was fitted again


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--repeats", "1"], "Use 2 to 100"),
        (["--set", "data.target=null", "--set", "finetune=null"], "needs labels"),
        (["--set", "data.label_budget=4"], "at least 10 labelled training rows"),
    ],
)
def test_what_cannot_be_compared_is_refused(home, cli, arguments, message):
    result = cli("compare", table_spec(), *arguments)
    assert result.code == 2
    assert message in result.err
