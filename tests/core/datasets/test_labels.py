import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from greedy_core.errors import InputError
from greedy_core.task import StoredTask, fit_task
from tests.support.tables import people, prepared

TABLE = people(200)
ROWS = TABLE.drop(columns="churned")
SOME = TABLE["churned"].where(TABLE.index % 3 == 1)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["a", "b"], "classification"),
        ([True, False], "classification"),
        ([3, 7, 42] * 5, "classification"),
        (list(range(100)) * 5, "classification"),
        ([0.5, 1.5] * 5, "regression"),
        ([151, 75, 141, 206, 135, 97], "regression"),
        (np.random.default_rng(0).geometric(0.1, 2000), "regression"),
    ],
)
def test_the_task_follows_the_labels(labels, task):
    assert fit_task(labels).task == task


@pytest.mark.parametrize(
    "classes", [("007", "08"), (0, 1), (2, 10), (False, True), ("no", "yes"), ("A", "a"), ("None", "Severe")]
)
def test_classes_survive_storage_as_written(classes):
    target = TypeAdapter(StoredTask).validate_python(fit_task([*classes[::-1], None]).model_dump(mode="json"))
    assert repr(target.classes) == repr(classes)
    assert target.decode(np.eye(2))["prediction"].tolist() == list(classes)


def test_other_spellings_of_a_class_match_and_strangers_are_errors():
    target, notes = fit_task(["<=50K", ">50K"]), []
    assert target.encode([" >50k", "<=50K.", "rich"], notes).values.tolist() == [1, 0, -1]
    assert '"rich"' in notes[0]
    with pytest.raises(InputError, match='"rich", "poor", which training never saw'):
        target.encode(["rich", "poor"])


def test_unusable_labels_are_refused():
    for labels, message in [(["a", "a"], "one class"), ([None], "no training row"), (range(1001), "limit is 1,000")]:
        with pytest.raises(InputError, match=message):
            fit_task(list(labels), "classification")


def test_every_way_to_give_labels_agrees(tmp_path):
    expected = prepared(tmp_path, train=ROWS.assign(churned=SOME), id="id", target="churned")
    (tmp_path / "lines.txt").write_text("".join(f"{label}\n" for label in SOME.fillna("")))
    by_id = TABLE[SOME.notna()][["churned", "id"]][::-1]
    for labels in [by_id, SOME.to_frame(), "lines.txt", SOME.map({"left": 0, "stayed": 1}).to_numpy(float)]:
        data = prepared(tmp_path, train=ROWS, id="id", labels=labels)
        np.testing.assert_array_equal(data.labels.values, expected.labels.values)
        assert (data.digest, data.test_digest) == (expected.digest, expected.test_digest)


def test_a_file_without_the_target_only_pretrains(tmp_path):
    ROWS[:150].to_csv(tmp_path / "a.csv", index=False)
    TABLE[150:].to_csv(tmp_path / "b.csv", index=False)
    data = prepared(tmp_path, train="*.csv", id="id", target="churned", test_fraction=0)
    assert data.labels.known.tolist() == list(range(150, 200))


def test_faults_of_a_join_are_named(tmp_path):
    def joined(ids, labels):
        return prepared(tmp_path, train=ROWS, id="id", labels=pd.DataFrame({"id": ids, "y": labels}), test_fraction=0)

    assert '1 ids, such as "9999", match no row' in joined(["0001", "0002", "9999"], ["a", "b", "a"]).notes[0]
    with pytest.raises(InputError, match="leading zeros"):
        joined([1, 2], ["a", "b"])
    with pytest.raises(InputError, match='row 4: the id "0001" has two labels'):
        joined(["0001", "0002", "0001"], ["a", "b", "b"])
    with pytest.raises(InputError, match='only the ids, in "id"'):
        prepared(tmp_path, train=ROWS, id="id", labels=ROWS[["id"]])


def test_the_budget_is_seeded_proportional_and_has_every_class(tmp_path):
    rows, labels = np.random.default_rng(0).random((1000, 2)), np.repeat([0, 1, 2], [700, 298, 2])
    draws = [
        prepared(tmp_path, seed=seed, train=rows, labels=labels, label_budget=20, test_fraction=0) for seed in (0, 0, 1)
    ]
    assert [np.bincount(labels[draw.labels.known]).tolist() for draw in draws] == [[13, 6, 1]] * 3
    assert draws[0].labels_digest == draws[1].labels_digest != draws[2].labels_digest
    with pytest.raises(InputError, match="there are 3 classes"):
        prepared(tmp_path, train=rows, labels=labels, label_budget=2, test_fraction=0)
