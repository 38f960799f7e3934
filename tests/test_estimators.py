import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from greedy import GreedyClassifier, GreedyRegressor, GreedyTransformer
from tests.support.tables import people

SMALL = [{"kind": "autoencoder", "units": 16, "epochs": 3}]
QUICK = {"kind": "backprop", "epochs": 15, "learning_rate": 0.01}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [GreedyTransformer(SMALL), GreedyClassifier(SMALL, finetune=QUICK), GreedyRegressor(SMALL, finetune=QUICK)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


def test_the_transformer_feeds_a_pipeline():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(GreedyTransformer([16], random_state=0), LogisticRegression())
    assert pipeline.set_output(transform="pandas").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_a_search_on_a_raw_table_with_most_labels_missing():
    table = people(600).drop(columns="id")
    y = table.pop("churned")
    search = GridSearchCV(GreedyClassifier(SMALL, random_state=0), {"finetune": [QUICK, "linear"]}, cv=KFold(2))
    search.fit(table, y.where(y.index % 3 == 0))
    assert search.classes_.tolist() == ["left", "stayed"]
    assert search.score(table, y) > 0.8


def test_minus_one_beside_other_classes_must_be_declared():
    X, y = load_wine(return_X_y=True)
    y[np.arange(len(y)) % 5 < 2] = -1

    def classes(y, **settings):
        return GreedyClassifier(SMALL, finetune="knn", **settings).fit(X, y).classes_.tolist()

    with pytest.raises(ValueError, match=r"missing_label=-1.*missing_label=numpy.nan"):
        classes(y)
    assert classes(y, missing_label=-1) == [0, 1, 2]
    assert classes(y, missing_label=np.nan) == [-1, 0, 1, 2]
    assert classes(np.where(y > 0, 1, -1)) == [-1, 1]


def test_the_regressor_answers_in_the_targets_units():
    X, y = load_diabetes(return_X_y=True)
    regressor = GreedyRegressor(SMALL, finetune=QUICK, random_state=0).fit(X, np.where(np.arange(442) < 300, y, np.nan))
    assert regressor.score(X[300:], y[300:]) > 0.3


def test_fitting_imports_no_service():
    script = f"""
import sys, greedy
greedy.GreedyTransformer({SMALL}).fit([[0, 1], [1, 0]])
print(sorted({{"prefect", "mlflow", "boto3"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_example_in_the_docs():
    page = (Path(__file__).parents[1] / "docs/estimators.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    assert names["accuracy"] > 0.9


def features(X, **settings):
    return GreedyTransformer(SMALL, random_state=0, **settings).fit_transform(X)


def test_a_regressor_is_told_what_minus_one_means_too():
    X, y = load_diabetes(return_X_y=True)
    y[100:] = -1
    with pytest.raises(ValueError, match="missing_label=-1"):
        GreedyRegressor(SMALL, finetune="knn").fit(X, y)
    assert GreedyRegressor(SMALL, finetune="knn", missing_label=-1).fit(X, y).predict(X).min() > 0


def test_named_columns_after_a_fit_on_an_array_must_be_in_its_order():
    X, y = load_wine(return_X_y=True, as_frame=True)
    classifier = GreedyClassifier(SMALL, finetune="knn").fit(X.to_numpy(), y)
    np.testing.assert_array_equal(classifier.predict_proba(X), classifier.predict_proba(X.to_numpy()))
    with pytest.raises(ValueError, match='"proline" is column 1, but has the values of column 13'):
        classifier.predict(X[X.columns[::-1]])


def test_a_key_may_be_left_out_only_if_training_left_it_out():
    records = people(60).drop(columns="id").to_dict("records")
    del records[1]["income"]
    transformer = GreedyTransformer(SMALL).fit(records)
    np.testing.assert_allclose(transformer.transform(records[1:2]), transformer.transform(records)[1:2], atol=1e-6)
    del records[2]["city"]
    with pytest.raises(ValueError, match='row 2: there is no column "city"'):
        transformer.transform(records)


@pytest.mark.parametrize("gap", [np.inf, np.finfo(float).max])
def test_infinity_is_a_gap(gap):
    X, _ = load_wine(return_X_y=True)
    np.testing.assert_array_equal(features(np.where(X > 1000, gap, X)), features(np.where(X > 1000, np.nan, X)))


def test_images_come_shaped_or_flat():
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 4), dtype=np.uint8)
    transformer = GreedyTransformer(SMALL).fit(images)
    assert transformer.model_.preprocessor.layout.image == (8, 4, 1)
    np.testing.assert_array_equal(transformer.transform(images), transformer.transform(images.reshape(40, 32)))
    with pytest.raises(ValueError, match=r"\(4, 8\).*\(8, 4\)"):
        transformer.transform(images.transpose(0, 2, 1))


def test_a_list_of_dicts_is_a_table_and_a_misspelt_column_is_refused():
    table = people(60).drop(columns="id")
    np.testing.assert_array_equal(features(table.to_dict("records")), features(table))
    with pytest.raises(ValueError, match=r'no column "vists" \(column_types\). Did you mean "visits"'):
        features(table, column_types={"vists": "category"})


def test_a_column_of_lists_is_that_many_numbers():
    X, _ = load_wine(return_X_y=True)
    columns = pd.DataFrame(X[:, :3], columns=["v[0]", "v[1]", "v[2]"])
    np.testing.assert_array_equal(features(pd.DataFrame({"v": X[:, :3].tolist()})), features(columns))


def test_the_default_layers_stay_alive_on_a_table():
    rows = people(100).drop(columns=["id", "churned"])
    features = GreedyTransformer(random_state=0).fit_transform(rows)
    assert (features.max(axis=0) < 0.02).mean() < 0.1
