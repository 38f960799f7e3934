"""A convolutional RBM's training step, beside its bare convolutions and learnergy's ConvRBM.

python benchmarks/convolutional_rbm.py [--rounds 3]

The bare convolutions are the five of CD-1, by torch's own functions in the step's precision: up, down, up, and the
weights' gradient for the data and for the model. Each time is the best of the rounds, which alternate.
"""

import argparse
import contextlib
import io
import logging

import torch
from convolution import seconds
from learnergy.models.bernoulli import ConvRBM
from torch.nn.functional import conv2d, conv_transpose2d
from torch.nn.grad import conv2d_weight

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.learners.rbm import RBMSettings
from greedy_core.stack import train_layer
from greedy_core.training.device import CPU
from greedy_core.training.native import has_bf16
from greedy_core.training.session import Session

ROWS = 2000
BATCH = 20
CASES = [
    (28, 1, 40, 12, 2),
    (28, 1, 96, 7, 4),
    (32, 3, 24, 9, 2),
    (9, 40, 40, 6, 2),
]  # side, channels, units, patch, pool


def ours(pictures: torch.Tensor, units: int, patch: int, pool: int) -> float:
    """The best epoch of the real loop."""
    _, side, _, channels = pictures.shape
    data = Dataset.of(pictures.flatten(1), Layout(bernoulli=side * side * channels, shape=(side, side, channels)))
    settings = RBMSettings(kind="rbm", units=units, patch=patch, pool=pool, pooling="probabilistic", epochs=4)
    session = Session(CPU)
    train_layer(settings, data, seed=0, session=session)
    return min(epoch.seconds for epoch in session.history)


def bare(pictures: torch.Tensor, units: int, patch: int) -> float:
    dtype = torch.bfloat16 if has_bf16(CPU) else torch.float32
    batch = pictures[:BATCH].to(dtype).permute(0, 3, 1, 2)
    kernel = torch.rand(units, patch, patch, pictures.shape[3]).to(dtype).permute(0, 3, 1, 2)

    def epoch() -> None:
        for _ in range(ROWS // BATCH):
            hidden = conv2d(batch, kernel)
            conv2d(conv_transpose2d(hidden, kernel), kernel)
            for _ in range(2):
                conv2d_weight(batch, kernel.shape, hidden)

    return seconds(epoch)


def peer(pictures: torch.Tensor, units: int, patch: int) -> float:
    _, side, _, channels = pictures.shape
    model = ConvRBM(visible_shape=(side, side), filter_shape=(patch, patch), n_filters=units, n_channels=channels)
    rows = torch.utils.data.TensorDataset(pictures.permute(0, 3, 1, 2).contiguous(), torch.zeros(ROWS))
    with contextlib.redirect_stderr(io.StringIO()):
        return seconds(lambda: model.fit(rows, batch_size=BATCH, epochs=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    print("| input | filters | ms a step | times the bare convolutions | learnergy, times ours |")
    for side, channels, units, patch, pool in CASES:
        pictures = torch.rand(ROWS, side, side, channels)
        rounds = [
            (ours(pictures, units, patch, pool), bare(pictures, units, patch), peer(pictures, units, patch))
            for _ in range(options.rounds)
        ]
        step, floor, other = (1000 * min(times) * BATCH / ROWS for times in zip(*rounds, strict=True))
        shapes = f"{side} × {side} × {channels} | {units} of {patch} × {patch}, pool {pool}"
        print(f"| {shapes} | {step:.1f} | {step / floor:.2f} | {other / step:.1f} |", flush=True)


if __name__ == "__main__":
    main()
