"""Whole series, from `init` to an exported graph."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from numpy.testing import assert_allclose

import greedy
from greedy_core.export.check import answers_of_graph
from tests.support.graphs import session_of
from tests.support.series import spectra, waves


def save_as_in_germany(table, path):
    table.rename(columns=lambda name: name.replace(".", ",")).to_csv(path, sep=";", decimal=",", index=False)


def test_spectra_with_semicolons_and_decimal_commas(services, cli):
    table, new = spectra(), spectra(20, seed=1)
    save_as_in_germany(table.assign(fat=table["fat"][:50]), "spectra.csv")
    save_as_in_germany(new.drop(columns="fat"), "new.csv")
    Path("spec.yaml").write_text(cli("init", "spectra.csv", "--target", "fat").out, encoding="utf-8")
    metrics = greedy.run("spec.yaml")["metrics"]
    assert metrics["cv_rmse"] < metrics["cv_rmse_rival"] / 2

    cli("predict", "spectra", "new.csv", "-o", "fat.csv")
    predicted = pd.read_csv("fat.csv")
    assert predicted["id"].tolist() == new["id"].tolist()
    assert (predicted["prediction"] - new["fat"]).std() < 0.2 * new["fat"].std()

    model = greedy.load("spectra")
    rows = new.rename(columns=lambda name: name.replace(".", ","))
    assert_allclose(answers_of_graph(session_of(model), rows)["prediction"], predicted["prediction"], atol=0.01)


def test_an_array_with_a_few_labels(services, cli):
    series, classes = waves(channels=2)
    np.save("waves.npy", series[:90])
    np.save("labels.npy", np.where(np.arange(90) < 15, classes[:90], np.nan))
    result = greedy.run(yaml.safe_load(cli("init", "waves.npy", "--labels", "labels.npy").out))
    assert result["metrics"]["cv_error"] < 0.1
    report = Path(result["report"]).read_text(encoding="utf-8")
    assert "Some series" in report
    assert "at each time scale" in report

    model = greedy.load("waves")
    predicted = model.predict(series[90:])
    assert predicted["prediction"].tolist() == classes[90:].tolist()
    found = answers_of_graph(session_of(model), series[90:])
    assert_allclose(found["probabilities"], predicted.filter(regex="^p_"), atol=1e-3)
