"""Tables with a row per reading."""

import numpy as np
import pandas as pd
import pytest
import torch

from greedy_core.datasets.folds import validation
from greedy_core.datasets.read import read_rows
from greedy_core.disturbances.named import Disturbances
from greedy_core.errors import InputError
from greedy_core.evaluation import metrics
from greedy_core.evaluation.comparison.trials import design
from greedy_core.features.windows import Cut
from greedy_core.model import Model
from greedy_core.randomness import Random
from greedy_core.report import run_report
from greedy_core.spec import parse_spec
from tests.support.recordings import SEQUENCE, recordings
from tests.support.tables import prepared, trained

LAYERS = [{"kind": "kmeans", "units": 16, "patch": 5, "pool": 12, "epochs": 2}]
HEAD = {"kind": "backprop", "frozen": True}


def sequence(folder, table, **settings):
    return prepared(folder, **{"train": table, "target": "activity", "sequence": SEQUENCE} | settings)


def numbered(table):
    """One channel, which counts the readings, so that a window shows which ones it holds."""
    return table.drop(columns=["person", "acc_x", "acc_y", "acc_z"]).assign(serial=np.arange(len(table)))


def serials(data, rows):
    return data.preprocessor.inverse(rows.head(rows.rows).numpy()).to_numpy(int)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    table = recordings()
    table.loc[table["step"] % 20 > 14, "activity"] = None
    data = sequence(tmp_path_factory.mktemp("fitted"), table, group="person", test_fraction=0.3)
    return data, trained(data, LAYERS, HEAD)


@pytest.mark.parametrize("window", [2, 3, 7, 16])
def test_each_reading_is_answered_by_the_window_whose_middle_is_nearest(window):
    sizes = np.arange(1, 40)
    cut = Cut.of(np.arange(sizes.sum()), sizes.cumsum() - sizes, window)
    stretch_of = np.repeat(np.arange(len(sizes)), sizes)
    held = cut.rows_in(np.arange(len(cut)))
    assert (stretch_of[held] == stretch_of[held[:, :1]]).all()

    rows, windows = cut.answered_by(0, len(cut))
    assert (held[windows] == rows[:, None]).any(axis=1).all()
    assert len(set(windows)) == len(cut)
    distances = np.abs(rows[:, None] - (cut.starts + (cut.lengths - 1) / 2))
    distances[stretch_of[:, None] != stretch_of[cut.starts]] = np.inf
    assert (distances[rows, windows] == distances.min(axis=1)).all()


@pytest.mark.parametrize("written", ["counter", "milliseconds", "text", "parquet"])
def test_windows_follow_time_and_stop_at_gaps(tmp_path, written):
    table = numbered(recordings(2))
    table.loc[table["step"] >= 90, "step"] += 500
    moments = pd.Timestamp("2024-03-01 23:59:59") + pd.to_timedelta(20 * table["step"], "ms")
    times = {"counter": table["step"], "milliseconds": 1_709_337_599_000 + 20 * table["step"]}
    table = table.assign(step=times.get(written, moments)).sample(frac=1, random_state=0)
    table.to_parquet(tmp_path / "table.parquet")
    data = sequence(tmp_path, "table.parquet" if written == "parquet" else table, test_fraction=0)

    mirrored = [*range(90, 100), *range(99, 93, -1)]
    expected = np.array([*(range(start, start + 16) for start in [*range(0, 74, 4), 74]), mirrored])
    assert sorted(serials(data, data.train).tolist()) == np.vstack([expected, expected + 100]).tolist()
    assert data.train.readings.rows == 200
    assert any(note.startswith("Gaps in time, which no window spans: 2") for note in data.notes)
    assert any("were mirrored to fill it: 2" in note for note in data.notes)


