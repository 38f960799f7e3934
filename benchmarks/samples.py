"""Are a model's MNIST samples readable, varied and new?

    python benchmarks/samples.py MODEL MNIST_FOLDER [--picture samples.png]

MODEL is a registered model, a folder that `Model.save` wrote, or a spec, which is first run with `--seed`. The
judge is a scikit-learn network that shares nothing with it but the training rows. Test rows show what real digits
score, and shuffled pixels what junk does.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neural_network import MLPClassifier

import greedy
from greedy_cli.progress import showing_progress
from greedy_core import generative
from greedy_core.drawing.images import image_grid
from greedy_core.model import Model
from greedy_core.readers.array_files import read_idx

CONFIDENT = 0.8


def read(folder: Path, name: str) -> np.ndarray:
    return np.concatenate(list(read_idx(folder / f"{name}-ubyte.gz")))


def pixels(folder: Path, part: str) -> np.ndarray:
    return read(folder, f"{part}-images-idx3").reshape(-1, 784).astype(np.float32) / 255


def fit_judge(train: np.ndarray, digits: np.ndarray) -> MLPClassifier:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return MLPClassifier((256,), alpha=0.01, max_iter=10, random_state=0).fit(train, digits)


def describe(rows: np.ndarray, judge: MLPClassifier, train: np.ndarray) -> dict[str, object]:
    probabilities = judge.predict_proba(rows)
    distances = pairwise_distances_argmin_min(rows, train)[1]
    return {
        "confident": float((probabilities.max(axis=1) > CONFIDENT).mean()),
        "digit_shares": (np.bincount(probabilities.argmax(axis=1), minlength=10) / len(rows)).tolist(),
        "nearest_training_row": {"least": float(distances.min()), "median": float(np.median(distances))},
    }


def model_of(name: str, overrides: list[str]) -> Model:
    if name.endswith(".yaml"):
        with showing_progress():
            name = greedy.run(name, overrides)["model"]
    return Model.load(Path(name)) if Path(name, "model.json").exists() else greedy.load(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("mnist", type=Path)
    parser.add_argument("-n", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the training, if MODEL is a spec")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes the spec")
    parser.add_argument("--picture", type=Path, help="where to save the first 100 samples")
    options = parser.parse_args()

    overrides = [f"data.root={options.mnist.absolute()}", f"seed={options.seed}", *options.set]
    model = model_of(options.model, overrides)
    samples = generative.sample(model, options.n).numpy()
    if options.picture:
        options.picture.write_bytes(image_grid(samples[:100].reshape(-1, 28, 28, 1)))

    train = pixels(options.mnist, "train")
    test = pixels(options.mnist, "t10k")
    judge = fit_judge(train, read(options.mnist, "train-labels-idx1"))
    real = test[: options.n]
    groups = {"samples": samples, "test_rows": real, "shuffled_pixels": np.random.default_rng(0).permuted(real, axis=1)}
    results = {name: describe(rows, judge, train) for name, rows in groups.items()}
    print(json.dumps({"judge_accuracy": judge.score(test, read(options.mnist, "t10k-labels-idx1"))} | results))


if __name__ == "__main__":
    main()
