"""Data and specs that train in a moment."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.datasets import load_digits


def customers(rows=400, start=0):
    """A table with gaps, ids with leading zeros, and a target that two columns decide. Row n is always the same."""
    random, size = np.random.default_rng(0), 5000
    spend, plan = random.normal(50, 10, size), random.choice(["basic", "plus", "pro"], size)
    table = pd.DataFrame(
        {
            "id": [f"{n:05}" for n in range(size)],
            "spend": spend.round(2),
            "visits": pd.Series(random.poisson(20, size), dtype="Int64").mask(random.random(size) < 0.1),
            "plan": pd.Series(plan).mask(random.random(size) < 0.05),
            "churned": np.where(spend + 8 * (plan == "pro") > 52, "yes", "no"),
        }
    )
    return table[start : start + rows]


def _write(spec):
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    return "spec.yaml"


def table_spec():
    """Write train.csv and its spec into the working folder."""
    customers().to_csv("train.csv", index=False)
    data = {"train": "train.csv", "id": "id", "target": "churned", "test_fraction": 0.25}
    layers = [{"kind": "rbm", "units": 12, "epochs": 3}, {"kind": "rbm", "units": 8, "epochs": 3}]
    return _write({"name": "churn", "data": data, "layers": layers, "finetune": {"kind": "linear"}})


def image_spec(layers=2):
    """Write 300 of scikit-learn's digits, as bytes, and their spec into the working folder."""
    digits = load_digits()
    np.save("images.npy", (digits.images[:300] * 15).astype(np.uint8))
    np.save("labels.npy", digits.target[:300])
    stack = [{"kind": "rbm", "units": 16, "epochs": 3} for _ in range(layers)]
    return _write({"name": "digits", "data": {"train": "images.npy", "labels": "labels.npy"}, "layers": stack})
