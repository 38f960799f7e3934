"""Labels are never lost, merged or invented without a word."""

import numpy as np
import pandas as pd
import pytest

from greedy_core.errors import InputError
from greedy_core.task import fit_task
from tests.support.tables import prepared

ROWS = np.random.default_rng(0).normal(size=(120, 2))


def labelled(folder, labels, **data):
    table = pd.DataFrame(ROWS, columns=["a", "b"]).assign(y=np.resize(np.array(labels, object), len(ROWS)))
    return prepared(folder, train=table, target="y", test_fraction=0, **data)


@pytest.mark.parametrize("classes", [("EU", "NA", "US"), ("alpha", "beta", "null"), ("Bob", "Nan", "Tim")])
def test_a_class_that_is_spelled_like_a_gap(classes, tmp_path):
    [word] = {"NA", "null", "Nan"} & set(classes)
    with pytest.raises(InputError, match=rf'40 labels are "{word}".*missing: \["{word}"\].*keep_labels'):
        labelled(tmp_path, classes)
    kept = labelled(tmp_path, classes, keep_labels=[word])
    assert (kept.target.classes, len(kept.labels.known)) == (classes, 120)
    assert len(labelled(tmp_path, classes, missing=[word]).labels.known) == 80


def test_na_beside_unlike_classes_is_no_label_and_is_counted(tmp_path):
    data = labelled(tmp_path, ["cat", "dog", "NA", "NA"])
    assert data.target.classes == ("cat", "dog")
    assert '60 labels are "NA", and were taken as no label' in data.notes[0]
    with pytest.raises(InputError, match="could be a class"):
        labelled(tmp_path, ["cat", "dog", "NA", None])


@pytest.mark.parametrize(
    "classes", [("1.1", "1.10", "1.2"), ("007", "7", "8"), ("1000", "1e3"), (str(-(2**60) - 1), str(-(2**60) - 3))]
)
def test_labels_that_differ_in_their_digits_are_different_classes(classes, tmp_path):
    data = labelled(tmp_path, classes, task="classification")
    assert sorted(data.target.classes) == sorted(classes)
    assert len(data.labels.values.unique()) == len(classes)


def test_other_spellings_of_a_number_match_where_there_is_no_doubt():
    assert len(fit_task(["1", "1.0", "2"], "classification").classes) == 2
    notes = []
    assert fit_task(["007", "08"]).encode([8, 7], notes).values.tolist() == [1, 0]
    assert "their digits differ" in notes[0]


@pytest.mark.parametrize("mark", [-1, -999])
def test_a_lone_negative_label_on_most_rows(mark, tmp_path):
    labels = np.where(np.arange(120) < 30, np.arange(120) % 3, mark)
    with pytest.raises(InputError, match=rf"missing: \[{mark}\].*keep_labels: \[{mark}\]"):
        prepared(tmp_path, train=ROWS, labels=labels)
    assert prepared(tmp_path, train=ROWS, labels=labels, missing=[mark]).target.classes == (0, 1, 2)
    assert prepared(tmp_path, train=ROWS, labels=labels, keep_labels=[mark]).target.classes == (mark, 0, 1, 2)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 2, -1, -1],
        [0, 1, 2] * 13 + [-1],
        [0, 1, 2, 999],
        [0.5, 1.5, -2.5, 3.5, -999],
        ["cat", "dog", -1],
        ["cat", "dog", "Unlabeled"],
        ["cat", "dog", "TBD"],
        ["cat", "dog", "unknown", "unknown"],
    ],
)
def test_a_stand_in_for_no_label_is_refused_until_it_is_settled(labels, tmp_path):
    stand_in = labels[-1]
    with pytest.raises(InputError, match=rf'missing: \["?{stand_in}"?\].*keep_labels'):
        labelled(tmp_path, labels)
    real = 120 - 120 * labels.count(stand_in) // len(labels)
    assert len(labelled(tmp_path, labels, missing=[stand_in]).labels.known) == real
    assert len(labelled(tmp_path, labels, keep_labels=[stand_in]).labels.known) == 120


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "cat", "dog", "unknown"],
        ["+", "-", "-", "0"],
        [-2, -1, 0, 1, 2],
        [90, 95, 99],
        ["billing", "billing|refund", "card|lost", "card|other", "other"],
        ["0|0", "0|1", "1|1"],
        ["doing", "done", "done", "todo"],
        ["Smith, Ann", "Jones, Smith", "Lee, Kim"],
    ],
)
def test_classes_that_only_resemble_those_are_kept(labels, tmp_path):
    assert len(labelled(tmp_path, labels).target.classes) == len(set(labels))


@pytest.mark.parametrize("cell", ["{}|{}", "{}; {}", "{}, {}", "['{}', '{}']", "{}/{}", "{} + {}"])
def test_several_tags_in_a_cell_are_not_taken_for_classes(cell, tmp_path):
    labels = ["card", "refund", "fee", cell.format("card", "refund"), cell.format("refund", "fee")]
    with pytest.raises(InputError, match="several tags"):
        labelled(tmp_path, labels, task=None if "/" in cell or "+" in cell else "classification")
    assert len(labelled(tmp_path, labels, keep_labels=[labels[-1]]).target.classes) == 5


def test_a_filler_among_values_of_its_own_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="labels are -999"):
        labelled(tmp_path, [*np.linspace(-200, 800, 72).round(1), *[-999] * 48])


def test_a_stand_in_among_test_labels_is_not_counted_as_an_error(tmp_path):
    labels = np.arange(120) % 3
    with pytest.raises(InputError, match='If "-1" means "no label"'):
        prepared(tmp_path, train=ROWS[:60], labels=labels[:60], test=ROWS[60:], test_labels=labels[60:] - 1)


def test_labels_of_plus_and_minus_one(tmp_path):
    data = prepared(tmp_path, train=ROWS, labels=np.where(np.arange(120) < 30, 1, -1))
    assert (data.target.classes, data.notes) == ((-1, 1), [])


def test_a_test_file_is_not_scored_on_labels_that_train(tmp_path):
    labels = np.arange(120) % 2
    data = prepared(tmp_path, train=ROWS[:80], labels=labels[:80], test=ROWS[60:], test_labels=labels[60:])
    assert data.test_labels.known.tolist() == list(range(20, 60))
    assert "Test rows whose labels also train the model were left out of its score: 20." in data.notes


def test_a_test_file_whose_ids_start_again_is_scored(tmp_path):
    table = pd.DataFrame(ROWS, columns=["a", "b"]).assign(y=np.arange(120) % 2, id=np.arange(120) % 60)
    assert len(prepared(tmp_path, train=table[:60], test=table[60:], id="id", target="y").test_labels.known) == 60


def test_labels_that_are_joined_by_id_are_read_alike(tmp_path):
    table = pd.DataFrame(ROWS, columns=["a", "b"]).assign(id=range(120))
    regions = pd.DataFrame({"id": range(60), "y": ["EU", "NA", "US"] * 20})
    with pytest.raises(InputError, match='20 labels are "NA"'):
        prepared(tmp_path, train=table, id="id", labels=regions)

    regions.assign(y=[2**58 + 1, 2**58 + 3] * 30).to_parquet(tmp_path / "long.parquet")
    assert prepared(tmp_path, train=table, id="id", labels="long.parquet").target.classes == (2**58 + 1, 2**58 + 3)
