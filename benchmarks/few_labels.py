"""Test error with few labels, with and without pretraining, over several draws of the labels.

python benchmarks/few_labels.py examples/mnist-100-labels.yaml examples/mnist-1000-labels.yaml --set data.root=FOLDER

The specs must share their data and layers, which are trained once. Draws and fine-tuning take the seeds 0, 1, 2…
`--shuffle` puts the columns in a random order, and forgets that they are an image.
"""

import argparse
import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.prepare import prepare
from greedy_core.datasets.split import draw_labels
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.spec import load_spec
from greedy_core.stack import pretrain, resolve, untrained
from greedy_core.task.labels import Labels

STARTS = {"pretrained": pretrain, "scratch": untrained}


def shuffled(data: Dataset, test: torch.Tensor) -> tuple[Dataset, torch.Tensor]:
    width = data.layout.width
    order = torch.randperm(width, generator=torch.Generator().manual_seed(0))
    return Dataset.of(data.head(data.rows)[:, order], Layout(bernoulli=width)), test[:, order]


def error(probabilities: torch.Tensor, labels: Labels) -> float:
    """The error in percent. A test row that repeats a labelled training row has no label, and is left out."""
    wrong = probabilities.argmax(dim=1) != labels.values
    return 100 * float(wrong[labels.known].float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("specs", nargs="+", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--shuffle", action="store_true")
    options = parser.parse_args()
    specs = [load_spec(path, options.set) for path in options.specs]
    first = specs[0]
    with TemporaryDirectory() as folder:
        prepared = prepare(first.data.model_copy(update={"label_budget": None}), Path(folder), seed=first.seed)
        assert prepared.labels and prepared.test and prepared.test_labels, "the spec needs labelled test rows"
        data, test = prepared.train, prepared.test.head(prepared.test.rows)
        if options.shuffle:
            data, test = shuffled(data, test)
        layers = resolve(first.layers, first.finetune, data.layout, data.rows)
        for start in options.starts:
            stack = STARTS[start](layers, data, seed=first.seed)
            for spec in specs:
                assert spec.finetune and spec.data.label_budget and spec.layers == first.layers
                errors = []
                for seed in range(options.draws):
                    labels, began = draw_labels(prepared.labels, spec.data.label_budget, seed), time.process_time()
                    tuned = fine_tune(spec.finetune, stack, data, labels, seed=seed)
                    errors.append(error(tuned.predict(test), prepared.test_labels))
                    seconds = time.process_time() - began
                    print(f"{spec.name}, {start}, draw {seed}: {errors[-1]:.2f}% in {seconds:.0f} CPU s", flush=True)
                print(f"{spec.name}, {start}, mean: {mean(errors):.2f}%", flush=True)


if __name__ == "__main__":
    main()
