"""The unedited spec from `greedy init` beside the usual rivals, on tables with few labels.

python benchmarks/tables.py TABLE.csv … [--target label] [--labels 50 200 1000] [--draws 1] [--keep FOLDER]

Each table has a header row and a class in every row. A quarter of the rows are test rows. `init` sees the rest, with
all but 200 of their labels erased. The layers are trained once; draws and fine-tuning take the seeds 0, 1, 2…
With --keep, layers and errors stay in that folder, and a later run measures only what is missing there.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from few_labels import error

from greedy_core.datasets.prepare import Prepared, prepare
from greedy_core.datasets.split import draw_labels
from greedy_core.evaluation.baselines import Predictor, fit_baseline
from greedy_core.finetune import fine_tune
from greedy_core.learners import load_layer
from greedy_core.spec import Spec, load_spec
from greedy_core.stack import Stack, pretrain, resolve, untrained
from greedy_core.suggest import suggest
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

RIVALS = ["catboost", "random_forest", "linear"]
METHODS = ["pretrained", "scratch", *RIVALS]
LABELS_AT_INIT = 200


class Table:
    """One table's rows, the spec that `init` writes for them, and its layers. All are kept in a folder."""

    def __init__(self, path: Path, target: str, folder: Path) -> None:
        self.path = path
        self.target = target
        self.folder = folder / path.stem
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def spec(self) -> Spec:
        file = self.folder / "spec.yaml"
        if not file.exists():
            self._split_and_init(file)
        return load_spec(file)

    def _split_and_init(self, spec_file: Path) -> None:
        table = pd.read_csv(self.path, dtype=str, keep_default_na=False)
        held = np.random.default_rng(0).random(len(table)) < 0.25
        table[held].to_csv(self.folder / "test.csv", index=False)
        rows = table[~held].reset_index(drop=True)

        codes, classes = rows[self.target].factorize()
        drawn = draw_labels(Labels(torch.tensor(codes).float(), numbered(len(classes))), LABELS_AT_INIT, seed=0)
        few_labels = rows[self.target].where(rows.index.isin(drawn.known.numpy()))
        file = self.folder / "train.csv"
        rows.assign(**{self.target: few_labels}).to_csv(file, index=False)
        text = suggest([file], file.name, self.target)
        rows.to_csv(file, index=False)  # every label again, for the draws to choose from
        spec_file.write_text(text, encoding="utf-8")

    @cached_property
    def data(self) -> Prepared:
        folder = self.folder / "prepared"
        if (folder / "prepared.json").exists():
            return Prepared.open(folder)
        return prepare(self.spec.data.model_copy(update={"test": "test.csv"}), folder, seed=self.spec.seed)

    @cached_property
    def pretrained(self) -> Stack:
        files = [self.folder / f"layer-{index}.safetensors" for index in range(len(self.spec.layers))]
        if not files[-1].exists():
            train = self.data.train
            layers = resolve(self.spec.layers, self.spec.finetune, train.layout, train.rows)
            for file, layer in zip(files, pretrain(layers, train, seed=self.spec.seed).layers, strict=True):
                file.write_bytes(layer.to_bytes())
        return Stack(tuple(load_layer(file.read_bytes()) for file in files))

    def error(self, method: str, budget: int, seed: int) -> float:
        """The method's test error in percent, with one draw of that many labels."""
        file = self.folder / f"{method}-{budget}-{seed}.json"
        if not file.exists():
            data = self.data
            assert data.labels and data.test and data.test_labels
            predict = self._fit(method, draw_labels(data.labels, budget, seed), seed)
            file.write_text(json.dumps(error(predict(data.test.head(data.test.rows)), data.test_labels)))
        return json.loads(file.read_text())

    def _fit(self, method: str, labels: Labels, seed: int) -> Predictor:
        train = self.data.train
        if method in RIVALS:
            return fit_baseline(method, train, labels, seed=seed)
        assert self.spec.finetune
        stack = self.pretrained if method == "pretrained" else untrained(self.spec.layers, train, self.spec.seed)
        return fine_tune(self.spec.finetune, stack, train, labels, seed=seed).predict


@contextmanager
def kept_or_temporary(folder: Path | None) -> Iterator[Path]:
    with TemporaryDirectory() as temporary:
        yield folder or Path(temporary)


def summarise(errors: pd.DataFrame) -> None:
    """Rank `init`'s spec among the rivals, and count how it does against each other method."""
    ranks = errors[["pretrained", *RIVALS]].rank(axis=1).mean()
    print("mean rank:", ", ".join(f"{method} {rank:.2f}" for method, rank in ranks.items()))
    for method in METHODS[1:]:
        lead = errors[method] - errors["pretrained"]
        print(
            f"against {method}: {(lead > 0).sum()} wins and {(lead < 0).sum()} losses; "
            f"the mean lead is {lead.mean():+.2f} points, and the worst {lead.min():+.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--target", default="label")
    parser.add_argument("--labels", nargs="+", type=int, default=[50, 200, 1000])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with kept_or_temporary(options.keep) as folder:
        tables = [Table(path, options.target, folder) for path in options.tables]
        for budget in options.labels:
            print(f"\n{budget:,} labels\n| table |", " | ".join(METHODS), "|")
            rows = []
            for table in tables:
                draws = [[table.error(method, budget, seed) for method in METHODS] for seed in range(options.draws)]
                rows.append(np.mean(draws, axis=0))
                print(f"| {table.path.stem} |", " | ".join(f"{value:.1f}" for value in rows[-1]), "|", flush=True)
            summarise(pd.DataFrame(rows, columns=METHODS))


if __name__ == "__main__":
    main()