def test_no_reading_is_on_both_sides_of_a_split_or_a_fold(tmp_path):
    data = sequence(tmp_path, numbered(recordings(30)), test_fraction=0.2)
    held_out = data.sample("test").raw
    assert not set(held_out["recording"].astype(int)) & set(serials(data, data.train).ravel() // 100)
    fold = validation(data.labels, 0.15, seed=0)
    sides = [(data.train.subset(fold.visible.known), data.train.subset(fold.held))]
    folds = design(data.train, data.labels, None, None, seed=0, repeats=3)
    sides += [(data.train.subset(trial.labels.known), folds.scored.subset(trial.scored)) for trial in folds.trials]
    for first, second in sides:
        assert second.rows
        assert not set(serials(data, first).ravel()) & set(serials(data, second).ravel())


def test_labels_that_are_random_per_recording_score_as_chance(tmp_path):
    random = np.random.default_rng(0)
    table = recordings(200, 40).drop(columns="person")
    table[["acc_x", "acc_y", "acc_z"]] += 5 * random.normal(size=(200, 3))[table["recording"]]  # gives each one away
    table["activity"] = random.choice(["a", "b"], 200)[table["recording"]]
    data = sequence(tmp_path, table, test_fraction=0.4)
    model = trained(data, LAYERS, {"kind": "knn"})
    seen = metrics.evaluate(model, metrics.labelled_batches(data.train, data.labels))
    assert seen["error"] < 0.15
    assert 0.35 < metrics.test_metrics(model, data)["test_error"] < 0.65


@pytest.mark.parametrize(("count", "independent"), [(12, 6), (4, 4)])
def test_intervals_go_by_test_people_or_else_by_blocks_of_time(tmp_path, count, independent):
    data = sequence(tmp_path, recordings(2), test=recordings(count, seed=1), group="person")
    trials = design(data.train, data.labels, data.test, data.test_labels, seed=0, repeats=2)
    assert len(trials.truth.groups.unique()) == independent


@pytest.mark.parametrize(("order", "sizes"), [(["recording", "step"], [200, 100, 100]), (["step"], [400])])
def test_new_rows_are_read_a_few_whole_recordings_at_a_time(fitted, tmp_path, order, sizes):
    data, model = fitted
    table = recordings(4, seed=1).sort_values(order, ignore_index=True)
    paths = [tmp_path / f"{part}.csv" for part in range(3)]
    for path, part in zip(paths, (table[:250], table[250:320], table[320:]), strict=True):
        part.to_csv(path, index=False)
    chunks = list(read_rows(paths, data.preprocessor))
    assert [len(rows) for rows, _ in chunks] == sizes
    assert pd.concat(labels for _, labels in chunks).tolist() == table["activity"].tolist()
    answers = pd.concat([model.predict(rows) for rows, _ in chunks], ignore_index=True)
    pd.testing.assert_frame_equal(answers, model.predict(table), atol=1e-4)


def test_one_labelled_reading_labels_one_window(tmp_path):
    table = numbered(recordings(1)).assign(activity=None)
    table.loc[[30, 70], "activity"] = ["a", "b"]
    data = sequence(tmp_path, table)
    middles = serials(data, data.train.subset(data.labels.known)).mean(axis=1)
    assert data.labels.values[data.labels.known].tolist() == [0, 1]
    assert np.abs(middles - [30, 70]).max() <= 2


def test_the_test_score_counts_each_labelled_reading(fitted):
    data, model = fitted
    rows = data.sample("test").raw
    labels = rows[data.preprocessor.target]
    answers = model.predict(rows)[labels.notna()]
    of_truth = answers["p_walking"].where(labels.dropna() == "walking", answers["p_running"])
    scores = metrics.test_metrics(model, data)
    assert scores["test_log_loss"] == pytest.approx(-np.log(of_truth).mean(), rel=1e-3)
    assert scores["test_error"] == (answers["prediction"] != labels.dropna()).mean() < 0.1


@pytest.mark.parametrize("method", ["predict", "score", "embed"])
def test_answers_come_one_per_reading_in_the_order_given(fitted, method, tmp_path):
    fitted[1].save(tmp_path)
    answer = getattr(Model.load(tmp_path), method)
    table = recordings(3, seed=1)[:205]
    shuffled = table.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(answer(shuffled), answer(table).loc[shuffled.index])
    alone = table.loc[table["recording"] == 1, ["acc_x", "acc_y", "acc_z"]]
    pd.testing.assert_frame_equal(answer(alone), answer(table).loc[alone.index], atol=1e-4)


@pytest.mark.parametrize("smooth", [0, 2])
def test_a_prediction_is_averaged_with_its_neighbours_in_the_same_recording(tmp_path, smooth):
    data = sequence(tmp_path, numbered(recordings(2, 32)), test_fraction=0, sequence=SEQUENCE | {"smooth": smooth})
    firsts = serials(data, data.train)[:, 0]
    found = data.train.outputs(lambda windows: torch.tensor(data.preprocessor.inverse(windows.numpy()).to_numpy(float)))
    expected = [2.4, 4.8, 8, 11.2, 13.6] if smooth else [0, 4, 8, 12, 16]
    np.testing.assert_allclose(found[firsts.argsort(), 0], [*expected, *(32 + np.array(expected))])


def test_a_jolt_raises_the_anomaly_of_the_readings_near_it(fitted):
    table = recordings(1, seed=1)
    table.loc[70, "acc_z"] = 8
    assert abs(fitted[1].score(table)["anomaly"].idxmax() - 70) <= 8


@pytest.mark.parametrize("factor", [0.5, 3, 1000])
@pytest.mark.parametrize("stored", [{}, {"paces": None}])
def test_a_recording_at_another_rate_is_refused_even_among_good_ones(fitted, factor, stored):
    preprocessor = fitted[1].preprocessor
    preprocessor = preprocessor.model_copy(update={"sequence": preprocessor.sequence.model_copy(update=stored)})
    table = recordings(4)
    table["step"] *= np.where(table["recording"] == 2, factor, 1)
    with pytest.raises(InputError, match=f"row 200.* readings are {factor} apart on average"):
        preprocessor.transform(table)


def test_rates_that_training_had_and_irregular_times_are_read(tmp_path):
    table = recordings(4)
    table["step"] *= 1 + table["recording"] % 2
    assert sequence(tmp_path, table, test_fraction=0).train.rows == 4 * 22

    table = recordings(1, 4000)
    preprocessor = sequence(tmp_path, table, test_fraction=0).preprocessor
    assert len(preprocessor.recorded(table.sample(3000, random_state=0)).features) == 3000

    table = recordings(40).assign(step=np.random.default_rng(0).exponential(size=4000).cumsum())
    preprocessor = sequence(tmp_path, table[:200], test_fraction=0).preprocessor
    assert len(preprocessor.transform(table[table.index % 100 < 30])) == 1200


@pytest.mark.parametrize("packet", [2, 3, 6])
def test_readings_that_are_stamped_a_packet_at_a_time_are_one_stretch(tmp_path, packet):
    table = numbered(recordings(1, 400))
    clean = sequence(tmp_path, table, test_fraction=0)
    expected = serials(clean, clean.train)
    stamped = table.assign(step=table["step"] // packet * packet + table["step"] % packet / 100)
    data = sequence(tmp_path, stamped, test_fraction=0)
    assert not [note for note in data.notes if "Gaps in time" in note]
    assert (serials(data, data.train) == expected).all()
    assert len(data.preprocessor.recorded(table).cut) == len(expected), "the rate is known from the packets"
    assert len(clean.preprocessor.recorded(stamped).cut) == len(expected)

    stamped.loc[200:, "step"] += 100
    assert len(data.preprocessor.recorded(stamped).cut.stretch_bounds) == 3


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (lambda step: (step + 65_500) % 2**16, "row 38.* starts again"),
        (lambda step: (step * 20 + 7000) % 10_000, "starts again"),
        (lambda step: (step * 997) % 2**16, "starts again"),
        (lambda step: (step + 32_700) % 2**16 - 2**15 * (step > 67) * 2, "starts again"),
        (lambda step: pd.to_datetime(step + 86_350, unit="s").dt.strftime("%H:%M:%S"), "starts again"),
        (lambda step: step % 100 + (step >= 100) / 2, "row 102.* the time goes back"),
    ],
)
def test_a_time_that_starts_again_is_refused(tmp_path, times, cause):
    table = recordings(1, 200)
    with pytest.raises(InputError, match=cause):
        sequence(tmp_path, table.assign(step=times(table["step"])), test_fraction=0)


