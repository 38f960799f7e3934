"""Reruns the MNIST examples and sets each result beside its published figure: python benchmarks/published.py FOLDER

Layers already in the store are reused, so an empty GREEDY_HOME gives the full times.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

import greedy
from greedy_cli.progress import showing_progress
from greedy_core.generative.likelihood import log_likelihood
from greedy_core.readers.array_files import read_idx

EXAMPLES = Path(__file__).parents[1] / "examples"
PUBLISHED = {
    "mnist": ("test_error", 0.0092),
    "mnist-denoising": ("test_error", 0.0128),
    "mnist-supervised": ("test_error", 0.02),
    "mnist-up-down": ("test_error", 0.0125),
    "mnist-dbm": ("test_error", 0.0095),
    "mnist-deep-autoencoder": ("test_reconstruction_error", 3.0),
    "mnist-rbm-likelihood": ("log_likelihood", -86.34),
    "mnist-dbn-bound": ("log_likelihood", -84.55),
}
LONG_CHAINS = 48


def likelihood(model: str, images: Path, steps: int | None) -> object:
    """As `greedy evaluate` gives it, or from fewer chains of that many steps."""
    if not steps:
        return greedy.evaluate(model, images, likelihood=True)["metrics"]["log_likelihood"]
    pixels = torch.tensor(np.concatenate(list(read_idx(images)))).flatten(1) / 255
    return log_likelihood(greedy.load(model), pixels, chains=LONG_CHAINS, steps=steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's four .gz files")
    parser.add_argument("--only", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--ais-steps", type=int, help="longer annealing brings the two directions together")
    arguments = parser.parse_args()
    folder = arguments.mnist.absolute()
    for name in arguments.only:
        metric, published = PUBLISHED[name]
        started = time.perf_counter()
        with showing_progress():
            result = greedy.run(EXAMPLES / f"{name}.yaml", [f"data.root={folder}"])
        minutes = (time.perf_counter() - started) / 60
        if metric == "log_likelihood":
            found = likelihood(result["model"], folder / "t10k-images-idx3-ubyte.gz", arguments.ais_steps)
        else:
            found = result["metrics"][metric]
        print(f"{name}: {metric} {found} (published {published}), trained in {minutes:.1f} min", flush=True)


if __name__ == "__main__":
    main()
