"""Check the CUDA path against the CPU's, time it, and write the docs' table: python benchmarks/gpu.py [--write]

It needs only the core's libraries and no data, and takes a few minutes. With no GPU it runs small, to check itself.
"""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch.testing import assert_close

from greedy_core import generative
from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import TunerSpec, fine_tune
from greedy_core.learners import LayerSpec
from greedy_core.model import Model
from greedy_core.stack import Stack, pretrain, train_layer, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.device import CPU, choose_device
from greedy_core.training.native import has_bf16
from greedy_core.training.session import Session

PAGE = Path(__file__).parents[1] / "docs" / "figures.md"
TABLE = re.compile(r"(?<=<!-- gpu.py -->\n).*?(?=\n<!-- /gpu.py -->)", re.DOTALL)
CONVOLUTIONAL_RBM = {"kind": "rbm", "units": 16, "patch": 5, "pool": 2, "pooling": "probabilistic"}
FOR_PHOTOS = [
    {"kind": "kmeans", "units": 96, "patch": 5, "pool": 3},
    {"kind": "kmeans", "units": 2048, "patch": 2, "pool": 3},
]

layer_of = TypeAdapter(LayerSpec).validate_python
tuner_of = TypeAdapter(TunerSpec).validate_python


def photos(rows: int, side: int) -> tuple[Dataset, Labels]:
    """Noise, with a brighter top or bottom for the two classes."""
    classes = torch.arange(rows) % 2
    pixels = torch.rand(rows, 2, side * side * 3 // 2) / 2
    pixels[torch.arange(rows), classes] += 0.5
    layout = Layout(bernoulli=side * side * 3, image=(side, side, 3))
    return Dataset.of(pixels.flatten(1), layout), Labels(classes.float(), numbered(2))


def learns_and_agrees(layers: list[dict], tuner: str, device: torch.device) -> None:
    data, labels = photos(400, 12)
    session = Session(device)
    stack = pretrain(
        [layer_of(layer | {"epochs": 5}) for layer in layers], data, seed=0, labels=labels, session=session
    )
    tuned = fine_tune(tuner_of({"kind": tuner}), stack, data, labels, seed=0, session=session)
    rows = data.head(100)
    assert (tuned.predict(rows).argmax(dim=1) == labels.values[:100]).float().mean() > 0.9, "it didn't learn"
    assert_close(Stack(stack.layers, device).encode(rows), stack.encode(rows), atol=0.02, rtol=0.02)
    model = Model(None, stack, tuned)
    if generative.can_sample(model):
        assert generative.sample(model, 10, steps=50, device=device, notes=[]).isfinite().all()


def pools_a_long_series(device: torch.device) -> None:
    rows = torch.randn(8, 20_000)
    settings = layer_of({"kind": "kmeans", "units": 8, "patch": 5, "pool": 100})
    stack = untrained([settings], Dataset.of(rows, Layout(gaussian=20_000, shape=(20_000, 1))), seed=0)
    assert_close(Stack(stack.layers, device).encode(rows), stack.encode(rows), atol=0.02, rtol=0.02)


def checks(device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    rbm = {"kind": "rbm", "units": 32}
    cases = [
        *(([{"kind": kind, "units": 32}], "backprop") for kind in ("autoencoder", "sparse_coding", "supervised")),
        ([rbm], "semi_supervised"),
        ([rbm, rbm], "dbm"),
        ([CONVOLUTIONAL_RBM, rbm], "up_down"),
        ([{"kind": "kmeans", "units": 128, "patch": 5, "pool": 2}], "linear"),
    ]
    for layers, tuner in cases:
        yield f"{layers[0]['kind']} under {tuner}", partial(learns_and_agrees, layers, tuner, device)
    yield "pooling 20,000 steps", partial(pools_a_long_series, device)


def seconds(work: Callable[[], object], device: torch.device) -> float:
    began = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - began


def rbm_epoch(inputs: int, units: int, batch: int, steps: int, device: torch.device) -> str:
    data = Dataset.of(torch.rand(batch * steps, inputs), Layout(bernoulli=inputs))
    session = Session(device)
    train_layer(
        layer_of({"kind": "rbm", "units": units, "epochs": 3, "batch_size": batch}), data, seed=0, session=session
    )
    ours = min(epoch.seconds for epoch in session.history)

    options = {"device": device, "dtype": torch.bfloat16 if has_bf16(device) else torch.float32}
    visible, hidden, weight = (
        torch.rand(shape, **options) for shape in [(2 * batch, inputs), (2 * batch, units), (units, inputs)]
    )

    def products() -> None:
        for _ in range(steps):
            visible[:batch] @ weight.T @ weight @ weight.T
            hidden.T @ visible

    bare = min(seconds(products, device) for _ in range(3))
    return f"| an RBM of {inputs} × {units}, batches of {batch} | {batch * steps / ours:,.0f} | {ours / bare:.2f} |"


def timings(device: torch.device) -> Iterator[str]:
    yield rbm_epoch(784, 500, 100, 200, device)
    if device != CPU:
        yield rbm_epoch(4096, 4096, 1024, 30, device)
    data, labels = photos(200 if device == CPU else 20_000, 32)
    stack = untrained([layer_of(layer) for layer in FOR_PHOTOS], data, seed=0)
    encoding = seconds(lambda: data.outputs(stack.on(device).encode), device)
    yield f"| encoding 32 × 32 photos | {data.rows / encoding:,.0f} | |"
    few = labels.without(torch.arange(data.rows // 10, data.rows))
    head = seconds(lambda: fine_tune(tuner_of({"kind": "linear"}), stack, data, few, seed=0), device)
    yield f"| a head on them, with a tenth labelled | {data.rows / head:,.0f} | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true", help="put the table in docs/figures.md")
    options = parser.parse_args()
    device = choose_device()
    failures = 0
    for graphs in ("0", "1") if device != CPU else ("0",):
        os.environ["GREEDY_CUDA_GRAPHS"] = graphs
        for name, check in checks(device):
            try:
                check()
            except Exception as error:  # so that one run shows every fault
                failures += 1
                print(f"FAILED with GREEDY_CUDA_GRAPHS={graphs}: {name}: {error!r}", flush=True)
    os.environ["GREEDY_CUDA_GRAPHS"] = "0"

    where = "a CPU" if device == CPU else torch.cuda.get_device_name(device)
    heading = f"| on {where}, where {failures} checks failed | rows a second | times the bare products |"
    table = "\n".join([heading, "|---|---|---|", *timings(device)])
    print(table)
    if options.write:
        PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
