"""Defaults and figures that could mislead, through the whole flow."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import greedy
from tests.support.arrows import arrows
from tests.support.tiny import table_spec
from tests.support.weeks import week, weekly_spec


@pytest.mark.parametrize(("by", "flip"), [("direction", False), ("thickness", True)])
def test_init_flips_only_what_keeps_its_label(by, flip, home, cli):
    pictures, labels = arrows(60, by=by)
    np.save("x.npy", pictures)
    np.save("y.npy", labels)
    assert yaml.safe_load(cli("init", "x.npy", "--labels", "y.npy").out)["data"]["disturbances"]["flip"] is flip


def test_a_run_turns_off_a_flip_that_changes_the_label(services):
    pictures, labels = arrows(160)
    data = {"train": pictures[:80], "labels": labels[:80], "test": pictures[80:], "test_labels": labels[80:]}
    spec = {
        "name": "arrows",
        "data": data | {"disturbances": {"flip": True, "shift": 0.05}},
        "layers": [{"kind": "kmeans", "units": 16, "patch": 5, "pool": 7}],
        "finetune": {"kind": "linear"},
    }
    result = greedy.run(spec)
    assert result["metrics"]["test_error"] < 0.05
    assert any("`flip` was turned off" in note for note in result["notes"])
    assert greedy.plan(spec, ["finetune.disturbances={flip: true}"])["finetune"]["settings"]["disturbances"]["flip"]


def test_a_report_without_test_rows_shows_no_training_score(services):
    table = week(300, 60)
    table.loc[:59:4, "churned"] = "yes"  # which one neighbour learns by heart, and a fold can't
    result = greedy.run(weekly_spec(table), ["finetune.neighbours=1"])
    page = Path(result["report"]).read_text()
    metrics = result["metrics"]
    assert "On 60 labelled rows, each predicted out of fold" in page
    assert "<td>100.0%</td>" not in page
    assert f"{metrics['cv_error_low']:.2%} to {metrics['cv_error_high']:.2%}" in page
    assert f"{metrics['cv_error_rival']:.2%}" in page
    assert "300 training rows, placed by" in page and "no label" in page


def test_advice_comes_at_once_and_applies(home, cli):
    assert "a glob that fits them all" in cli("plan", table_spec(), "--set", "data.train=[a.csv, b.csv]").err
    # No such model exists, so these are refused before it is even looked for.
    assert "Excel opens a .csv" in cli("to-label", "churn", "train.csv", "-o", "next.xls").err
    assert "can't be written" in cli("to-label", "churn", "train.csv", "-o", "train.csv/next.csv").err
