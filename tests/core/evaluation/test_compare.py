import numpy as np
import pytest
import torch

from benchmarks.verdicts import noise_problem
from greedy_core.datasets.dataset import Dataset
from greedy_core.evaluation.comparison.compare import compare, unsupervised
from greedy_core.evaluation.comparison.joint_pretraining import pretrain_jointly
from greedy_core.evaluation.comparison.trials import design
from greedy_core.evaluation.comparison.verdict import Comparison
from greedy_core.features.layout import Layout
from greedy_core.finetune.backprop import BackpropSettings
from greedy_core.finetune.knn import KNNSettings
from greedy_core.learners.autoencoder import AutoencoderSettings
from greedy_core.learners.rbm import RBMSettings
from greedy_core.learners.supervised import SupervisedSettings
from greedy_core.report.comparison import comparison_report
from greedy_core.stack import pretrain, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.task.regression import Regression
from greedy_core.training.session import Session

TUNER = BackpropSettings(kind="backprop", epochs=60)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def run(x, y, task, layers, *, test_rows=0, budget=None, repeats=3, tuner=TUNER):
    data, labels = Dataset.of(x, Layout(gaussian=x.shape[1])), Labels(y.float(), task)
    test, train = torch.arange(test_rows), torch.arange(test_rows, len(x))
    parts = data.subset(train), labels.subset(train), data.subset(test), labels.subset(test)
    trials = design(*parts, seed=0, repeats=repeats, budget=budget)
    stack = pretrain(unsupervised(layers), trials.train, seed=0)
    return compare(trials, layers, tuner, stack, baselines=["linear"])


def test_pretraining_hurts_when_the_label_is_in_a_feature_that_it_throws_away():
    random = seeded()
    loud = torch.randn(700, 4, generator=random).repeat(1, 5)
    quiet = torch.randn(700, 1, generator=random)
    layers = [RBMSettings(kind="rbm", units=8, epochs=100)] * 2
    tuner = BackpropSettings(kind="backprop", epochs=200)
    comparison = run(
        torch.cat([loud, quiet], 1), quiet[:, 0] > 0, numbered(2), layers, test_rows=400, budget=100, tuner=tuner
    )

    assert comparison.verdict == "hurts"
    assert comparison.best != "pretrained"
    assert comparison.by_depth["pretrained"][2] > comparison.by_depth["pretrained"][0] + 0.1
    assert "Pretraining hurts on this data." in comparison_report("quiet", comparison)


def test_pretraining_helps_when_few_labels_name_noisy_clusters():
    random, classes = seeded(), torch.arange(1200) % 4
    x = torch.randn(4, 100, generator=random)[classes] * 0.35 + torch.randn(1200, 100, generator=random)
    layers = [AutoencoderSettings(kind="autoencoder", units=8, epochs=30)]
    comparison = run(x, classes, numbered(4), layers, test_rows=400, budget=12)
    assert comparison.verdict == "helps"
    assert "regulariser" in comparison_report("clusters", comparison)


@pytest.mark.parametrize("seed", [0, 1, 6, 11])
def test_noise_gets_no_praise(seed):
    comparison = noise_problem(seed, repeats=3)
    assert comparison.verdict != "helps"
    assert "No method clearly beats a constant guess" in comparison.summary()[2]


def test_a_supervised_layer_never_sees_the_labels_of_its_scored_fold():
    x = torch.randn(60, 40, generator=seeded())
    layers = [RBMSettings(kind="rbm", units=32, epochs=1), SupervisedSettings(kind="supervised", units=32)]
    comparison = run(x, torch.arange(60) % 2, numbered(2), layers, repeats=2, tuner=KNNSettings(kind="knn"))
    assert comparison.cross_validated
    assert comparison.training_errors["pretrained"].max() < 0.1  # it can memorise whatever it is shown
    assert comparison.error("pretrained").mean > 0.35


def test_with_no_layers_the_head_is_set_beside_its_rivals():
    x = torch.randn(60, 3, generator=seeded())
    comparison = run(x, x[:, 0] > 0, numbered(2), [], repeats=2)
    assert list(comparison.losses) == ["pretrained", "scratch", "linear"]
    assert comparison.difference("pretrained", "scratch").mean == 0
    assert comparison.error("pretrained").mean < 0.2
    assert "no layers" in comparison_report("head", comparison)


def test_regression_is_scored_in_the_targets_units():
    x = torch.randn(120, 3, generator=seeded())
    y = x[:, 0] + 0.1 * torch.randn(120, generator=seeded(1))
    layers = [AutoencoderSettings(kind="autoencoder", units=8, epochs=5)]
    result = run(x, y, Regression(scale=1000), layers, repeats=2).result()
    assert (result["metric"], result["best"]) == ("rmse", "linear")
    assert result["methods"]["linear"]["error"] == pytest.approx(100, rel=0.25)


def test_repeats_draw_their_own_labels_and_folds_cover_each_label_once():
    data, labels = Dataset.of(torch.zeros(200, 1), Layout(gaussian=1)), Labels(torch.arange(200.0) % 2, numbered(2))
    draws = [
        tuple(t.labels.known.tolist()) for t in design(data, labels, data, labels, seed=0, repeats=4, budget=20).trials
    ]
    assert len(set(draws)) == 4
    assert set(map(len, draws)) == {20}

    folds = design(data, labels, None, None, seed=0, repeats=4, budget=20)
    assert sorted(torch.cat([trial.scored for trial in folds.trials]).tolist()) == list(range(20))
    for trial in folds.trials:
        assert sorted([*trial.labels.known.tolist(), *torch.tensor(draws[0])[trial.scored].tolist()]) == list(draws[0])


def test_joint_pretraining_moves_every_layer_and_finds_the_structure():
    x = torch.randn(500, 2, generator=seeded()).repeat(1, 10) + torch.randn(500, 20, generator=seeded(1)) / 10
    data, session = Dataset.of(x, Layout(gaussian=20)), Session()
    layers = [AutoencoderSettings(kind="autoencoder", units=units, epochs=30) for units in (16, 8)]
    joint = pretrain_jointly(layers, data, seed=0, session=session)
    assert session.history[-1].metrics["loss"] < session.history[0].metrics["loss"] / 5
    assert not any(
        a.weight.equal(b.weight) for a, b in zip(joint.layers, untrained(layers, data, 0).layers, strict=True)
    )


def judged(guess, **rates):
    random = np.random.default_rng(0)
    losses = {method: (random.random((5, 2000)) < rate).astype(float) for method, rate in rates.items()}
    classes = (np.arange(2000) < guess * 2000).astype(float)
    truth = Labels(torch.tensor(classes).float(), numbered(2))
    return Comparison(losses, np.tile(classes, (5, 1)), truth, {}, 100, False, {}, {}, [])


def test_the_advice_names_boosted_trees_even_when_pretraining_helps():
    comparison = judged(0.5, pretrained=0.2, scratch=0.3, boosted_trees=0.1)
    assert (comparison.verdict, comparison.best) == ("helps", "boosted_trees")
    assert comparison.summary()[2].startswith("Use boosted trees")


def test_being_less_wrong_than_scratch_is_no_help_if_a_guess_does_as_well():
    assert judged(0.5, pretrained=0.5, scratch=0.6).verdict == "inconclusive"
