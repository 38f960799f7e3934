"""What raises the alarm, for each kind of data."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageFilter
from scipy.stats import binomtest

from greedy_core.anomaly.detector import Detector
from greedy_core.errors import InputError
from greedy_core.export import check
from greedy_core.model import Model
from tests.support.graphs import session_of
from tests.support.normal import cloth, machine, parts, watcher, write_cloths
from tests.support.recordings import SEQUENCE, recordings
from tests.support.series import waves
from tests.support.texts import messages, photo_encoder


@pytest.fixture(scope="module")
def of_parts():
    return watcher(parts(2000))


@pytest.fixture(scope="module")
def of_machine():
    return watcher(machine(1200))


@pytest.fixture(scope="module")
def cloths(tmp_path_factory):
    return write_cloths(tmp_path_factory.mktemp("cloths"), range(100))


@pytest.fixture(scope="module")
def of_cloth(cloths):
    return watcher(cloths)


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_fresh_normal_rows_raise_the_rate_that_was_asked_for(of_parts, rate):
    alarms = of_parts.score(parts(1000, seed=1), false_alarms=rate)["alarm"]
    assert binomtest(int(alarms.sum()), len(alarms), rate).pvalue > 0.01


def test_usual_values_that_dont_go_together_are_an_alarm(of_parts):
    odd = pd.DataFrame({"length": 15, "material": ["wood", "steel"], "weight": [120, 120], "gloss": [0, 9]})
    scores = of_parts.score(odd, explain=1)
    assert scores["alarm"].all()
    assert scores["reason_1"][0] in ("material", "weight")
    assert scores["reason_1"][1] == "gloss"


def test_a_rows_score_doesnt_depend_on_the_others(of_parts):
    rows = parts(50, seed=2)
    alone = [of_parts.score(rows[row : row + 1])["anomaly"].item() for row in range(5)]
    np.testing.assert_allclose(alone, of_parts.score(rows)["anomaly"][:5], atol=1e-3)


def test_a_few_bad_training_rows_neither_become_normal_nor_raise_the_threshold():
    table = parts(1000)
    table.loc[:14, "gloss"] += 12
    notes = []
    model = watcher(table, notes=notes)
    fresh = parts(200, seed=1)
    assert model.score(fresh.assign(gloss=fresh["gloss"] + 12))["alarm"].all()
    assert "taken to be bad, and left out: 15" in " ".join(notes)


def test_rows_that_are_labelled_bad_are_scored_and_not_learned():
    table = parts(400).assign(state=None)
    table.loc[:59, ["gloss", "state"]] = 9, "scratched"
    model = watcher(table, target="state")
    assert (model.detector.checks.bad_scores > model.detector.alarms.threshold()).all()
    assert model.detector.checks.rows.min() == 60


def test_labels_that_call_most_rows_bad_are_refused():
    with pytest.raises(InputError, match=r'most training rows have labels such as "in spec"'):
        watcher(parts(100).assign(state="in spec"), target="state")


def test_a_later_date_is_not_unusual():
    days = pd.Timestamp("2030-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 90, 400), "D")
    model = watcher(parts(400).assign(made=days))
    assert model.score(parts(200, seed=1).assign(made=pd.Timestamp("2031-06-01")))["alarm"].mean() < 0.05


def test_init_takes_an_even_clock_for_a_recording_and_slow_drift_is_normal(of_machine):
    assert of_machine.preprocessor.sequence.time == "time"
    assert of_machine.score(machine(1200, seed=1, start=1200))["alarm"].mean() < 0.15


@pytest.mark.parametrize(("channel", "value"), [("flow", 30.2), ("hum", 0), ("heat", 66), ("flow", np.nan)])
def test_a_stuck_or_silent_sensor_is_one_event(of_machine, channel, value):
    table = machine(1200, seed=1, start=1200)
    table.loc[400:799, channel] = value
    scores = of_machine.score(table.sample(frac=1, random_state=0), explain=1)
    assert list(scores.columns[:2]) == ["time", "anomaly"]
    event = of_machine.events(scores).sort_values("anomaly").iloc[-1]
    assert event["reason_1"] == channel
    assert table["time"][300] < event["start"] < table["time"][480]
    assert event["start"] <= event["peak"] <= event["end"]
    assert table["time"][720] < event["end"] < table["time"][900]


def test_events_keep_to_their_recordings():
    table = recordings(12, 200).drop(columns=["activity", "person"])
    model = watcher(table, sequence=SEQUENCE)
    new = recordings(3, 200, seed=1).drop(columns=["activity", "person"])
    new.loc[150:249, "acc_z"] = 5
    events = model.events(model.score(new)).query("readings > 40")
    assert events["recording"].tolist() == [0, 1]
    assert (events["end"].iloc[0], events["start"].iloc[1]) == (199, 0)
    assert model.events(model.score(new).assign(alarm=False)).empty


def test_a_series_of_another_pitch_is_an_alarm():
    values, classes = waves(400, 64)
    model = watcher(values[classes == 0][:100], shape=[64, 1])
    assert model.score(values[classes == 1])["alarm"].mean() > 0.9
    assert model.score(values[classes == 0][100:])["alarm"].mean() < 0.1


def test_a_text_on_another_subject_is_an_alarm():
    model = watcher(messages(300)[["text", "amount"]])
    rows = messages(3, start=300)[["text", "amount"]]
    rows.iloc[0, 0] = "Quartz jugs of vexed sphinx liquor"
    scores = model.score(rows, explain=1)
    assert scores["alarm"].tolist() == [True, False, False]
    assert scores["reason_1"].iloc[0] == "text"


def spoilt_cloths():
    blurred = np.asarray(Image.fromarray(cloth(500)).filter(ImageFilter.GaussianBlur(3)))
    noise = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    return np.stack([0 * noise, 0 * noise + 255, 0 * noise + 130, blurred, noise])


def test_black_blank_blurred_and_noise_photos_are_alarms(of_cloth):
    assert of_cloth.score(spoilt_cloths())["alarm"].all()
    assert min(of_cloth.detector.caught.values()) > 0.9


def test_the_quick_detector_of_any_other_model_finds_them_too(cloths):
    assert watcher(cloths, thorough=False).score(spoilt_cloths())["alarm"].all()


@pytest.mark.parametrize("hole", [(10, 50), (36, 14)])
def test_the_map_peaks_at_the_defect(of_cloth, hole):
    scores, maps = of_cloth.inspect(cloth(501, hole=hole)[None])
    peak = (np.array(np.unravel_index(maps[0].argmax(), maps[0].shape)) + 0.5) / maps[0].shape * (48, 64)
    assert scores["alarm"].all()
    assert np.abs(peak - hole).max() < 5


def test_a_published_encoder_reads_a_large_photo_in_tiles(tmp_path, monkeypatch):
    from greedy_core.learners.hub import network

    monkeypatch.setattr(network, "USUAL_SIDE", 16)
    monkeypatch.setattr(network, "TILE_SIDE", 32)
    layers = [{"kind": "hub", "model": photo_encoder(tmp_path / "encoder")}]
    model = watcher(write_cloths(tmp_path / "cloths", range(30), size=(64, 96)), layers)
    _, maps = model.inspect(cloth(501, (64, 96), hole=(52, 76))[None])
    peak = (np.array(np.unravel_index(maps[0].argmax(), maps[0].shape)) + 0.5) / maps[0].shape * (64, 96)
    assert model.preprocessor.layout.image == (64, 96, 1)
    assert np.abs(peak - (52, 76)).max() <= 12


def test_what_a_model_lacks_is_refused_by_name(of_parts, of_cloth):
    with pytest.raises(InputError, match="Maps need photos"):
        of_parts.inspect(parts(2))
    with pytest.raises(InputError, match="Ask for maps"):
        of_cloth.score(cloth(0)[None], explain=1)
    with pytest.raises(InputError, match="only a bare score"):
        Model(of_parts.preprocessor, of_parts.stack).score(parts(2), false_alarms=0.1)
    with pytest.raises(InputError, match="takes 10 normal rows"):
        watcher(parts(8))


@pytest.mark.parametrize(
    ("name", "rows"),
    [("of_parts", parts(40, seed=3)), ("of_machine", machine(300, 3, 1200)), ("of_cloth", spoilt_cloths())],
)
def test_the_stored_detector_and_the_graph_agree_with_the_model(request, name, rows):
    model = request.getfixturevalue(name)
    opened = Detector.from_bytes(model.detector.to_bytes(), model.stack, model.preprocessor.layout)
    features = torch.tensor(model.preprocessor.transform(rows))
    torch.testing.assert_close(opened.score(features), model.detector.score(features))

    expected = model.score(rows, false_alarms=0.2)
    found = check.answers_of_graph(session_of(model, false_alarms=0.2), rows)
    np.testing.assert_allclose(found["anomaly"], expected["anomaly"], atol=5e-3, rtol=1e-3)
    np.testing.assert_allclose(found["p_value"], expected["p_value"], atol=0.01)
    assert (found["alarm"] == expected["alarm"]).all()
