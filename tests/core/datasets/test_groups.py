"""A group stays on one side of every split and fold."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from greedy_core.datasets.folds import validation
from greedy_core.errors import InputError
from greedy_core.evaluation.comparison.trials import design
from tests.support.tables import prepared


def visits(people=60, each=10):
    """`mark` is a feature that shows whose row it is."""
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(people), each)
    table = {"person": [f"p{n}" for n in person], "mark": person + 0.5, "noise": random.normal(size=len(person))}
    return pd.DataFrame(table | {"ill": random.choice(["yes", "no"], len(person))}).sample(frac=1, random_state=0)


def people_in(data, rows):
    return set(data.preprocessor.inverse(rows.head(rows.rows).numpy())["mark"])


def sides_of(data, fold):
    return data.train.subset(fold.visible.known), data.train.subset(fold.held)


def test_no_group_is_on_both_sides_of_a_split_or_a_fold(tmp_path):
    data = prepared(tmp_path, train=visits(), target="ill", group="person", test_fraction=0.2)
    assert data.preprocessor.columns == ["mark", "noise"]
    sides = [(data.train, data.test)]
    for seed in range(3):
        sides.append(sides_of(data, validation(data.labels, 0.15, seed)))
    folds = design(data.train, data.labels, None, None, seed=0, repeats=4, budget=400)
    for trial in folds.trials:
        sides.append((data.train.subset(trial.labels.known), folds.scored.subset(trial.scored)))
        sides.append(sides_of(data, validation(trial.labels, 0.15, 0)))
    for first, second in sides:
        assert first.rows > second.rows > 0
        assert not people_in(data, first) & people_in(data, second)


def test_a_group_keeps_its_side_as_the_data_grows(tmp_path):
    before = prepared(tmp_path, train=visits(40, 5), group="person", test_fraction=0.3)
    after = prepared(tmp_path, train=visits(60, 8), group="person", test_fraction=0.3)
    assert people_in(before, before.test) == {mark for mark in people_in(after, after.test) if mark < 40}


def test_an_array_has_its_groups_beside_its_labels(tmp_path):
    table = visits()
    rows = table[["mark", "noise"]].to_numpy()
    data = prepared(tmp_path, train=rows, labels=table[["person", "ill"]], target="ill", group="person")
    train, test = (data.preprocessor.inverse(part.head(600).numpy())[:, 0].round(1) for part in (data.train, data.test))
    assert len(test)
    assert not set(train) & set(test)


def test_files_have_their_groups_in_the_names_of_their_folders(tmp_path):
    for number in range(12):
        folder = tmp_path / "photos" / ["cat", "dog"][number % 2] / f"camera={number % 3}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((4, 4), 10 * (number % 3) + number % 2, np.uint8)).save(folder / f"{number}.png")
    data = prepared(tmp_path, train="photos", group="camera")
    cameras = (data.train.head(12)[:, 0] * 25.5).round()
    assert data.target.classes == ("cat", "dog")
    assert torch.equal(cameras[:, None] == cameras, data.groups[:, None] == data.groups)


def test_a_test_file_that_shares_groups_is_noted(tmp_path):
    table = visits()
    data = prepared(tmp_path, train=table[table["mark"] < 50], test=table[table["mark"] > 45], group="person")
    assert any("5 of the 15 groups of the test rows also have training rows" in note for note in data.notes)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (visits().assign(person=[*["a"] * 599, None]), 'column "person": the group is missing'),
        (visits().rename(columns={"person": "persons"}), r'no column "person" \(data.group\). Did you mean "persons"'),
        (np.zeros((5, 3)), 'nothing gives each row\'s "person"'),
    ],
)
def test_every_row_needs_a_group(tmp_path, train, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, train=train, group="person")