def test_rows_that_are_sorted_by_something_else_are_put_in_order(tmp_path):
    table = numbered(recordings(1, 200))
    for other in (table[::-1], table.sort_values("activity", kind="stable"), table.sample(frac=1, random_state=0)):
        data = sequence(tmp_path, other, test_fraction=0)
        assert (np.diff(serials(data, data.train)) == 1).all()


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (6, r'train.csv, row \d+, column "step": the time is repeated within one recording; train.csv, row \d+ has it'),
        (None, 'column "step": the time is missing'),
        ("soon", '"soon" is not a number'),
    ],
)
def test_a_bad_time_is_refused(tmp_path, time, message):
    table = recordings(2).astype({"step": object})
    table.loc[7, "step"] = time
    with pytest.raises(InputError, match=message):
        sequence(tmp_path, table, test_fraction=0)


def test_groups_may_name_their_recordings_alike(tmp_path):
    table = recordings(4).eval("recording = recording % 2")
    assert sequence(tmp_path, table, group="person", test_fraction=0).train.rows == 4 * 22


def test_a_rotation_turns_every_sensor_alike_and_keeps_lengths(tmp_path):
    table = recordings(2).eval("gyroX = 3 * acc_x \n gyroY = 3 * acc_y \n gyroZ = 3 * acc_z \n flux = acc_x")
    data = sequence(tmp_path, table, group="person", test_fraction=0)
    plain = data.train.head(40)
    turned = Disturbances(rotation=0.2).apply(plain, data.train.layout, Random())
    before, after = (data.preprocessor.coding.inverse(rows.reshape(-1, 7).numpy()) for rows in (plain, turned))
    acc = ["acc_x", "acc_y", "acc_z"]
    assert 0.1 < np.abs(after[acc] - before[acc]).to_numpy().mean() < 0.4
    assert not data.preprocessor.transform(table.assign(acc_z=0)).reshape(-1, 7)[:, 2].any()  # it turns about zero
    torch.testing.assert_close(turned.reshape(-1, 7)[:, :3].norm(dim=1), plain.reshape(-1, 7)[:, :3].norm(dim=1))
    torch.testing.assert_close(turned.reshape(-1, 7)[:, :3], turned.reshape(-1, 7)[:, 4:])
    np.testing.assert_allclose(after["flux"], before["flux"])


def test_dense_layers_take_a_window_flattened(fitted):
    data = fitted[0]
    layers = [{"kind": "rbm", "units": 8, "epochs": 1}]
    model = trained(data, layers, {"kind": "knn"})
    spec = parse_spec({"name": "dense", "data": {"train": "unused"}, "layers": layers})
    page = run_report(spec, model, data, {}, {}, [])
    assert "Each curve is a channel" in page
    assert "A recording over time" in page
