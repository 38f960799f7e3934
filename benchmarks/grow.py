"""`greedy grow` from `init`'s spec: the test errors of both specs and of a baseline, and the error that it showed.

python benchmarks/grow.py CASE … [--minutes 3] [--labels 200 1000] [--rows 4000] [--before OLD_CHECKOUT]
python benchmarks/grow.py CASE … [--set layers.0.units=2] [--noise 20]

A case is a table with the column `label`, of which a quarter is test rows; a folder of series, as for series.py, with
max(5, 60 // classes) labels a class; or a spec that has test rows. The baseline is CatBoost for a table, random kernels
for series, TF-IDF with logistic regression for text, and otherwise the better on the test rows of a forest and a linear
model. `--before` also scores each table's spec with the code of an older checkout.
`--set` changes the spec before it is grown. `--noise` shuffles a table's labels that many times, and counts the draws
in which a gain is claimed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import greedy
from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.evaluation.baselines import Predictor, fit_baseline
from greedy_core.features.text import texts_of
from greedy_core.finetune import fine_tune
from greedy_core.modalities import modality_of
from greedy_core.spec import apply_overrides, load_spec, parse_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest

Document = dict[str, Any]


def table_spec(table: pd.DataFrame, labels: int, folder: Path) -> Document:
    tested = len(table) // 4
    table[:tested].to_csv(folder / "test.csv", index=False)
    train = table[tested:].reset_index(drop=True)
    train.assign(label=train["label"][:labels]).to_csv(folder / "train.csv", index=False)
    settings = {"root": str(folder), "test": "test.csv", "task": "classification"}
    return yaml.safe_load(suggest([folder / "train.csv"], "train.csv", "label", settings=settings))


def series_spec(case: Path, folder: Path) -> Document:
    labels = np.load(case / "train-y.npy")
    classes = np.unique(labels)
    few = np.full(len(labels), np.nan)
    for name in classes:
        few[np.random.default_rng(0).permutation(np.flatnonzero(labels == name))[: max(5, 60 // len(classes))]] = name
    file = folder / "labels.npy"
    np.save(file, few)
    settings = {"root": str(case), "test": "test-x.npy", "test_labels": "test-y.npy", "task": "classification"}
    return yaml.safe_load(suggest([case / "train-x.npy"], "train-x.npy", labels=([file], str(file)), settings=settings))


def shuffled_table(case: Path, rows: int) -> pd.DataFrame:
    return pd.read_csv(case, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)[:rows]


def specs_of(case: Path, options: argparse.Namespace, folder: Path) -> Iterator[Document]:
    if case.is_dir():
        yield series_spec(case.resolve(), folder)
    elif case.suffix == ".csv":
        yield from (table_spec(shuffled_table(case, options.rows), labels, folder) for labels in options.labels)
    else:
        yield load_spec(case).model_dump(mode="json", exclude_unset=True)


@torch.no_grad()
def error_of(predict: Predictor, data: Prepared) -> float:
    known = data.test_labels.known
    outputs = torch.cat([predict(data.test.take(part)) for part in known.split(1000)])
    return 100 * float((outputs.argmax(dim=1) != data.test_labels.given.values).float().mean())


def scored(document: Document, folder: Path, with_baseline: bool = False) -> tuple[float, ...]:
    spec = parse_spec(document)
    data = prepare(spec.data, folder, seed=spec.seed)
    train, labels = data.train, data.labels
    stack = pretrain(spec.resolved_layers(train.layout, train.rows, len(labels.known)), train, seed=spec.seed)
    error = error_of(fine_tune(spec.finetune, stack, train, labels, seed=spec.seed).predict, data)
    return (error, baseline_error(data)) if with_baseline else (error,)


def error_by(checkout: Path, document: Document, folder: Path) -> float:
    """The spec's test error with that checkout's code, and its own copy of this script."""
    paths = os.pathsep.join(str(checkout / part) for part in ("benchmarks", ".", "flows", "tasks", "infra"))
    code = "import grow, json, pathlib, sys; print(*grow.scored(json.load(sys.stdin), pathlib.Path('before')))"
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": paths}, "text": True}
    return float(subprocess.check_output([sys.executable, "-c", code], input=json.dumps(document), **options))


def tf_idf(data: Prepared) -> Predictor:
    def texts(rows: torch.Tensor) -> list[str]:
        return list(texts_of(rows.numpy(), data.train.layout)[0])

    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(words, LogisticRegression(C=30, max_iter=300))
    model.fit(texts(data.train.take(data.labels.known)), data.labels.given.values)
    return lambda rows: torch.from_numpy(model.predict_proba(texts(rows)))


def baseline_error(data: Prepared) -> float:
    layout = data.train.layout
    if layout.texts:
        return error_of(tf_idf(data), data)
    own = modality_of(layout).own_baseline(layout)
    methods = [own.name] if own else ["catboost"] if modality_of(layout).is_tabular else ["random_forest", "linear"]
    return min(error_of(fit_baseline(method, data.train, data.labels, seed=0), data) for method in methods)


def measure(document: Document, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    began = time.time()
    result = greedy.grow(apply_overrides(document, options.overrides), minutes=options.minutes)
    taken = (time.time() - began) / 60 / options.minutes
    with TemporaryDirectory(dir=folder) as first, TemporaryDirectory(dir=folder) as second:
        init, baseline = scored(document, Path(first), with_baseline=True)
        (grown,) = scored(result["spec"], Path(second)) if result["changed"] or options.overrides else (init,)
        is_table = document["finetune"]["kind"] == "semi_supervised"
        before = error_by(options.before, document, Path(first)) if options.before and is_table else init
    shown = np.nan if result["error"] is None else 100 * result["error"]
    trials = sum(trial["error"] is not None for trial in result["trials"])
    change = result["grown"] if result["changed"] else ""
    return {
        "before": before,
        "init": init,
        "grown": grown,
        "baseline": baseline,
        "shown": shown,
        "time": taken,
        "trials": trials,
        "change": change,
    }


def gains_claimed_on_noise(case: Path, options: argparse.Namespace, folder: Path) -> Iterator[bool]:
    table = shuffled_table(case, options.rows)
    for draw in range(options.noise):
        noise = table.assign(label=np.random.default_rng(draw).permutation(table["label"]))
        document = apply_overrides(table_spec(noise, options.labels[0], folder), options.overrides)
        yield greedy.grow(document, minutes=options.minutes)["changed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--labels", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--before", type=Path)
    parser.add_argument("--noise", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()

    lines = []
    for case in options.cases:
        with TemporaryDirectory() as scratch:
            if options.noise:
                claims = list(gains_claimed_on_noise(case, options, Path(scratch)))
                print(f"{case.stem}: a gain was claimed in {sum(claims)} of {len(claims)} draws")
                continue
            for document in specs_of(case, options, Path(scratch)):
                lines.append({"case": case.stem} | measure(document, options, Path(scratch)))
                print(lines[-1], flush=True)
    if lines:
        table = pd.DataFrame(lines)
        print(table.drop(columns="change").round(2).to_string(index=False))
        print(f"grown / before: {(table['grown'] / table['before'].replace(0, np.nan)).mean():.3f}")
        print(f"shown - test: {(table['shown'] - table['grown']).mean():.2f} points")


if __name__ == "__main__":
    main()
