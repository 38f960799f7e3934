"""A churn table that grows week by week, with few labels."""

import numpy as np

import greedy
from tests.support.tiny import customers

LAYER = {"kind": "autoencoder", "units": 16, "epochs": 10}


def week(rows, labels):
    """The first `rows` customers, of whom the first `labels` have a label."""
    table = customers(rows)
    return table.assign(churned=table["churned"].where(table.index < labels))


def shuffled(table, first, last):
    """The table with the labels of those rows in another order."""
    labels = table["churned"].to_numpy(copy=True)
    labels[first:last] = np.random.default_rng(0).permutation(labels[first:last])
    return table.assign(churned=labels)


def weekly_spec(table, finetune="knn", **data):
    """Write the table as train.csv, and return a spec for it that holds out no test rows."""
    table.to_csv("train.csv", index=False)
    data = {"train": "train.csv", "id": "id", "target": "churned", "test_fraction": 0, "folds": 2, **data}
    return {"name": "churn", "data": data, "layers": [LAYER], "finetune": {"kind": finetune}}


def ten_weeks_spec(**data):
    data = {"train": "train.csv", "id": "id", "target": "churned", "test_fraction": 0, **data}
    return {"name": "weekly", "data": data, "layers": [LAYER], "finetune": {"kind": "semi_supervised"}}


def check_ten_weeks(run):
    """`run` retrains on a table. Rows and labels grow, `visits` drifts, one week is shuffled, and one adds no label."""
    shuffled_week = 4
    labels = [100, 140, 180, 220, 260, 300, 340, 340, 380, 420]
    results = []
    for number, count in enumerate(labels):
        table = _drifted(week(600 + 60 * number, count))
        if number == shuffled_week:
            table = shuffled(table, labels[number - 1], count)
        results.append(run(table))

    reasons = [result["promotion"]["reason"] for result in results]
    promoted = [result["promotion"]["promoted"] for result in results]
    assert promoted == [number != shuffled_week for number in range(len(labels))], reasons

    later = _drifted(customers(3000, start=2000))
    assert "visits" in [column["column"] for column in greedy.evaluate(results[0]["model"], later)["drift"]]
    errors = {result["model"]: greedy.evaluate(result["model"], later)["metrics"]["error"] for result in results}
    print(*zip(errors.values(), reasons, strict=True), sep="\n")
    assert errors[results[-1]["champion"]] <= min(errors.values()) + 0.01


def _drifted(table):
    """Customers from the 700th on visit far more often."""
    return table.assign(visits=table["visits"] + 25 * (table.index >= 700))
