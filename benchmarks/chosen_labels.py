"""What do 150 labels gain by being chosen, in three rounds of `to-label`, over 150 random ones?

python benchmarks/chosen_labels.py TABLE.csv … [--target label] [--codes CODES.npy LABELS.npy] [--keep FOLDER]

A table gets the spec that `init` writes, as in tables.py. For photos, --codes takes what `greedy embed` wrote, so that
each is encoded once: the head is fitted to the codes with no disturbed views, and their last two fifths are test rows.
Each of the --draws offers another three quarters of the training rows for labelling, and at most 5,000.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from few_labels import error
from tables import Table, kept_or_temporary
from torch import Tensor

from greedy_core.datasets.dataset import Dataset
from greedy_core.disturbances.named import Disturbances
from greedy_core.evaluation.worth_labelling import choose, importance, narrowed
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.base import Tuned, TunerSettings
from greedy_core.finetune.linear import LinearSettings
from greedy_core.stack import Stack
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

LABELS = 150
ROUNDS = 3
CANDIDATES = 5000  # as many as `to-label` looks at


@dataclass
class Problem:
    """A pretrained stack, and rows whose labels can be asked for."""

    stack: Stack
    tuner: TunerSettings
    train: Dataset
    labels: Labels
    test: Tensor
    test_labels: Labels

    @staticmethod
    def of_table(table: Table) -> "Problem":
        data = table.data
        assert table.spec.finetune and data.labels and data.test and data.test_labels
        test = data.test.head(data.test.rows)
        return Problem(table.pretrained, table.spec.finetune, data.train, data.labels, test, data.test_labels)

    @staticmethod
    def of_codes(codes_file: Path, labels_file: Path) -> "Problem":
        codes = torch.from_numpy(np.load(codes_file))
        values = torch.from_numpy(np.load(labels_file)).float()
        task = numbered(int(values.max()) + 1)
        cut = len(codes) * 3 // 5
        train = Dataset.of(codes[:cut], Layout(gaussian=codes.shape[1]))
        head = LinearSettings(kind="linear", disturbances=Disturbances())
        return Problem(Stack(), head, train, Labels(values[:cut], task), codes[cut:], Labels(values[cut:], task))

    def errors(self, seed: int) -> dict[str, float]:
        """The test error in percent with random labels, and with chosen ones from the same pool."""
        order = torch.randperm(self.train.rows, generator=torch.Generator().manual_seed(seed))
        pool = order[: min(CANDIDATES, self.train.rows * 3 // 4)]
        choices = {"random": pool[:LABELS], "chosen": self.chosen(pool, seed)}
        return {way: error(self.fit(rows, seed).predict(self.test), self.test_labels) for way, rows in choices.items()}

    def chosen(self, pool: Tensor, seed: int) -> Tensor:
        """The rows that three rounds of `to-label` would pick from the pool."""
        features = self.train.take(pool)
        taken = torch.zeros(len(pool), dtype=torch.bool)
        for _ in range(ROUNDS):
            network = self.fit(pool[taken], seed) if taken.any() else None
            task = self.labels.task
            weights = importance(task, network.predict(features)[~taken], int(taken.sum())) if network else None
            codes = narrowed((network or self.stack).encode(features))
            candidates = (~taken).nonzero().flatten()
            taken[candidates[choose(codes[~taken], codes[taken], LABELS // ROUNDS, weights)]] = True
        return pool[taken]

    def fit(self, rows: Tensor, seed: int) -> Tuned:
        """Fine-tune on the labels of these rows alone."""
        every = torch.arange(self.train.rows)
        labels = self.labels.without(every[~torch.isin(every, rows)])
        return fine_tune(self.tuner, self.stack, self.train, labels, seed=seed)


def measure(name: str, problem: Problem, draws: int) -> float:
    """Print a row of the table, and give the share of the errors that choosing saves."""
    errors = pd.DataFrame([problem.errors(seed) for seed in range(draws)])
    mean = errors.mean()
    gain = errors["random"] - errors["chosen"]
    saved = gain.mean() / mean["random"]
    figures = f"{mean['random']:.1f} | {mean['chosen']:.1f} | {gain.mean():.1f} ± {gain.sem():.1f} | {saved:.0%}"
    print(f"| {name} | {figures} |", flush=True)
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--target", default="label")
    parser.add_argument("--codes", nargs=2, type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    print("| data | random | chosen | gain, with its standard error | errors saved |")
    saved = []
    if options.codes:
        saved.append(measure(options.codes[0].stem, Problem.of_codes(*options.codes), options.draws))
    with kept_or_temporary(options.keep) as folder:
        for path in options.tables:
            saved.append(measure(path.stem, Problem.of_table(Table(path, options.target, folder)), options.draws))
    print(f"On average, choosing saves {np.mean(saved):.0%} of the errors.")


if __name__ == "__main__":
    main()
