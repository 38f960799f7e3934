"""Activities from a phone's sensors, with ten labelled stretches of 128 readings a class.

python benchmarks/sensors.py FOLDER [--draws 3] [--validate] [--compare] [--set layers.0.units=8]

FOLDER holds HAPT as train.parquet and test.parquet, with a row per reading: `person`, `recording`, `step`, six channels
and `activity`. The spec is the one that `greedy init` writes. Its layers see no label, so the draws share them.
`--validate` scores on every fourth training person instead of the test file: make any choice with that.
`--compare` runs the methods of `greedy compare` on the same draws, and prints its verdict.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import yaml

from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.evaluation.baselines import Predictor, fit_baseline
from greedy_core.evaluation.comparison.compare import compare
from greedy_core.evaluation.comparison.trials import design
from greedy_core.finetune import fine_tune
from greedy_core.spec import Spec, apply_overrides, parse_spec
from greedy_core.stack import Stack, pretrain, untrained
from greedy_core.suggest import suggest
from greedy_core.task.labels import Labels

GIVEN = {"group": "person", "sequence": {"by": "recording", "time": "step", "window": 128}}
METHODS = ("pretrained", "untrained", "no_unlabelled", "random_kernels", "random_forest")
STRETCHES = 10  # of each class
STRETCH = 128  # readings


def written_by_init(source: Path, folder: Path, validate: bool, overrides: list[str]) -> Spec:
    table = pd.read_parquet(source / "train.parquet").sort_values(["recording", "step"])
    test = pd.read_parquet(source / "test.parquet")
    if validate:
        held = table["person"].isin(np.unique(table["person"])[::4])
        test = table[held]
        table = table[~held]
    table.to_parquet(folder / "train.parquet", index=False)
    test.to_parquet(folder / "test.parquet", index=False)
    settings = GIVEN | {"root": str(folder), "test": "test.parquet"}
    text = suggest([folder / "train.parquet"], "train.parquet", "activity", settings=settings)
    return parse_spec(apply_overrides(yaml.safe_load(text), overrides))


def few_labels(data: Prepared, draw: int) -> Labels:
    """The windows' labels, as they would be if the table had labels only on a few random stretches."""
    every = data.written_labels("train")
    values = every.values.numpy()
    changes = np.cumsum(np.r_[True, values[1:] != values[:-1]])
    starts = np.arange(0, len(values) - STRETCH, STRETCH)
    starts = starts[changes[starts] == changes[starts + STRETCH - 1]]
    random = np.random.default_rng(draw)
    kept = np.full_like(values, np.nan)
    for label in range(every.task.outputs):
        for start in random.choice(starts[values[starts] == label], STRETCHES, replace=False):
            kept[start : start + STRETCH] = label
    by_window = data.train.labels_of(Labels(torch.from_numpy(kept), every.task))
    return Labels(by_window.values, every.task, data.groups)


@torch.no_grad()
def error_per_reading(predict: Predictor, data: Prepared) -> float:
    mistakes = [
        labels.predicted(predict, windows).argmax(dim=1) != labels.values[labels.known]
        for windows, labels in data.test.batches(data.written_labels("test"))
        if len(labels.known)
    ]
    return 100 * torch.cat(mistakes).float().mean().item()


def print_comparison(spec: Spec, data: Prepared, stack: Stack, draws: int) -> None:
    planned = design(data.train, data.labels, data.test, data.test_labels, seed=0, repeats=draws)
    trials = [replace(trial, labels=few_labels(data, trial.seed)) for trial in planned.trials]
    layers = [layer.settings for layer in stack.layers]
    found = compare(replace(planned, trials=trials), layers, spec.finetune, stack, baselines=["random_forest"])
    print("| method | error per window, % | 95% interval |")
    for method in found.losses:
        mean, low, high = (100 * value for value in found.error(method))
        print(f"| {method} | {mean:.1f} | {low:.1f} to {high:.1f} |")
    print(*found.summary(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()

    with TemporaryDirectory() as scratch:
        spec = written_by_init(options.folder, Path(scratch), options.validate, options.overrides)
        data = prepare(spec.data, Path(scratch, "prepared"), seed=spec.seed)
        layers = spec.resolved_layers(data.train.layout, data.train.rows, labelled=0)
        stack = pretrain(layers, data.train, seed=spec.seed)
        print(f"Preparing and pretraining took {time.process_time():.0f} s of CPU.", flush=True)

        random_stack = untrained(layers, data.train, spec.seed)

        def fit(method: str, draw: int) -> Predictor:
            labels = few_labels(data, draw)
            if method in ("random_forest", "random_kernels"):
                return fit_baseline(method, data.train, labels, seed=draw)
            if method == "no_unlabelled":
                rows = data.train.subset(labels.known)
                return fine_tune(
                    spec.finetune, pretrain(layers, rows, seed=draw), rows, labels.given, seed=draw
                ).predict
            used = random_stack if method == "untrained" else stack
            return fine_tune(spec.finetune, used, data.train, labels, seed=draw).predict

        print("| method | error per labelled reading, % | each draw |")
        for method in options.methods:
            errors = [error_per_reading(fit(method, draw), data) for draw in range(options.draws)]
            print(f"| {method} | {np.mean(errors):.1f} | {', '.join(f'{error:.1f}' for error in errors)} |", flush=True)
        if options.compare:
            print_comparison(spec, data, stack, options.draws)


if __name__ == "__main__":
    main()
