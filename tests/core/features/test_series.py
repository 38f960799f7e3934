"""Recognising whole series, and reading those that have gaps or other lengths."""

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits

from greedy_core.errors import InputError
from greedy_core.evaluation.baselines import fit_baseline
from greedy_core.readers.notes import Notes
from greedy_core.suggest import suggest
from tests.support.series import spectra, waves
from tests.support.tables import prepared

SERIES, CLASSES = waves()
FLAT = SERIES[:, :, 0]
NOISE = np.random.default_rng(0).normal(size=(120, 64))
HUES = np.tile([0, 1, 2, 3], 9)  # four bands of each of nine pixels, as a satellite sees them
BANDS = NOISE[:, :2] @ [np.cos(HUES), np.sin(HUES)] + NOISE[:, 28:] / 5


def wide(values, name="t{}"):
    return pd.DataFrame(values, columns=[name.format(step) for step in range(values.shape[1])])


def written(folder, data, target=None, **settings):
    path = folder / ("data.csv" if isinstance(data, pd.DataFrame) else "data.npy")
    data.to_csv(path, index=False) if isinstance(data, pd.DataFrame) else np.save(path, data)
    return yaml.safe_load(suggest([path], str(path), target, settings=settings))


@pytest.mark.parametrize(
    ("data", "shape"),
    [
        (SERIES, [64, 1]),
        (FLAT, [64, 1]),
        (FLAT[:, None], [64, 1]),
        (waves(channels=3)[0], [64, 3]),
        (waves(channels=3)[0].swapaxes(1, 2), [64, 3]),
        (wide(NOISE), [64, 1]),
        (wide(FLAT, "x{}"), [64, 1]),
        (wide(FLAT).assign(age=np.arange(120) % 50), [64, 1]),
        (spectra().drop(columns="fat"), [40, 1]),
    ],
)
def test_init_recognises_series(tmp_path, data, shape):
    spec = written(tmp_path, data)
    assert (spec["data"]["shape"], spec["layers"]) == (shape, [{"kind": "multiscale"}])


@pytest.mark.parametrize(
    "data",
    [
        NOISE,
        wide(NOISE, "x{}"),
        load_digits().data,
        load_digits().images,
        load_digits().data / 8 - 1,
        wide(NOISE, "s{}"),
        wide(FLAT, "lag_{}"),
        load_breast_cancer().data,
        BANDS,
        wide(load_digits().data, "pixel{}"),
    ],
)
def test_init_leaves_other_data_alone(tmp_path, data):
    assert written(tmp_path, data)["layers"][0]["kind"] != "multiscale"


def test_the_main_directions_count_only_where_the_labels_are_linear_in_them(tmp_path):
    assert written(tmp_path, spectra(), "fat")["layers"][0]["linear"] > 0
    assert "linear" not in written(tmp_path, wide(FLAT).assign(pitch=CLASSES), "pitch")["layers"][0]


def test_recordings_with_one_label_each_are_read_whole(tmp_path):
    long = pd.DataFrame({"unit": np.repeat(range(120), 64), "value": FLAT.ravel(), "pitch": CLASSES.repeat(64)})
    assert written(tmp_path, long[5:], "pitch", sequence={"by": "unit"})["data"]["sequence"]["window"] == 64
    long.loc[70, "pitch"] = 0
    assert "window" not in written(tmp_path, long, "pitch", sequence={"by": "unit"})["data"]["sequence"]


@pytest.fixture(params=["array", "table"])
def form(request):
    return wide if request.param == "table" else lambda values: values[:, :, None]


def preprocessor_of(folder, rows):
    return prepared(folder, train=rows, shape=(64, 1), test_fraction=0).preprocessor


def test_a_table_gives_the_features_of_its_array(tmp_path):
    expected = preprocessor_of(tmp_path, SERIES).transform(SERIES)
    assert_allclose(preprocessor_of(tmp_path, wide(FLAT)).transform(wide(FLAT).iloc[:, ::-1]), expected, atol=1e-5)


