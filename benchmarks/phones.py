"""The phone of each 10 ms frame, with a few labelled utterances or with all.

python benchmarks/phones.py FOLDER [--utterances 5] [--draws 3] [--spec examples/speech-classic.yaml] [--scratch]

FOLDER holds festvox-ru as train/*.wav and test/*.wav, with their timed phones in train.csv and test.csv. The spec is
the one that `greedy init` writes, unless another is given. Its layers see no label, so the draws share them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import yaml

from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.evaluation.metrics import test_metrics
from greedy_core.finetune import fine_tune
from greedy_core.model import Model
from greedy_core.spec import apply_overrides, parse_spec
from greedy_core.stack import pretrain, untrained
from greedy_core.suggest import suggest
from greedy_core.task.labels import Labels


def written_by_init(folder: Path, utterances: int) -> str:
    """The spec depends on how many labels there are, so `init` is shown only those of that many files."""
    table = pd.read_csv(folder / "train.csv")
    shown = table["file"].unique()[:utterances]
    with TemporaryDirectory() as scratch:
        labels = Path(scratch, "train.csv")
        table[table["file"].isin(shown)].to_csv(labels, index=False)
        return suggest([folder / "train"], "train", labels=([labels], "train.csv"))


def few_labels(data: Prepared, utterances: int, draw: int) -> Labels:
    chosen = np.random.default_rng(draw).permutation(data.groups.unique().numpy())[:utterances]
    others = ~torch.isin(data.groups, torch.from_numpy(chosen))
    return data.labels.without(others.nonzero().flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--utterances", type=int, default=5)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--spec", type=Path)
    parser.add_argument("--scratch", action="store_true", help="also score the same network with no pretraining")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()
    folder = options.folder
    text = options.spec.read_text(encoding="utf-8") if options.spec else written_by_init(folder, options.utterances)
    files = [f"data.root={folder}", "data.test=test", "data.test_labels=test.csv"]
    spec = parse_spec(apply_overrides(yaml.safe_load(text), [*files, *options.overrides]))

    with TemporaryDirectory() as scratch:
        data = prepare(spec.data, Path(scratch), seed=spec.seed)
        layers = spec.resolved_layers(data.train.layout, data.train.rows, labelled=0)
        pretrained = pretrain(layers, data.train, seed=spec.seed)

        def error(method: str, draw: int) -> float:
            stack = pretrained if method == "pretrained" else untrained(layers, data.train, draw)
            labels = few_labels(data, options.utterances, draw)
            tuned = fine_tune(spec.finetune, stack, data.train, labels, seed=draw)
            return 100 * test_metrics(Model(data.preprocessor, stack, tuned, data.target), data)["test_error"]

        print("| method | error per frame, % | each draw |")
        for method in ["pretrained", *["scratch"] * options.scratch]:
            errors = [error(method, draw) for draw in range(options.draws)]
            print(f"| {method} | {np.mean(errors):.1f} | {', '.join(f'{e:.1f}' for e in errors)} |", flush=True)


if __name__ == "__main__":
    main()
