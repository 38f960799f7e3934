import pytest

import greedy
from greedy_core.spec import load_spec
from greedy_infra.services import open_services
from greedy_tasks.stored.data import hiding, prepare_data, training_rows, validation_rows
from tests.support.tiny import image_spec, table_spec

pytestmark = pytest.mark.usefixtures("services")


def test_a_grid_over_three_layers_trains_fourteen(cli, home):
    spec, axes = image_spec(layers=3), [f"layers.{index}.units=8,12" for index in range(3)]
    result = cli("sweep", spec, "--set", "finetune={kind: knn}", "--grid", *axes, "--json").json

    assert result["layers_trained"] == len(list(home.glob("store/manifests/layers/*"))) == 14
    errors = [row["metrics"]["validation_error"] for row in result["results"]]
    assert (len(errors), errors) == (8, sorted(errors))
    assert all(step["reused"] for step in greedy.plan(spec, result["best"])["layers"])
    assert greedy.models() == []


def test_without_labels_reconstruction_ranks_and_a_divergence_is_survived():
    layers = [{"kind": "autoencoder", "units": 1}, {"kind": "autoencoder", "units": 16}]
    layers.append({"kind": "rbm", "units": 200, "learning_rate": 5, "batch_size": 10})
    result = greedy.sweep(table_spec(), {"layers": [[layer] for layer in layers]}, ["finetune=null"])

    assert result["metric"] == "validation_reconstruction_error"
    assert '"units": 16' in result["best"][0]
    assert ["diverged" in failure["error"] for failure in result["failed"]] == [True]


@pytest.mark.parametrize("hidden", ["labels", "rows"])
def test_validation_labels_are_never_trained_on(hidden):
    store = open_services().store
    data = prepare_data(store, load_spec(image_spec()))

    def labelled(rows):
        return {row.numpy().tobytes() for row in rows.features.take(rows.labels.known)}

    seen, kept_back = (
        labelled(training_rows(store, hiding(data, hidden))),
        labelled(validation_rows(store, hiding(data, hidden))),
    )
    assert (seen & kept_back, seen | kept_back) == (set(), labelled(training_rows(store, data)))
    assert len(kept_back) == len(seen | kept_back) // 5
