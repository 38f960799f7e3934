"""How long encoding photos takes, beside the bare convolutions of the same layers.

python benchmarks/convolution.py [--rows 200] [--rounds 5]

The stacks have about the shape that `greedy init` writes for 32 × 32 photos. Each time is the best of the rounds, which
alternate between the two.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import torch
from pydantic import TypeAdapter
from torch.nn.functional import conv2d

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.learners import LayerSpec
from greedy_core.stack import Stack, untrained

SIZES = [{"units": 96, "patch": 5, "pool": 3}, {"units": 3072, "patch": 2, "pool": 3}]
BARE_ROWS = 50  # at a time, so that the bare outputs stay near the processor too


def bare_convolutions(stack: Stack, rows: int) -> Callable[[], None]:
    """Each layer's convolution alone, on random input, in the memory format that torch is fastest in."""
    operands = []
    for layer in stack.layers:
        height, width, channels = layer.layout.grid
        pictures = torch.rand(rows, height, width, channels).permute(0, 3, 1, 2)
        side = layer.settings.patch
        operands.append((pictures, torch.rand(layer.settings.units, side, side, channels).permute(0, 3, 1, 2)))

    def run() -> None:
        for pictures, kernel in operands:
            for part in pictures.split(BARE_ROWS):
                conv2d(part, kernel)

    return run


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    photos = torch.rand(options.rows, 32 * 32 * 3)
    data = Dataset.of(photos, Layout(bernoulli=photos.shape[1], image=(32, 32, 3)))
    print("| learner | encoding, ms a photo | bare convolutions | ratio |")
    for kind in ("kmeans", "autoencoder"):
        layers = [TypeAdapter(LayerSpec).validate_python({"kind": kind, **size}) for size in SIZES]
        stack = untrained(layers, data, seed=0)
        bare = bare_convolutions(stack, options.rows)
        rounds = [(seconds(partial(stack.encode, photos)), seconds(bare)) for _ in range(options.rounds)]
        ours, floor = (1000 * min(times) / options.rows for times in zip(*rounds, strict=True))
        print(f"| {kind} | {ours:.2f} | {floor:.2f} | {ours / floor:.2f} |")


if __name__ == "__main__":
    main()
