"""Fine-tuning two sparse coders beside two autoencoders of the same size: python benchmarks/sparse_tuning.py FOLDER

FOLDER has MNIST's four .gz files, or Fashion-MNIST's. It trains on the first 10,000 images, and scores on 5,000 other
training images. With --unrolled it also tunes the coders through all their FISTA iterations, which takes long.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
from speed import hardware, read_idx

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.backprop import BackpropSettings
from greedy_core.finetune.base import Tuned
from greedy_core.learners.autoencoder import AutoencoderSettings
from greedy_core.learners.sparse_coding import SparseCodingSettings
from greedy_core.stack import pretrain
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.native import build, has_bf16
from greedy_core.training.session import Session

TRAINING = slice(10_000)
HELD = slice(50_000, 55_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--units", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=6, help="of fine-tuning; pretraining has two")
    parser.add_argument("--labels", type=int, default=10_000)
    parser.add_argument("--unrolled", action="store_true")
    arguments = parser.parse_args()
    images = read_idx(arguments.folder, "images-idx3", 16).view(-1, 784)
    classes = read_idx(arguments.folder, "labels-idx1", 8).float()
    data = Dataset.of(images[TRAINING] / 255, Layout(bernoulli=784))
    labels = Labels(classes[TRAINING], numbered(10)).without(torch.arange(arguments.labels, data.rows))

    size = {"units": arguments.units, "epochs": 2}
    autoencoders = pretrain([AutoencoderSettings(kind="autoencoder", **size)] * 2, data, seed=0)
    coders = pretrain([SparseCodingSettings(kind="sparse_coding", **size)] * 2, data, seed=0)
    tuner = BackpropSettings(kind="backprop", epochs=arguments.epochs, validation_fraction=0)
    contestants: dict[str, Callable[[], Tuned]] = {
        "autoencoders": lambda: fine_tune(tuner, autoencoders, data, labels, seed=0),
        "sparse coders": lambda: fine_tune(tuner, coders, data, labels, seed=0),
    }
    if arguments.unrolled:
        contestants["sparse coders, unrolled"] = lambda: tuner.fit(coders, data, labels, seed=0, session=Session())

    build(torch.bfloat16 if has_bf16(Session().device) else torch.float32)  # so that neither pays for the compiler
    print(hardware())
    seconds = {}
    for name, tune in contestants.items():
        started = time.perf_counter()
        tuned = tune()
        seconds[name] = time.perf_counter() - started
        error = (tuned.predict(images[HELD] / 255).argmax(dim=1) != classes[HELD]).float().mean()
        print(f"{name}: {seconds[name]:.1f} s, {seconds[name] / seconds['autoencoders']:.1f} times, error {error:.1%}")


if __name__ == "__main__":
    main()
