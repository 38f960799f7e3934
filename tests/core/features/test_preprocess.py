import io

import numpy as np
import pandas as pd
import pytest

from greedy_core.errors import InputError
from greedy_core.evaluation.drift import Drift
from greedy_core.features.preprocess import Preprocessor
from tests.support.tables import features_of, people, prepared

TABLE = people(600)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("people"), train=TABLE, id="id", target="churned", test_fraction=0)


def types_of(data):
    return {column.name: column.type for column in data.preprocessor.coding.columns}


def test_each_column_gets_the_units_that_fit_it(data):
    layout, names = data.train.layout, data.preprocessor.feature_names
    assert names[layout.gaussian :] == [
        *("active=yes", "gain≠0", "visits is missing"),
        *("city=Lyon", "city=New York, NY", "city=Zürich"),
    ]
    assert (layout.bernoulli, layout.softmax) == (3, (3,))
    assert layout.sources[names.index("gain")] == layout.sources[names.index("gain≠0")]
    income = data.train.head(600)[:, names.index("income")]
    assert (income.mean(), income.std()) == pytest.approx((0, 1), abs=0.01)
    assert income.abs().max() < 4, "a heavy tail is drawn in"
    assert data.notes == []


def test_typed_and_text_frames_match_the_file(data):
    text = TABLE.to_csv(index=False)
    stored = Preprocessor.model_validate_json(data.preprocessor.model_dump_json())
    expected = features_of(data.folder.parent / "train.csv", stored)
    for options in [{}, {"dtype": str}, {"dtype": object, "keep_default_na": False}, {"parse_dates": ["joined"]}]:
        assert np.array_equal(stored.transform(pd.read_csv(io.StringIO(text), **options)), expected)
    assert np.array_equal(stored.transform(TABLE.astype({"city": "category"})), data.train.head(600))
    assert np.array_equal(stored.transform(TABLE[5:6]), expected[5:6])


def test_features_turn_back_into_the_table(data):
    restored = data.preprocessor.inverse(data.train.head(600))
    expected = TABLE.drop(columns=["id", "churned"]).assign(joined=pd.to_datetime(TABLE["joined"]))
    pd.testing.assert_frame_equal(restored, expected, check_dtype=False)


def test_given_marks_the_features_of_the_cells_that_are_there(data):
    features, known = data.preprocessor.given(pd.DataFrame({"City": ["Lyon", None]}))
    assert known[0].tolist() == [name.startswith("city=") for name in data.preprocessor.feature_names]
    assert features[0, known[0]].tolist() == [1, 0, 0]
    assert not known[1].any()


def test_types_can_be_overridden(tmp_path):
    data = prepared(tmp_path, train=TABLE, id="id", types={"VISITS": "category", "gain": "ignore", "active": "flag"})
    assert types_of(data)["visits"] == "category"
    assert "gain" not in types_of(data)
    for types, message in [({"city": "flag"}, "two values"), ({"city": "number"}, "not a number")]:
        with pytest.raises(InputError, match=message):
            prepared(tmp_path, train=TABLE, types=types)


def test_declared_gaps(tmp_path, data):
    written = TABLE.assign(visits=TABLE["visits"].astype(object).fillna("unknown"))
    coded = TABLE.assign(visits=TABLE["visits"].fillna(-999))
    for table in written, coded:
        other = prepared(tmp_path, train=table, id="id", target="churned", test_fraction=0, missing=["unknown", -999])
        assert other.digest == data.digest


def test_numbers_mixed_with_words_never_become_categories_silently(tmp_path):
    data = prepared(tmp_path, train=TABLE.assign(doors=["2", "3", "4", "5more"] * 150), id="id")
    assert types_of(data)["doors"] == "category"
    assert any('"doors" holds numbers and text, such as "5more"' in note for note in data.notes)


def test_rare_categories_share_a_level(tmp_path):
    shops = [f"shop {n % 5}" if n % 10 else f"stall {n}" for n in range(600)]
    preprocessor = prepared(tmp_path, train=pd.DataFrame({"shop": shops}), test_fraction=0).preprocessor
    assert preprocessor.feature_names == [*(f"shop=shop {n}" for n in range(5)), "shop=(other)"]
    assert preprocessor.transform(pd.DataFrame({"shop": ["stall 10", "new"]}))[:, -1].tolist() == [1, 1]


def test_ids_and_leaks_are_pointed_out(tmp_path):
    leaks = {"refund": np.where(TABLE["churned"] == "left", TABLE["income"], np.nan), "status": TABLE["churned"] + "!"}
    table = TABLE.assign(email=TABLE["id"] + "@example.org", **leaks)
    notes = prepared(tmp_path, train=table, target="churned").notes
    found = [(note.split('"')[1], "an id" in note, "gives the target away" in note) for note in notes]
    assert found == [("id", True, False), ("email", True, False), ("refund", False, True), ("status", False, True)]


def test_drift_names_the_columns_that_moved(data):
    later = people(1600)[600:]
    for rows, moved in [
        (later, set()),
        (later[:15], set()),
        (later.assign(income=later["income"] * 2, visits=None, city="Lyon"), {"income", "visits", "city"}),
    ]:
        drift = Drift(data.preprocessor)
        drift.add(rows[:10])
        drift.add(rows[10:])
        assert {entry["column"] for entry in drift.report()} == moved


def test_drift_in_an_array(tmp_path):
    values = np.random.default_rng(0).normal(size=(1000, 4))
    drift = Drift(prepared(tmp_path, train=values[:500]).preprocessor)
    drift.add(values[500:] + np.array([0, 0, 2, 0]))
    assert drift.drifted() == {"x2": pytest.approx(2, abs=0.3)}
