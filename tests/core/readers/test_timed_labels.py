"""Audio whose labels have a start and an end."""

import base64

import numpy as np
import pandas as pd
import pytest
import soundfile

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.evaluation import metrics
from greedy_core.readers.sound.mel import log_mel
from tests.support.tables import prepared, trained

ROWS = [["0.wav", 0, 0.07, "low"], ["0.wav", 0.07, 0.3, "high"], ["1.wav", 0.1, 0.2, "high"]]


def record(path, seed=0):
    """0.3 seconds: a low tone, and from 0.07 a high one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    seconds = np.arange(2400) / 8000
    tone = np.sin(2 * np.pi * seconds * np.where(seconds < 0.07, 300, 2000))
    soundfile.write(path, tone / 2 + np.random.default_rng(seed).normal(0, 0.01, 2400), 8000)


def table(rows=ROWS):
    return pd.DataFrame(rows, columns=["file", "start", "end", "label"])


def timed(folder, labels, **settings):
    return prepared(folder, **{"train": "sounds", "labels": labels, "test_fraction": 0} | settings)


def labels_read(data):
    values = data.written_labels("train").values.numpy()
    return "".join("." if np.isnan(value) else data.target.classes[int(value)][0] for value in values)


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        record(tmp_path / "sounds" / f"{number}.wav", number)
    return tmp_path


@pytest.mark.parametrize("name", ["{}.wav", "{}", "sounds/{}.wav", ".\\sounds\\{}.wav"])
def test_a_frame_takes_the_label_that_holds_its_time(folder, name):
    rows = [[name.format(file[0]), *rest] for file, *rest in reversed(ROWS)]
    data = timed(folder, table(rows))
    assert labels_read(data) == "l" * 7 + "h" * 23 + "." * 10 + "h" * 10 + "." * 40


def test_every_frame_is_the_middle_of_a_window_that_stays_in_its_file(folder):
    data = timed(folder, table(), sequence={"window": 5})
    samples, _ = soundfile.read(folder / "sounds" / "1.wav")
    mirrored = np.pad(log_mel(samples - samples.mean(), 8000), [(2, 2), (0, 0)], mode="symmetric")
    windows = data.preprocessor.inverse(data.train.head(90).numpy()).to_numpy().reshape(90, 5, 40)
    # Sorting by recording shuffles the files, so the windows are looked up by the frames that they answer for.
    of_second_file = windows[data.train.cut.window_of[30:60]]
    np.testing.assert_allclose(of_second_file, [mirrored[first : first + 5] for first in range(30)], atol=0.01)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["2.wav", 0.2, 0.4, "low"], r"row 5: the label from 0.2 to 0.4 s lies outside 2.wav, which lasts 0.3 s"),
        (["2.wav", -0.1, 0.1, "low"], "lies outside 2.wav"),
        (["2.wav", 0.2, 0.1, "low"], "row 5: the label from 0.2 to 0.1 s ends before it starts"),
        (["1.wav", 0.15, 0.3, "low"], "row 5: its stretch overlaps that of row 4"),
        (["2.wav", None, 0.1, "low"], 'row 5, column "start": the time is missing'),
        (["2.wav", 0, "soon", "low"], '"soon" is not a number'),
        ([None, 0, 0.1, "low"], "the file is missing"),
    ],
)
def test_a_bad_label_is_refused_with_its_row(folder, row, message):
    with pytest.raises(InputError, match=message):
        timed(folder, table([*ROWS, row]))


def test_labels_that_reach_no_frame_are_counted(folder):
    data = timed(folder, table([*ROWS, ["9.wav", 0, 1, "low"], ["2.wav", 0.101, 0.109, "low"]]))
    assert "Timed labels of files that are not among the recordings were skipped: 1 (9.wav)." in data.notes
    assert "Labels too short to hold a frame were skipped: 1 (labels.csv, row 6)." in data.notes
    with pytest.raises(InputError, match="none of its files"):
        timed(folder, table([["9.wav", 0, 1, "low"]]))


def test_the_labels_of_a_speaker_who_is_absent_go_to_no_other(folder):
    data = timed(folder, table([*ROWS, ["carl/2.wav", 0, 0.3, "low"]]))
    assert labels_read(data).endswith("." * 30)


def test_an_accent_may_be_written_apart_from_its_letter(tmp_path):
    record(tmp_path / "sounds" / "cafe\u0301.wav")
    assert labels_read(timed(tmp_path, table([["caf\u00e9.wav", *row[1:]] for row in ROWS[:2]]))) == "l" * 7 + "h" * 23


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    for speaker in ("ann", "bob"):
        record(tmp_path / "sounds" / speaker / "0.wav")
    with pytest.raises(InputError, match=r'"0.wav" could be any of "ann/0.wav", "bob/0.wav"'):
        timed(tmp_path, table(ROWS[:2]))


@pytest.mark.parametrize("group", [None, "speaker"])
def test_no_recording_or_speaker_is_on_both_sides_of_the_split(tmp_path, group):
    for number in range(16):
        record(tmp_path / "sounds" / f"{number}.wav", number)
    labels = table([[f"{number}.wav", *row[1:]] for number in range(16) for row in ROWS[:2]])
    labels["speaker"] = np.arange(32) // 4
    data = timed(tmp_path, labels, group=group, test_fraction=0.4)
    frames = data.sample("test").raw["file"].value_counts()
    assert set(frames) == {30}
    assert len(data.groups.unique()) == (16 - len(frames)) / (2 if group else 1)
    if group:
        assert set(labels[labels["file"].isin(frames.index)]["speaker"].value_counts()) == {4}


def test_a_model_answers_for_each_frame_of_a_file_however_it_comes(folder):
    record(folder / "new" / "0.wav", seed=9)
    data = timed(folder, table(), test="new", test_labels=table(ROWS[:2]), sequence={"window": 3})
    model = trained(data, [], {"kind": "knn"})
    [(frames, _)] = read_rows([folder / "new"], data.preprocessor)
    answers = model.predict(frames).reset_index(drop=True)
    assert list(answers) == ["file", "time", "prediction", "p_high", "p_low"]
    assert answers["time"].tolist() == [frame / 100 for frame in range(30)]
    wrong = answers["prediction"] != ["low"] * 7 + ["high"] * 23
    assert metrics.test_metrics(model, data)["test_error"] == wrong.mean() < 0.1

    sent = model.predict(pd.DataFrame({"clip": [base64.b64encode((folder / "new" / "0.wav").read_bytes()).decode()]}))
    pd.testing.assert_frame_equal(sent.drop(columns="file"), answers.drop(columns="file"))
    with pytest.raises(InputError, match="takes audio files"):
        model.predict(np.zeros((1, 2400)))


def test_a_renamed_training_file_is_left_out_of_the_score(folder):
    record(folder / "new" / "copy.wav", seed=0)
    data = timed(folder, table(), test="new", test_labels=table([["copy.wav", 0, 0.3, "high"]]))
    assert "Test rows whose labels also train the model were left out of its score: 30." in data.notes


def test_a_model_of_whole_clips_refuses_timed_labels(folder):
    table().to_csv(folder / "labels.csv", index=False)
    clips = prepared(folder, train="sounds")
    with pytest.raises(InputError, match="gives each clip one label"):
        list(read_rows([folder / "sounds"], clips.preprocessor, [folder / "labels.csv"]))
