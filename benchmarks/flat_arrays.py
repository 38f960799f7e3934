"""Whether `semi_supervised` is safe: `init`'s spec for a flat array, beside `backprop` and a random forest.

python benchmarks/flat_arrays.py X.npy Y.npy [--labels 100 1000] [--draws 5] [--set finetune.denoising=1]

A quarter of the rows are test rows. The layers see no label, so all draws and both fine-tuners share them.
"""

import argparse
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import torch
import yaml
from sklearn.ensemble import RandomForestClassifier

from greedy_core.datasets.prepare import prepare
from greedy_core.datasets.split import draw_labels
from greedy_core.finetune import fine_tune
from greedy_core.finetune.backprop import BackpropSettings
from greedy_core.spec import apply_overrides, parse_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest
from greedy_core.task.labels import Labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=Path)
    parser.add_argument("classes", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()
    rows = options.rows.resolve()
    classes = options.classes.resolve()
    settings = {"label_budget": min(options.labels), "test_fraction": 0.25}
    text = suggest([rows], str(rows), labels=([classes], str(classes)), settings=settings)
    spec = parse_spec(apply_overrides(yaml.safe_load(text), options.overrides))

    with TemporaryDirectory() as scratch:
        prepared = prepare(spec.data.model_copy(update={"label_budget": None}), Path(scratch), seed=spec.seed)
        data = prepared.train
        test = prepared.test.head(prepared.test.rows)
        stack = pretrain(spec.resolved_layers(data.layout, data.rows, 0), data, seed=spec.seed)

        def errors(labels: Labels, seed: int) -> list[float]:
            tuners = [spec.finetune, BackpropSettings(kind="backprop")]
            answers = [fine_tune(tuner, stack, data, labels, seed=seed).predict(test).argmax(dim=1) for tuner in tuners]
            forest = RandomForestClassifier(random_state=seed).fit(data.take(labels.known), labels.values[labels.known])
            answers.append(torch.tensor(forest.predict(test)))
            return [100 * float((answer != prepared.test_labels.values).float().mean()) for answer in answers]

        print(f"| labels | {spec.finetune.kind} | backprop | random forest |")
        for budget in options.labels:
            draws = [errors(draw_labels(prepared.labels, budget, seed), seed) for seed in range(options.draws)]
            means = [f"{mean(method):.1f}" for method in zip(*draws, strict=True)]
            print(f"| {budget:,} | {' | '.join(means)} |", flush=True)


if __name__ == "__main__":
    main()
