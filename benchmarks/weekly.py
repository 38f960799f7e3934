"""Are the score, the coverage and the reasons of a run with few labels right?

python benchmarks/weekly.py [--draws 20]

It uses the layers and the fine-tuner that `init` writes for a table, in this process.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from greedy_core.answers.coverage import Calibration
from greedy_core.datasets.folds import deal
from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.datasets.spec import DataSpec
from greedy_core.evaluation.cross_validation import CrossValidation
from greedy_core.evaluation.effort import Effort
from greedy_core.finetune import fine_tune
from greedy_core.finetune.semi_supervised.settings import SemiSupervisedSettings
from greedy_core.learners.autoencoder import AutoencoderSettings
from greedy_core.model import Model
from greedy_core.stack import Output, Stack, pretrain
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session

LAYERS = [
    AutoencoderSettings(kind="autoencoder", units=128, noise="swap"),
    AutoencoderSettings(kind="autoencoder", units=128),
]
TUNER = SemiSupervisedSettings(kind="semi_supervised")
LABELS = 150


def churn(rows: int, seed: int) -> pd.DataFrame:
    """Ten columns, of which only `spend` and `plan` bear on the target."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 7))).add_prefix("noise_")
    table["region"] = random.choice(["north", "south", "east", "west"], rows)
    table["spend"] = random.normal(50, 10, rows)
    table["plan"] = random.choice(["basic", "pro"], rows)
    log_odds = (table["spend"] - 50) / 4 + np.where(table["plan"] == "pro", -3, 1)
    return table.assign(target=np.where(random.logistic(size=rows) < log_odds, "yes", "no"))


def pretrained(table: pd.DataFrame, folder: Path) -> tuple[Prepared, Stack]:
    table.to_parquet(folder / "train.parquet")
    spec = DataSpec(root=str(folder), train="train.parquet", target="target", test_fraction=0)
    data = prepare(spec, folder / "prepared", seed=0)
    return data, pretrain(LAYERS, data.train, seed=0)


def only(labels: Labels, rows: np.ndarray) -> Labels:
    values = torch.full_like(labels.values, torch.nan)
    values[rows] = labels.values[rows]
    return Labels(values, labels.task)


def fitted(data: Prepared, stack: Stack, labels: Labels, seed: int) -> Model:
    return Model(data.preprocessor, stack, fine_tune(TUNER, stack, data.train, labels, seed=seed), data.target)


def score(draws: int, folder: Path) -> None:
    """Each draw labels other rows of one table. The truth comes from 10,000 new rows."""
    data, stack = pretrained(churn(900, seed=0), folder)
    new = churn(10_000, seed=1)
    found = []
    for seed in range(draws):
        labels = only(data.labels, np.random.default_rng(seed).permutation(data.train.rows)[:LABELS])
        folds = deal(labels, 5, seed)
        shared = Output(stack, lambda: data.train)
        validation = CrossValidation(data.train, folds, shared, [], TUNER, Effort(folds=5), ["linear"], seed)
        out_of_fold = validation.run(Session())
        scored = out_of_fold.scored(labels)
        calibration = Calibration.of(scored.task, scored.outputs, scored.truth)
        model = replace(fitted(data, stack, labels, seed), calibration=calibration)

        answers = model.predict(new, coverage=0.9)
        error = (answers["prediction"] != new["target"]).mean()
        metrics = out_of_fold.metrics(labels)
        in_set = [
            label in text.split("|") for label, text in zip(new["target"], answers["prediction_set"], strict=True)
        ]
        reasons = model.predict(new[:300], explain=2)[["reason_1", "reason_2"]]
        found.append(
            {
                "true error": error,
                "cv_error": metrics["cv_error"],
                "interval's width": metrics["cv_error_high"] - metrics["cv_error_low"],
                "interval holds it": float(metrics["cv_error_low"] <= error <= metrics["cv_error_high"]),
                "coverage": np.mean(in_set),
                "coverage is 87% to 95%": float(0.87 <= np.mean(in_set) <= 0.95),
                "both causes named": reasons.isin(["spend", "plan"]).all(axis=1).mean(),
            }
        )
        print(seed, *(f"{value:.3f}" for value in found[-1].values()), flush=True)
    print(pd.DataFrame(found).agg(["mean", "min", "max"]).T.round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    with TemporaryDirectory() as folder:
        score(parser.parse_args().draws, Path(folder))


if __name__ == "__main__":
    main()
