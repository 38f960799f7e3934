"""A graph reads tables, arrays and recordings as the model does."""

import numpy as np
import onnx
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose

from greedy_core.answers.coverage import Calibration
from greedy_core.errors import InputError
from greedy_core.export.check import answers_of_graph
from greedy_core.export.whole import export
from greedy_core.model import Model
from greedy_core.stack import Stack
from tests.support.graphs import assert_same_answers, session_of
from tests.support.recordings import SEQUENCE, recordings
from tests.support.tables import people, prepared, trained

RANDOM = np.random.default_rng(0)


def preprocessing(folder, **data):
    """A model with no layers, whose features are the preprocessing's."""
    return Model(prepared(folder, test_fraction=0, **data).preprocessor, Stack())


@pytest.fixture(scope="module")
def everything():
    random = np.random.default_rng(1)
    rows = 400
    seconds = pd.to_timedelta(random.integers(0, 10**8, rows), "s")
    moments = pd.Timestamp("1998-01-01") + seconds
    return people(rows).assign(
        latitude=47.37 + random.normal(0, 0.001, rows),
        score=np.where(random.random(rows) < 0.1, -999, random.normal(size=rows)),
        rate=np.where(random.random(rows) < 0.7, 0.1, random.random(rows)),
        owner=pd.Series(random.integers(0, 2, rows)).mask(random.random(rows) < 0.1),
        shop=random.zipf(1.3, rows).astype(str),
        seen=moments.astype(str),
        born=moments.strftime("%d/%m/%Y"),
        at=moments.strftime("%H:%M:%S"),
        took=(seconds // 500).floor("s").astype(str),
        features=random.random(rows),
    )


@pytest.fixture(scope="module")
def table_model(everything, tmp_path_factory):
    settings = {"id": "id", "missing": [-999, "unknown"], "types": {"shop": "category"}}
    model = preprocessing(tmp_path_factory.mktemp("table"), train=everything[:300], **settings)
    return model, session_of(model)


def test_a_table_has_an_input_for_each_column(table_model):
    types = {port["name"]: port["type"] for port in export(table_model[0]).inputs}
    floats = dict.fromkeys(["income", "gain", "visits", "score", "rate", "owner", "features_"], "float")
    strings = dict.fromkeys(["joined", "city", "active", "churned", "shop", "seen", "born", "at", "took"], "string")
    assert types == floats | strings | {"latitude": "double"}


@pytest.mark.parametrize("count", [1, 100])
def test_new_rows_of_a_table(table_model, everything, count):
    model, session = table_model
    assert_same_answers(model, everything[-count:], session)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("income", [np.nan, np.inf, -1e30, 0, 1e9, -999]),
        ("owner", [np.nan, 0, 1, 7, -999]),
        ("city", ["Atlantis", None, "", "  ", " lyon ", "ZÜRICH", "NEW YORK, ny", "N/A", "Unknown", "東京"]),
        ("city", ["New  York,  NY", "New\xa0York,\xa0NY"]),
        ("seen", ["0001-01-01", "2001-01-01 01:00:00+02"]),
        ("active", ["True", "FALSE", "1", "0.0", "Yes", "maybe", None]),
        ("shop", ["1", "2.0", "123456789", None]),
        ("shop", ["01", "002", "+3", "2.00", "2.5", "-0999"]),
        ("city", ["Zu\N{COMBINING DIAERESIS}rich"]),
        ("seen", ["2000-02-29T23:59:59.5Z", "1999-12-31 23:30:00-05:30", "2001-01-01T01:00+02:00", "NaT", None]),
        ("seen", ["2000/3/1", "20000301", "2000-03", "1900-03-01", "2100-03-01"]),
        ("born", ["31/12/1999", "1.2.2000", "13-01-99", "05/06/01 13:45", "2000-01-02", "unknown"]),
        ("at", ["0:00", "23:59:59.25", None]),
        ("took", ["26:03:04", "1 day, 2:03:04", "-1 days +23:00:00", ""]),
    ],
    ids=str,
)
def test_gaps_strangers_and_other_spellings(table_model, everything, column, cells):
    model, session = table_model
    assert_same_answers(model, everything[: len(cells)].assign(**{column: cells}), session)


