"""Is the verdict of `greedy compare` honest? Counts its verdicts on problems whose labels are pure noise.

python benchmarks/verdicts.py [--problems 40] [--repeats 5]
"""

import argparse
from collections import Counter

import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.evaluation.comparison.compare import compare
from greedy_core.evaluation.comparison.trials import design
from greedy_core.evaluation.comparison.verdict import Comparison
from greedy_core.features.layout import Layout
from greedy_core.finetune.backprop import BackpropSettings
from greedy_core.learners.autoencoder import AutoencoderSettings
from greedy_core.learners.rbm import RBMSettings
from greedy_core.stack import pretrain
from greedy_core.task import numbered
from greedy_core.task.labels import Labels

ROWS, TEST_ROWS, WIDTH, BUDGET = 300, 200, 10, 60


def noise_problem(seed: int, repeats: int) -> Comparison:
    """Features with structure to pretrain on, and labels that have nothing to do with them.

    The seeds go through even, skewed and three classes, and regression; test rows and cross-validation; two learners.
    """
    random, rows = torch.Generator().manual_seed(seed), ROWS + TEST_ROWS
    x = torch.randn(rows, 3, generator=random) @ torch.randn(3, WIDTH, generator=random) / 2
    x += torch.randn(rows, WIDTH, generator=random) / 2
    shares = [[0.5, 0.5], [0.8, 0.2], [1, 1, 1.0], []][seed % 4]
    y = (
        torch.tensor(shares).multinomial(rows, True, generator=random)
        if shares
        else torch.randn(rows, generator=random)
    )
    data, labels = Dataset.of(x, Layout(gaussian=WIDTH)), Labels(y.float(), numbered(len(shares)))
    train, test = torch.arange(rows).split(ROWS)
    held_out = (None, None) if seed // 4 % 3 == 2 else (data.subset(test), labels.subset(test))
    trials = design(data.subset(train), labels.subset(train), *held_out, seed=seed, repeats=repeats, budget=BUDGET)
    rbm, autoencoder = RBMSettings(kind="rbm", units=16), AutoencoderSettings(kind="autoencoder", units=16)
    layers = [(autoencoder if seed // 4 % 2 else rbm).model_copy(update={"epochs": 30})] * 2
    tuner = BackpropSettings(kind="backprop", epochs=60)
    # The trees would take most of the time, and play no part in the verdict.
    return compare(trials, layers, tuner, pretrain(layers, trials.train, seed=seed), baselines=["linear"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=5)
    options, verdicts = parser.parse_args(), Counter[str]()
    for seed in range(options.problems):
        comparison = noise_problem(seed, options.repeats)
        verdicts[comparison.verdict] += 1
        print(f"{seed:2}  {comparison.verdict:12}  {comparison.summary()[1]}", flush=True)
    print(", ".join(f"{verdict} {verdicts[verdict]}" for verdict in ("helps", "hurts", "inconclusive")))


if __name__ == "__main__":
    main()
