"""Rows on another scale or in another order are converted or refused, and their honest neighbours are answered."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from greedy_core.errors import InputError
from greedy_core.features.array import ArrayCoding
from greedy_core.features.preprocess import Preprocessor
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_core.stack import Stack
from tests.support.tables import people, prepared, trained
from tests.support.texts import messages

RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(0, 256, (60, 8, 8), np.uint8)
SIGNED = BYTES / 127.5 - 1
DIGITS = load_digits().images[:60]  # whole numbers from 0 to 16


def features(train, rows):
    model = Model(Preprocessor(coding=ArrayCoding.fit([train], [])), Stack())
    return model.embed(rows, notes=Notes()).to_numpy()


STRANGERS = {
    "-1 to 1 for bytes": (BYTES, SIGNED),
    "a narrow part of -1 to 1 for bytes": (BYTES, 0.1 * SIGNED),
    "a dark part of -1 to 1 for bytes as floats": (BYTES.astype(float), 0.1 * SIGNED - 0.8),
    "only -1 and 1 for bytes": (BYTES, np.sign(SIGNED)),
    "-1 to 1 for flat bytes": (BYTES.reshape(60, -1)[:, :48], SIGNED.reshape(60, -1)[:, :48]),
    "bright standardised pixels for bytes": (BYTES, SIGNED + 1.5),
    "16 bits for bytes": (BYTES, 257 * BYTES.astype(int)),
    "a narrow part of -1 to 1 for fractions": (BYTES / 255, 0.2 * SIGNED),
    "16 levels for fractions": (DIGITS / 16, DIGITS),
    "fractions for 16 levels": (DIGITS.astype(np.uint8), DIGITS / 16),
    "bytes for 16 levels": (DIGITS.astype(np.uint8), 15 * DIGITS),
}


@pytest.mark.parametrize("name", STRANGERS)
def test_a_picture_on_an_unknown_scale_is_refused_alone_and_among_good_ones(name):
    train, strangers = STRANGERS[name]
    for rows in (strangers, strangers[:1], np.concatenate([train, strangers[:1]])):
        with pytest.raises(InputError, match="Scale them as the training rows were"):
            features(train, rows)


def test_many_rows_show_that_fractions_are_not_minus_one_to_one():
    with pytest.raises(InputError, match="trained on values from -1 to 1"):
        features(SIGNED, BYTES / 255)
    assert len(features(SIGNED, BYTES[:1] / 255)) == 1  # a bright picture


def test_dark_noisy_and_black_and_white_pictures_are_answered():
    dark = BYTES // 32
    mask = BYTES > 128
    noise = RANDOM.normal(0, 0.2, DIGITS.shape)
    for train, rows, expected in [
        (BYTES, dark.astype(float), dark / 255),
        (BYTES, dark / 255, dark / 255),
        (BYTES / 255, dark[:1], dark[:1] / 255),
        (BYTES, 0.0 * BYTES, 0 * BYTES),
        (BYTES, mask, mask),
        (BYTES, mask.astype(np.uint8), mask / 255),
        (BYTES, BYTES - 0.5, (BYTES - 0.5).clip(0) / 255),
        (DIGITS / 16, DIGITS / 16 + noise, (DIGITS / 16 + noise).clip(0, 1)),
        (DIGITS.astype(np.uint8), DIGITS, DIGITS / 255),
    ]:
        np.testing.assert_allclose(features(train, rows), expected.reshape(len(rows), -1), atol=1e-6)


def test_small_counts_are_not_taken_for_fractions():
    counts = RANDOM.integers(0, 3, (60, 20), np.uint8)
    np.testing.assert_allclose(features(counts, np.full((1, 20), 0.5)), 0.5 / 255)


def test_pixels_of_another_size_are_not_stretched_to_fill_the_range(tmp_path):
    for number, pixels in enumerate(BYTES[:5]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    preprocessor = prepared(tmp_path, train="*.png").preprocessor
    larger = BYTES[:2].repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_array_equal(preprocessor.rows(larger / 255), preprocessor.rows(larger))
    for rows in (larger / 1000 - 0.1, [larger[0].tolist(), (SIGNED[0] / 10).tolist()]):
        with pytest.raises(InputError, match="trained on values from 0 to 255"):
            preprocessor.rows(rows)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_iris, load_digits])
def test_named_columns_in_another_order_are_refused_and_odd_batches_are_not(load):
    table, classes = load(return_X_y=True, as_frame=True)
    train = table[::2].to_numpy()
    new = table[1::2]
    for order in (table.columns[::-1], np.roll(table.columns, 1), sorted(table.columns)):
        if list(order) != list(table.columns):
            with pytest.raises(InputError, match="these seem to be in another"):
                features(train, new[order])

    of_one_class = [rows for _, rows in new.groupby(classes)]
    alone = [new[row : row + 1] for row in range(30)]
    for rows in (new, 1.5 * new, new + new.std(), new.iloc[[0] * 100], new.mask(new > 14), *of_one_class, *alone):
        np.testing.assert_array_equal(features(train, rows), features(train, rows.to_numpy()))


def test_two_swapped_columns_are_named_even_in_one_row():
    table = load_wine(as_frame=True).data
    swapped = table[["proline", *table.columns[1:-1], "alcohol"]]
    for rows in (swapped, swapped[:1]):
        with pytest.raises(InputError, match='"proline" is column 1, but has the values of column 13'):
            features(table.to_numpy(), rows)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame], ids=["array", "table"])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_row_in_other_units_gets_a_score_but_no_prediction(form, scaled, tmp_path):
    table, classes = load_wine(return_X_y=True, as_frame=True)
    train = (table - table.min()) / (table.max() - table.min()) if scaled else table
    layers = [{"kind": "autoencoder", "units": 4, "epochs": 1}]
    model = trained(prepared(tmp_path, train=form(train), labels=classes.to_numpy()), layers, {"kind": "knn"})
    one_stray = train.assign(proline=1000 * train["proline"])
    assert len(model.predict(form(one_stray[:1]))) == 1

    rows = pd.concat([train, table[:1] if scaled else 1000 * table[:1]], ignore_index=True)
    assert model.score(form(rows))["anomaly"].idxmax() == len(train)
    assert len(model.predict(form(rows))) == len(rows), "one stray row doesn't stop the rest"
    for given in (rows[-1:], one_stray, *([] if scaled else [train / 1000])):
        with pytest.raises(InputError, match=r"Give them in those units|Scale them"):
            model.predict(form(given))
    assert len(model.predict(form(one_stray), check_units=False)) == len(train)


def test_counters_that_have_run_on_are_in_the_same_units(tmp_path):
    minute = np.arange(7300)
    table = pd.DataFrame({"epoch": 1.7e9 + 60 * minute, "hours": 1000 + minute / 60, "cycles": 5e4 + 3 * minute})
    table = table.assign(heat=RANDOM.normal(size=7300)).eval("hot = heat > 0")
    model = trained(prepared(tmp_path, train=table[:300], target="hot"), [], {"kind": "knn"})
    assert len(model.predict(table[7200:])) == 100


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame], ids=["array", "table"])
def test_a_rare_class_that_lies_far_out_is_predicted(form, tmp_path):
    rare = np.arange(10_000) < 5
    rows = form(np.random.default_rng(0).normal(size=(10_000, 4)) * ~rare[:, None] + 9 * rare[:, None])
    model = trained(prepared(tmp_path, train=rows, labels=rare.astype(int), test_fraction=0), [], {"kind": "knn"})
    assert (model.preprocessor.transform(rows[rare]) == 8).all()
    assert model.predict(rows[rare])["prediction"].all()


def test_no_rows_get_no_answers(tmp_path):
    table = messages(40).assign(income=people(40)["income"])
    data = prepared(tmp_path, train=table, target="topic", types={"text": "text"})
    model = trained(data, [{"kind": "ngrams", "units": 2}], {"kind": "knn"})
    for method in (model.predict, model.embed, model.score):
        assert list(method(table[:0])) == list(method(table))
