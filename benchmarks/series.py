"""Whole series with few labels: `init`'s spec beside its controls and beside aeon's MiniRocket.

python benchmarks/series.py FOLDER/* [--draws 3] [--validate] [--methods greedy minirocket] [--set layers.0.units=32]

Each folder holds {train,test}-{x,y}.npy, with x as [rows, steps, channels]. A draw keeps max(5, 60 // classes) labels
of each class. `--validate` scores on training rows whose labels are hidden: make any choice with that.
MiniRocket is standardised, under RidgeClassifierCV. It needs `pip install aeon`, which may be in the Python that
--aeon-python names.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import yaml
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.prepare import prepare
from greedy_core.evaluation.baselines import Predictor, fit_baseline
from greedy_core.finetune import fine_tune
from greedy_core.spec import Spec, apply_overrides, parse_spec
from greedy_core.stack import pretrain, untrained
from greedy_core.suggest import suggest
from greedy_core.task.labels import Labels

METHODS = ("greedy", "untrained", "no_unlabelled", "random_kernels", "minirocket")
BY_AEON = """
import sys, numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
given = np.load(sys.argv[1])
transform = MiniRocket(random_state=0).fit(given["fitted"])
np.savez(sys.argv[1], fitted=transform.transform(given["fitted"]), scored=transform.transform(given["scored"]))
"""


def few_labels(labels: Labels, draw: int) -> Labels:
    classes = labels.task.outputs
    random = np.random.default_rng(draw)
    values = labels.values.numpy()
    kept = [random.permutation(np.flatnonzero(values == index))[: max(5, 60 // classes)] for index in range(classes)]
    return labels.without(torch.from_numpy(np.setdiff1d(np.arange(len(values)), np.concatenate(kept))))


def minirocket(data: Dataset, labels: Labels, python: str) -> Predictor:
    """Its transform runs in aeon's own Python, once for each call of the predictor."""

    def channels_first(rows: torch.Tensor) -> np.ndarray:
        return rows.unflatten(1, data.layout.shape).transpose(1, 2).numpy()

    def predict(rows: torch.Tensor) -> torch.Tensor:
        with TemporaryDirectory() as folder:
            file = Path(folder, "series.npz")
            np.savez(file, fitted=channels_first(data.take(labels.known)), scored=channels_first(rows))
            subprocess.run([python, "-c", BY_AEON, file], check=True)
            features = dict(np.load(file))
        model = make_pipeline(StandardScaler(), RidgeClassifierCV(alphas=np.logspace(-3, 3, 10)))
        model.fit(features["fitted"], labels.given.values.numpy())
        return labels.task.targets(torch.from_numpy(model.predict(features["scored"])))

    return predict


def fit(method: str, spec: Spec, data: Dataset, labels: Labels, draw: int, python: str) -> Predictor:
    if method == "minirocket":
        return minirocket(data, labels, python)
    if method == "random_kernels":
        return fit_baseline(method, data, labels, seed=draw)
    if method == "no_unlabelled":
        data = data.subset(labels.known)
        labels = labels.given
    layers = spec.resolved_layers(data.layout, data.rows, len(labels.known))
    stack = untrained(layers, data, draw) if method == "untrained" else pretrain(layers, data, seed=draw)
    return fine_tune(spec.finetune, stack, data, labels, seed=draw).predict


@torch.no_grad()
def errors_on(folder: Path, options: argparse.Namespace) -> list[float]:
    settings = {"root": str(folder), "test": "test-x.npy", "test_labels": "test-y.npy"}
    given = [folder / "train-y.npy"], "train-y.npy"
    written = suggest(
        [folder / "train-x.npy"], "train-x.npy", labels=given, settings=settings | {"task": "classification"}
    )
    spec = parse_spec(apply_overrides(yaml.safe_load(written), options.overrides))
    errors = np.zeros((options.draws, len(options.methods)))
    with TemporaryDirectory() as scratch:
        data = prepare(spec.data, Path(scratch), seed=0)
        for draw in range(options.draws):
            labels = few_labels(data.labels, draw)
            scored, truth = data.test, data.test_labels
            if options.validate:
                scored, truth = data.train, replace(data.labels.without(labels.known), groups=None)
            rows = scored.take(truth.known)
            for place, method in enumerate(options.methods):
                outputs = fit(method, spec, data.train, labels, draw, options.aeon_python)(rows)
                errors[draw, place] = 100 * (outputs.argmax(dim=1) != truth.given.values).float().mean()
    return errors.mean(axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--aeon-python", default=sys.executable)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()

    def show(name: str, errors: list[float]) -> None:
        print(f"| {name} | {' | '.join(f'{error:.1f}' for error in errors)} |", flush=True)

    print(f"| set | {' | '.join(options.methods)} |")
    table = []
    for folder in options.folders:
        table.append(errors_on(folder, options))
        show(folder.name, table[-1])
    show("mean", np.mean(table, axis=0))


if __name__ == "__main__":
    main()