@pytest.mark.parametrize(
    ("column", "cell"), [("seen", "soon"), ("seen", "2023-02-29"), ("seen", "01/02/2024"), ("at", "noon")]
)
def test_a_cell_that_the_graph_cannot_read_stops_it(table_model, everything, column, cell):
    with pytest.raises(Exception, match=f'Column "{column}" holds what is not a'):
        answers_of_graph(table_model[1], everything[:1].assign(**{column: cell}))


def test_a_line_break_around_a_category_stops_the_graph(table_model, everything):
    with pytest.raises(Exception, match='Column "city" holds a tab or a line break'):
        answers_of_graph(table_model[1], everything[:1].assign(city="Lyon\r\n"))


def test_no_rows_give_no_rows_and_the_file_is_valid(table_model, everything):
    exported = export(table_model[0])
    onnx.checker.check_model(exported.content, full_check=True)
    [(name, found)] = answers_of_graph(table_model[1], everything[:0]).items()
    assert exported.outputs == [{"name": name, "type": "float", "shape": ["rows", found.shape[1]]}]
    assert len(found) == 0


def readings(rows):
    values = RANDOM.normal(size=(rows, 5))
    values[0, 0] = -9999  # a wild value, so that the column is ranked
    values[1::7, 1] = np.nan
    values[2::7, 2] = 999
    return values


BYTES = RANDOM.integers(0, 256, (40, 8, 8), np.uint8)
FLAGS = RANDOM.integers(0, 2, (40, 20)).astype(float)
ARRAYS = {
    "standard": (readings(200), 3 * readings(30)),
    "far from zero": (1e9 + readings(200)[3:, 3:], 1e9 + readings(30)[:, 3:]),
    "bytes": (BYTES, np.concatenate([BYTES, BYTES / 255])),
    "fractions": (BYTES / 255, np.concatenate([BYTES, np.where(BYTES < 9, np.nan, BYTES / 255)])),
    "flags": (FLAGS, np.concatenate([FLAGS, 255 * FLAGS, FLAGS + 2 * np.eye(40, 20)])),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name, tmp_path):
    train, new = ARRAYS[name]
    assert_same_answers(preprocessing(tmp_path, train=train, missing=[999]), new)


def test_pixels_of_another_range_stop_the_graph(tmp_path):
    session = session_of(preprocessing(tmp_path, train=BYTES))
    for stranger in (200.0 * BYTES[:1], BYTES[:1] / 127.5 - 1, BYTES[:1] / 1000 - 0.1):
        with pytest.raises(Exception, match="trained on values from 0 to 255"):
            answers_of_graph(session, np.concatenate([BYTES, stranger]))


@pytest.mark.parametrize("form", [np.asarray, lambda rows: pd.DataFrame(rows).add_prefix("c")], ids=["array", "table"])
def test_rows_in_other_units_stop_a_graph_that_predicts(form, tmp_path):
    rows = np.random.default_rng(0).normal(10, 1, (60, 5))
    model = trained(prepared(tmp_path, train=form(rows), labels=np.arange(60) % 2), [], {"kind": "knn"})
    rows[7] *= 1000
    assert_same_answers(model, form(rows))
    for others in (rows[7:8], rows * [1, 1, 0.001, 1, 1]):
        with pytest.raises(Exception, match="Give them in those units"):
            answers_of_graph(session_of(model), form(others))


def timed(table, how):
    seconds = pd.to_timedelta(20 * table["step"], "ms")
    written = {"counter": table["step"], "timestamp": (pd.Timestamp("2024-05-01") + seconds).astype(str)}
    return table.assign(step=written[how])


@pytest.mark.parametrize("how", ["counter", "timestamp"])
def test_recordings_are_cut_into_the_same_windows(how, tmp_path):
    data = {"sequence": SEQUENCE, "group": "person", "target": "activity"}
    model = preprocessing(tmp_path, train=timed(recordings(4), how), **data)
    session = session_of(model)
    lengths = [1, 5, 16, 17, 20, 23, 100]
    new = pd.concat([recordings(1, length, seed=length).assign(person=f"p{length}") for length in lengths])
    new = new[~new["step"].between(40, 49)].sample(frac=1, random_state=0)
    assert_same_answers(model, timed(new, how), session)
    for factor in (2, 6):
        with pytest.raises(Exception, match="Resample them"):
            answers_of_graph(session, timed(new.assign(step=factor * new["step"]), how))
    assert_same_answers(model, timed(new[:1], how), session)
    with pytest.raises(Exception, match="a time is repeated"):
        answers_of_graph(session, timed(pd.concat([new, new[:1]]), how))