def test_a_gap_is_bridged_and_a_short_series_is_repeated(tmp_path, form):
    ragged = FLAT.copy()
    ragged[0, 40:] = ragged[1, 10] = np.nan
    whole = FLAT.copy()
    whole[0, 40:] = FLAT[0, :24]
    whole[1, 10] = (FLAT[1, 9] + FLAT[1, 11]) / 2
    preprocessor, notes = preprocessor_of(tmp_path, form(ragged)), Notes()
    assert_allclose(preprocessor.transform(form(ragged), notes), preprocessor.transform(form(whole)), atol=1e-5)
    assert [("bridged" in note, "repeated" in note) for note in notes] == [(True, False), (False, True)]
    assert_allclose(preprocessor.transform(form(FLAT[:1, :40])), preprocessor.transform(form(whole[:1])), atol=1e-5)
    with pytest.raises(InputError, match="too short: it has 10 steps, and the model takes 20 to 64"):
        preprocessor.transform(form(FLAT[:, :10]))


@pytest.mark.parametrize(("steps", "fault"), [(50, "short"), (70, "long")])
def test_a_series_of_another_length_is_refused(tmp_path, form, steps, fault):
    with pytest.raises(InputError, match=f"too {fault}: it has {steps} steps, and the model takes 64"):
        preprocessor_of(tmp_path, form(FLAT)).transform(form(waves(steps=steps)[0][:, :, 0]))


def test_the_baseline_for_series_learns_what_a_linear_model_cannot(tmp_path):
    data = prepared(tmp_path, train=SERIES[:30], labels=CLASSES[:30], shape=(64, 1), test=SERIES[30:])

    def error(name):
        predicted = data.test.outputs(fit_baseline(name, data.train, data.labels)).argmax(dim=1)
        return (predicted.numpy() != CLASSES[30:]).mean()

    assert error("random_kernels") < 0.05
    assert error("linear") > 0.3


def test_a_recording_with_a_gap_stays_one_window_and_others_are_too_short_or_long(tmp_path):
    steps = np.tile(range(64), 120)
    long = pd.DataFrame({"unit": np.repeat(range(120), 64), "step": steps, "value": FLAT.ravel()})
    sequence = {"by": "unit", "time": "step", "window": 64, "whole": True}
    data = prepared(tmp_path, train=long[(steps < 3) | (steps > 12)], sequence=sequence, test_fraction=0)
    assert data.train.rows == 120
    for count, fault in [(3, "short"), (128, "long")]:
        with pytest.raises(InputError, match=f"too {fault}"):
            data.preprocessor.transform(long[:count].assign(unit=0, step=range(count)))


def test_training_series_in_another_form_give_no_test_score(tmp_path):
    series = waves(channels=3)[0]
    given = {"labels": CLASSES, "test_labels": CLASSES, "shape": (64, 3)}
    assert prepared(tmp_path, train=series.swapaxes(1, 2), test=series, **given).test_labels is None


def test_a_target_among_numbered_columns_is_no_step(tmp_path):
    table = wide(np.column_stack([FLAT, CLASSES]), "{}")
    assert written(tmp_path, table, "64")["data"]["shape"] == [64, 1]


def test_wavelengths_are_a_header_though_no_name_is_known(tmp_path):
    assert prepared(tmp_path, train=spectra().drop(columns="fat"), shape=(40, 1), test_fraction=0).train.rows == 150


def test_columns_are_put_in_the_order_of_their_steps(tmp_path):
    series = waves(channels=2)[0]
    table = pd.concat([wide(series[:, :, 0], "x_{}"), wide(series[:, :, 1], "y_{}")], axis=1).sort_index(axis=1)
    of_table, of_array = (prepared(tmp_path, train=rows, shape=(64, 2), test_fraction=0) for rows in (table, series))
    assert_allclose(of_table.train.head(120), of_array.train.head(120), atol=1e-5)


def test_series_in_other_units_or_with_hardly_a_value_are_refused(tmp_path, form):
    preprocessor = preprocessor_of(tmp_path, form(FLAT))
    preprocessor.check_units(form(FLAT / 2))
    with pytest.raises(InputError, match="same units"):
        preprocessor.check_units(form(FLAT / 1000))
    with pytest.raises(InputError, match="too short: it has 2 steps"):
        preprocessor.transform(form(np.where(np.arange(64) < 62, np.nan, FLAT)))
