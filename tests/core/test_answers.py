"""Thresholds, coverage and reasons."""

import numpy as np
import pandas as pd
import pytest
import torch

from greedy_core.answers.coverage import Calibration
from greedy_core.errors import InputError
from greedy_core.finetune.shared.network import Network
from greedy_core.model import Model
from greedy_core.stack import Stack
from greedy_core.task.classification import Classification
from greedy_core.task.regression import Regression
from tests.support.tables import people, prepared
from tests.support.toy import tuner_settings

TABLE = people(300)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The log-odds of "stayed" are set by hand: they fall with income, and by 3 in Lyon."""
    data = prepared(tmp_path_factory.mktemp("people"), train=TABLE, id="id", target="churned", test_fraction=0)
    names = data.preprocessor.feature_names
    weight = torch.zeros(2, len(names))
    weight[1, names.index("income")] = -1
    weight[1, names.index("city=Lyon")] = -3
    tensors = {"0.weight": weight, "0.bias": torch.zeros(2)}
    network = Network(tuner_settings(kind="linear"), Stack(), data.target, tensors)
    return Model(data.preprocessor, Stack(), network, data.target)


def test_a_threshold_moves_the_prediction_and_nothing_else(model):
    usual = model.predict(TABLE)
    eager = model.predict(TABLE, threshold=0.2)
    assert ((eager["prediction"] == "stayed") == (usual["p_stayed"] >= 0.2)).all()
    assert (eager["prediction"] != usual["prediction"]).any()
    assert eager.drop(columns="prediction").equals(usual.drop(columns="prediction"))


def test_reasons_are_the_columns_that_count_with_their_effects_on_the_log_odds(model):
    found = model.predict(TABLE, explain=3)
    assert {frozenset(pair) for pair in found[["reason_1", "reason_2"]].to_numpy()} == {frozenset(["income", "city"])}
    assert (found["effect_3"] == 0).all()

    in_lyon = TABLE["city"] == "Lyon"
    towards_stayed = -3 * (in_lyon - in_lyon.mean())
    of_city = found["effect_1"].where(found["reason_1"] == "city", found["effect_2"])
    np.testing.assert_allclose(
        of_city, towards_stayed.where(found["prediction"] == "stayed", -towards_stayed), atol=0.01
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [({"threshold": 50}, "from 0 to 1"), ({"explain": 0}, "number of columns"), ({"coverage": 0.9}, "kept none")],
)
def test_an_option_that_cannot_be_met_is_refused(model, option, message):
    with pytest.raises(InputError, match=message):
        model.predict(TABLE, **option)


@pytest.mark.parametrize("classes", [(), ("a", "b", "c")])
def test_of_twenty_rows_exactly_eighteen_are_covered_by_the_other_nineteen(classes):
    random = np.random.default_rng(0)
    task = Classification(classes=classes) if classes else Regression()
    outputs = random.dirichlet(np.ones(3), 20) if classes else random.normal(size=(20, 1))
    truth = random.integers(3, size=20) if classes else random.normal(size=20)

    covered = 0
    for row in range(20):
        calibration = Calibration.of(task, np.delete(outputs, row, axis=0), np.delete(truth, row))
        found = pd.DataFrame(task.within(outputs[[row]], calibration.allowed_miss(0.9))).iloc[0]
        if classes:
            covered += classes[truth[row]] in found["prediction_set"].split("|")
        else:
            covered += found["lower"] <= truth[row] <= found["upper"]
    assert covered == 18
    with pytest.raises(InputError, match=r"Ask for 0\.95 or less"):
        calibration.allowed_miss(0.99)
