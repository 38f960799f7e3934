import numpy as np
import pytest

from greedy_core.datasets.prepare import prepare
from greedy_core.errors import InputError
from greedy_core.spec import load_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest
from tests.support.recordings import SEQUENCE, recordings
from tests.support.tables import people

TABLE = people(300)


def suggested(path, target=None, **options):
    """The spec as `run` would load it, and its data."""
    (file := path.with_name("spec.yaml")).write_text(suggest([path], path.name, target, **options), encoding="utf-8")
    spec = load_spec(file)
    return spec, prepare(spec.data, path.with_name("prepared"), seed=0)


def test_a_labelled_table(tmp_path):
    TABLE.rename(columns={"churned": "no: #1"}).to_csv(path := tmp_path / "My export (2).csv")
    spec, data = suggested(path, "no: #1")
    assert (spec.name, spec.finetune.kind, spec.layers[0].noise) == ("My-export-2", "backprop", "swap")
    assert spec.data.id == "id"
    assert data.preprocessor.columns == ["joined", "income", "gain", "visits", "city", "active"]
    assert data.test.rows


def test_a_tables_units_stay_alive(tmp_path):
    people(1500).to_csv(path := tmp_path / "churn.csv", index=False)
    spec, data = suggested(path, "churned")
    brief = [layer.model_copy(update={"epochs": 10}) for layer in spec.layers]  # units die in the first steps
    stack = pretrain(brief, data.train, seed=0)
    for depth in (1, 2):
        features = stack.encode(data.train.head(1000), depth)
        assert (features.amax(dim=0) < 0.02).float().mean() < 0.1


def test_scarce_labels_are_all_spent(tmp_path):
    TABLE.assign(churned=TABLE["churned"][:40]).to_csv(path := tmp_path / "few.csv", index=False)
    spec, data = suggested(path, "churned")
    assert (spec.finetune.kind, len(data.labels.known), data.test) == ("semi_supervised", 40, None)
    assert "test_fraction: 0  # 40 labels are too few" in (tmp_path / "spec.yaml").read_text(encoding="utf-8")


def test_a_file_with_no_header_takes_a_position(tmp_path):
    TABLE.to_csv(path := tmp_path / "people.data", index=False, header=False)
    assert suggested(path, "8")[1].target.classes == ("left", "stayed")
    with pytest.raises(InputError, match="give the column's position, 1 to 8"):
        suggest([path], path.name, "churned")


def test_words_among_numbers_and_decimal_commas_are_written_into_the_spec(tmp_path):
    TABLE.to_csv(path := tmp_path / "people.csv", index=False, na_rep="unknown", decimal=",")
    spec, _ = suggested(path, "churned")
    assert (spec.data.missing, spec.data.decimal) == (("unknown",), ",")


def test_images_get_a_belief_network(tmp_path):
    np.save(path := tmp_path / "images.npy", np.random.default_rng(0).random((100, 8, 8)))
    np.save(labels := tmp_path / "labels.npy", np.arange(100) % 3)
    assert suggested(path)[0].finetune is None
    spec, data = suggested(path, labels=([labels], "labels.npy"))
    assert ({layer.kind for layer in spec.layers}, data.target.classes) == ({"rbm"}, (0, 1, 2))


def test_an_array_of_photos_keeps_its_shape_and_a_flat_one_stays_flat(tmp_path):
    pixels = np.random.default_rng(0).random((70, 16, 16, 3)) * 255
    np.save(path := tmp_path / "photos.npy", pixels)
    spec, data = suggested(path)
    assert (spec.data.shape, spec.layers[0].patch, spec.data.disturbances.flip) == ((16, 16, 3), 5, True)
    assert len(set(data.preprocessor.coding.mean)) == 3  # one for each channel
    np.save(path, pixels[..., 0].reshape(70, 256) / 255)
    assert suggested(path)[0].layers[0].patch is None
    with pytest.raises(InputError, match=r"data.shape is \[16, 16, 3\], but each row is shaped \[256\]"):
        suggested(path, settings={"shape": [16, 16, 3]})


def test_a_sensor_tables_labels_are_counted_in_stretches(tmp_path):
    table = recordings(20, 200)
    table["activity"] = table["activity"].where((table["recording"] < 6) & (table["step"] < 50))
    table.to_csv(path := tmp_path / "motion.csv", index=False)
    text = suggest([path], path.name, "activity", settings={"sequence": SEQUENCE, "group": "person"})
    assert "300 of them labelled, in 6 stretches" in text
    assert "6 labelled stretches are too few" in text


def test_windows_too_short_for_convolutions_get_a_tables_layers(tmp_path):
    np.save(path := tmp_path / "windows.npy", np.random.default_rng(0).normal(size=(70, 8, 3)))
    spec, _ = suggested(path, settings={"shape": [8, 3]})
    assert [(layer.patch, layer.noise) for layer in spec.layers] == [(None, "swap"), (None, None)]