def test_a_graph_reads_packets_and_refuses_a_counter_that_wraps(tmp_path):
    step = np.arange(300)
    table = pd.DataFrame({"at": step // 6 * 6 + step % 6 / 100, "level": RANDOM.normal(size=300)})
    model = preprocessing(tmp_path, train=table, sequence={"time": "at", "window": 16})
    assert_same_answers(model, table[:100])
    with pytest.raises(Exception, match="the time starts again"):
        answers_of_graph(session_of(model), table.assign(at=(step + 65_500.0) % 2**16))


def test_a_sequence_remembers_that_its_days_came_first(tmp_path):
    hours = pd.date_range("2024-01-10", periods=200, freq="h").strftime("%d/%m/%Y %H:%M")
    table = pd.DataFrame({"at": hours, "level": RANDOM.normal(size=200)})
    model = preprocessing(tmp_path, train=table, sequence={"time": "at", "window": 8})
    assert_same_answers(model, table[:40])  # all of which could be month first


def test_a_network_on_one_recording_with_no_times(tmp_path):
    table = recordings(2).drop(columns=["person", "recording", "step"])
    data = prepared(tmp_path, train=table, sequence={"window": 16}, target="activity", test_fraction=0)
    model = trained(data, [{"kind": "kmeans", "units": 8, "patch": 4, "pool": 4, "epochs": 1}], {"kind": "linear"})
    assert_same_answers(model, table[:77])


def test_frames_of_audio_get_the_same_windows_and_smoothing(tmp_path):
    random = np.random.default_rng(0)
    for name, samples in {"long": 2400, "short": 200}.items():
        soundfile.write(tmp_path / f"{name}.wav", random.normal(0, 0.1, samples), 8000)
    labels = pd.DataFrame({"file": "long.wav", "start": [0, 0.1], "end": [0.1, 0.3], "label": ["a", "b"]})
    data = prepared(tmp_path, train="*.wav", labels=labels, sequence={"window": 7}, test_fraction=0)
    model = trained(data, [], {"kind": "linear", "epochs": 2})
    assert_same_answers(model, model.preprocessor.rows([path.read_bytes() for path in tmp_path.glob("*.wav")]))


@pytest.mark.parametrize("target", ["churned", "income"])
def test_a_threshold_and_a_coverage_are_built_in(target, tmp_path):
    plain = trained(prepared(tmp_path, train=people(), id="id", target=target), [], {"kind": "linear"})
    model = Model(plain.preprocessor, plain.stack, plain.tuned, plain.target, Calibration(np.linspace(0, 0.8, 99)))
    options = {"coverage": 0.9, "threshold": 0.3 if target == "churned" else None}
    found = answers_of_graph(session_of(model, **options), people(50))
    expected = model.predict(people(50), **options)
    if target == "income":
        rounding = 1e-6 * model.target.scale  # which is all that counts in a bound that is near zero
        assert_allclose([found["lower"], found["upper"]], expected[["lower", "upper"]].T, rtol=1e-4, atol=rounding)
    else:
        sets = ["|".join(np.array(model.target.classes)[row]) for row in found["prediction_set"]]
        assert (list(found["prediction"]), sets) == (list(expected["prediction"]), list(expected["prediction_set"]))
    with pytest.raises(InputError, match="this version kept none"):
        export(plain, coverage=0.9)


def test_a_model_of_text_is_refused_with_what_to_do(tmp_path):
    data = prepared(tmp_path, train=people(60)[["city", "income"]], types={"city": "text"})
    with pytest.raises(InputError, match=r"(?s)Layer 1 is `ngrams`.*greedy embed --layer 1"):
        export(trained(data, [{"kind": "ngrams", "units": 2}]))
