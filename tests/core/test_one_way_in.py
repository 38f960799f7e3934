"""The same values give the same result in any form, and what doesn't match a model is converted or refused."""

import numpy as np
import pandas as pd
import pytest

from greedy_core.datasets import rows as rows_module
from greedy_core.errors import InputError
from greedy_core.readers.notes import Notes
from greedy_core.readers.tables.clock import duration, time_of_day
from tests.support.tables import people, prepared, trained

RANDOM = np.random.default_rng(0)
REALS = RANDOM.normal(size=(300, 4))
PIXELS = RANDOM.integers(0, 256, (80, 8, 8, 3), dtype=np.uint8)
TABLE = people(300).drop(columns="churned")
TINY = [{"kind": "autoencoder", "units": 4, "epochs": 1}]


def fitted(folder, train, **data):
    return prepared(folder, train=train, test_fraction=0, **data).preprocessor


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("table"), train=TABLE, id="id", test_fraction=0)


@pytest.fixture(scope="module")
def model(table):
    return trained(table, TINY)


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), ("no", "yes"), (None, "x")])
def test_a_flag_that_is_set_only_outside_the_fitting_sample(usual, rare, tmp_path, monkeypatch):
    monkeypatch.setattr(rows_module, "FIT_CELLS", 1)  # the sample is then 1,000 rows
    flags = {f"flag{row}": np.where(np.arange(3000) == row, rare, usual) for row in range(1, 9)}
    table = pd.DataFrame({"x": np.arange(3000) % 7, "same": 1, **flags})
    preprocessor = fitted(tmp_path, table)
    assert preprocessor.columns == ["x", *flags]
    assert (preprocessor.transform(table)[:, 1:].std(axis=0) > 0).all()


@pytest.mark.parametrize("wild_rows", [1, 40])
def test_wild_values_in_an_array_are_scaled_as_in_a_table(wild_rows, tmp_path):
    values = REALS.copy()
    values[:wild_rows, 0] = -9999
    frame = pd.DataFrame(values, columns=list("abcd"))
    array = fitted(tmp_path, values)
    np.testing.assert_allclose(array.transform(values), fitted(tmp_path, frame).transform(frame), atol=1e-5)
    np.testing.assert_allclose(array.inverse(array.transform(values)), values, atol=1e-2)


def test_ordinary_skewed_columns_of_an_array_are_only_standardised(tmp_path):
    values = np.hstack([np.exp(REALS), REALS.clip(0), (REALS > 1.5) * 3.0])
    assert fitted(tmp_path, values).coding.ranked == ()


@pytest.mark.parametrize("gap", [np.inf, np.finfo(float).max, -9999])
def test_infinity_and_declared_values_are_gaps_in_arrays_and_tables(gap, tmp_path):
    values = np.where(REALS > 2, gap, REALS)
    for form in (np.asarray, lambda rows: pd.DataFrame(rows).add_prefix("c")):
        found = prepared(tmp_path, train=form(values), missing=[-9999], test_fraction=0)
        assert (
            found.digest == prepared(tmp_path, train=form(np.where(REALS > 2, np.nan, REALS)), test_fraction=0).digest
        )


def test_pictures_on_another_scale_are_converted_or_refused(tmp_path):
    fractions = PIXELS / 255
    for train in (fractions, PIXELS, PIXELS.astype(float)):
        preprocessor = fitted(tmp_path, train)
        for rows in (fractions, PIXELS, PIXELS.astype(np.float32)):
            np.testing.assert_allclose(preprocessor.transform(rows), preprocessor.transform(train), atol=1e-5)
        with pytest.raises(InputError, match="from 0 to 65535, but the model was trained on values from 0 to"):
            preprocessor.transform(PIXELS.astype(int) * 257)

    preprocessor = fitted(tmp_path, fractions)
    for rows in (fractions * 254.3, fractions * 2 - 1, PIXELS // 16):
        with pytest.raises(InputError, match="trained on values from 0 to 1"):
            preprocessor.transform(rows)
    notes = Notes()
    preprocessor.transform(np.where(PIXELS == 255, 1.1, fractions), notes)
    assert f"clipped: {(PIXELS == 255).sum()} " in notes[0]


def test_flat_and_shaped_rows_agree_and_other_axes_are_refused(tmp_path):
    shaped = fitted(tmp_path, PIXELS)
    flat = fitted(tmp_path, PIXELS.reshape(80, -1))
    np.testing.assert_array_equal(shaped.transform(PIXELS.reshape(80, -1)), flat.transform(PIXELS))
    with pytest.raises(InputError, match=r"\(3, 8, 8\).*\(8, 8, 3\)"):
        shaped.transform(np.moveaxis(PIXELS, 3, 1))


def test_numbered_columns_go_by_their_numbers(tmp_path):
    shuffled = pd.DataFrame(REALS)[[2, 0, 3, 1]]
    for train in (REALS, pd.DataFrame(REALS, columns=list("abcd"))):
        preprocessor = fitted(tmp_path, train)
        np.testing.assert_array_equal(preprocessor.transform(shuffled), preprocessor.transform(REALS))


def test_answers_keep_the_frames_index(model):
    rows = TABLE[5:8]
    for method in (model.embed, model.score):
        pd.testing.assert_frame_equal(method(rows), method(TABLE)[5:8], atol=1e-5)


def test_records_columns_and_an_id_in_the_index(model):
    expected = model.embed(TABLE)
    for rows in (TABLE.to_dict("records"), TABLE.to_dict("list"), TABLE.set_index("id")):
        pd.testing.assert_frame_equal(model.embed(rows).reset_index(drop=True), expected, check_dtype=False)


def test_a_record_gets_the_same_answer_alone_and_in_a_batch(model):
    first, second = TABLE[:2].to_dict("records")
    with_a_gap = second | {"income": None}
    respelt = {name.upper(): cell for name, cell in second.items()}
    anonymous = {name: cell for name, cell in second.items() if name != "id"} | {"comment": "x"}
    for record in (with_a_gap, respelt, anonymous):
        alone, in_a_batch = (model.embed(rows).filter(like="f") for rows in ([record], [first, record]))
        np.testing.assert_allclose(in_a_batch[1:], alone, atol=1e-6)

    del second["income"]
    for rows in ([second], [first, second], [second, first]):
        with pytest.raises(InputError, match='no column "income"'):
            model.embed(rows)


@pytest.mark.parametrize(
    ("train", "record"),
    [
        (REALS, dict.fromkeys("abcd", 0)),
        (pd.DataFrame({"x": REALS[:, 0], "a": REALS.tolist()}), {"a": [0] * 4, "x": 0}),
    ],
    ids=["an array", "a column of lists"],
)
def test_a_record_that_lacks_a_key_is_refused_by_a_model_of(train, record, tmp_path):
    if isinstance(train, pd.DataFrame):
        train.to_parquet(tmp_path / "lists.parquet")
        train = "lists.parquet"
    lacking = {name: cell for name, cell in record.items() if name != "a"}
    with pytest.raises(InputError, match='row 1: there is no column "a"'):
        fitted(tmp_path, train).rows([record, lacking])


def test_long_ids_beside_a_gap_come_back_as_written(model):
    ids = [2**60 + 1, None, 2**60 + 3]
    rows = TABLE[:3].assign(id=pd.array(ids, "Int64"))
    for given in (rows, rows.to_dict("records")):
        assert model.embed(given)["id"].dropna().tolist() == ids[::2]
    with pytest.raises(InputError, match="lose their last digits"):
        model.embed(rows.astype({"id": float}))


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (time_of_day, ["13:30", "13:30:00", "13:30:00.000", "1:30 PM", "1:30p.m.", "15:30:00+02:00"]),
        (
            duration,
            ["0 days 13:30:00", "13:30:00", "PT13H30M", "13h 30m", "810 min", "13.5 hours", "-1 days +37:30:00"],
        ),
    ],
)
def test_spellings_of_half_past_one(parse, texts):
    assert [parse(text) for text in texts] == [13.5 * 3600] * len(texts)
    assert np.isnan([parse(text) for text in ("13", "p", "1:75", "noon", "2024-01-31 13:30")]).all()


def test_times_and_durations_are_numbers(tmp_path):
    lengths = pd.Series(pd.to_timedelta(RANDOM.permutation(1440)[:200], unit="min"))
    moments = pd.Timestamp(0) + lengths
    typed = pd.DataFrame({"at": moments.dt.time, "took": 3 * lengths})
    preprocessor = fitted(tmp_path, typed.assign(at=moments.dt.strftime("%H:%M")))
    assert preprocessor.feature_names == ["at (day, sin)", "at (day, cos)", "at", "took"]

    features = preprocessor.transform(typed)
    seconds = lengths.dt.total_seconds()
    np.testing.assert_allclose(features[:, 0], np.sin(2 * np.pi * seconds / 86_400), atol=1e-5)
    np.testing.assert_allclose(features[:, 3], (seconds - seconds.mean()) / seconds.std(ddof=0), atol=1e-5)
    assert preprocessor.inverse(features).astype(str).to_numpy().tolist() == typed.astype(str).to_numpy().tolist()


def test_columns_whose_names_differ_only_in_case(tmp_path):
    table = pd.DataFrame({"T": REALS[:, 0], "t": REALS[:, 1]})
    preprocessor = fitted(tmp_path, table)
    assert preprocessor.columns == ["T", "t"]
    np.testing.assert_array_equal(preprocessor.transform(table[["t", "T"]]), preprocessor.transform(table))
    with pytest.raises(InputError, match='no column "T"'):
        preprocessor.transform(table[["t"]])


@pytest.mark.parametrize("kind", ["rbm", "autoencoder", "sparse_coding"])
def test_anomaly_scores_rise_for_what_training_never_saw(kind, table, tmp_path):
    layers = [{"kind": kind, "units": 16, "epochs": 5}]
    model = trained(table, layers)
    ordinary = model.score(TABLE)["anomaly"]
    np.testing.assert_array_equal(ordinary, model.network.anomaly(table.train.head(300)))
    for strange in (TABLE.assign(city="Oslo"), TABLE.assign(active="maybe")):
        scores = model.score(strange)["anomaly"]
        assert (scores > ordinary).all()
        assert model.score(strange[:1])["anomaly"][0] == pytest.approx(scores[0], rel=1e-4)
    assert model.score(TABLE[:0].reindex([0]))["anomaly"][0] > ordinary.quantile(0.99)

    model = trained(prepared(tmp_path, train=REALS), layers)
    assert model.score(np.full((1, 4), np.nan))["anomaly"][0] > model.score(REALS)["anomaly"].quantile(0.99)
