"""Fine-tuning a convolutional stack, and the disturbances that go with it."""

import pytest
import torch
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.disturbances.named import Disturbances, mirrored
from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.probe.ridge import solve_ridge
from greedy_core.randomness import Random
from greedy_core.spec import apply_overrides, parse_spec
from greedy_core.stack import Stack, pretrain, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from tests.support.pictures import stripes
from tests.support.pretend_gpu import CPU, pretend_gpu
from tests.support.toy import layer_settings, tuner_settings

DATA, LABELS = stripes(210)
FEW = Labels(LABELS.values.where(torch.arange(210) < 12, torch.nan), numbered(3))
FRESH, TRUTH = stripes(90, seed=1)
TUNERS = [
    {"kind": "linear"},
    {"kind": "linear", "guesses": 100},
    {"kind": "knn"},
    {"kind": "backprop", "epochs": 3, "frozen": False},
    {"kind": "semi_supervised", "epochs": 2, "frozen": False, "disturbances": {"flip": True, "shift": 0.1}},
]


@pytest.fixture(scope="module")
def stack():
    return pretrain([layer_settings("kmeans", 16, patch=3, pool=5, epochs=10)], DATA, seed=0)


def error(tuned):
    return (tuned.predict(FRESH.head(90)).argmax(dim=1) != TRUTH.values).float().mean()


@pytest.mark.parametrize("options", TUNERS, ids=lambda options: options["kind"])
def test_twelve_labels_are_enough_and_a_gpu_agrees(options, stack):
    settings = tuner_settings(**options)
    tuned = fine_tune(settings, stack, DATA, FEW, seed=0, session=Session(CPU))
    assert error(tuned) < 0.15
    assert ("0.weight" in tuned.tensors()) == ("frozen" in options)
    with pretend_gpu():
        on_gpu = fine_tune(settings, stack, DATA, FEW, seed=0, session=Session())
    assert_close(on_gpu.predict(FRESH.head(9)), tuned.predict(FRESH.head(9)), atol=0.02, rtol=0)


def test_the_labels_choose_tuning_for_layers_that_have_learned_nothing():
    weak = untrained([layer_settings("autoencoder", 3, patch=3, pool=10)], DATA, seed=0)
    session = Session()
    settings = tuner_settings("backprop", epochs=40, learning_rate=0.01)
    tuned = fine_tune(settings, weak, DATA, LABELS, seed=0, session=session)
    assert "the layers were tuned" in session.warnings[0]
    assert error(tuned) < error(fine_tune(tuner_settings("linear"), weak, DATA, LABELS, seed=0))


def test_the_labels_choose_frozen_layers_when_tuning_harms_them(stack):
    session = Session()
    settings = tuner_settings("backprop", epochs=1, weight_decay=500, learning_rate=0.001, schedule="constant")
    tuned = fine_tune(settings, stack, DATA, LABELS, seed=0, session=session)
    assert "the layers stay frozen" in session.warnings[0]
    assert set(tuned.tensors()) == {"1.weight", "1.bias"}


def test_too_few_labels_to_choose_leave_the_layers_frozen(stack):
    session = Session()
    tuned = fine_tune(tuner_settings("backprop"), stack, DATA, FEW, seed=0, session=session)
    assert set(tuned.tensors()) == {"1.weight", "1.bias"}
    assert "no labels could be spared" in session.warnings[0]


def two_clouds(first, second):
    """Two classes that differ a little in each of 400 features, with five labels each."""
    classes = torch.cat([torch.arange(10) % 2, torch.zeros(first), torch.ones(second)]).float()
    features = Random(0).normal([len(classes), 400]) + 0.25 * classes[:, None]
    labels = Labels(classes.where(torch.arange(len(classes)) < 10, torch.nan), numbered(2))
    return Dataset.of(features, Layout(gaussian=400)), labels, classes


@pytest.mark.parametrize("sizes", [(150, 150), (200, 100), (270, 30)])
def test_guesses_at_unlabelled_rows_lower_the_error(sizes):
    data, labels, classes = two_clouds(*sizes)

    def mistakes(guesses):
        settings = tuner_settings("linear", guesses=guesses, disturbances={})
        predicted = fine_tune(settings, Stack(), data, labels, seed=0).predict(data.head(data.rows))
        return int((predicted.argmax(dim=1) != classes).sum())

    assert mistakes(300) < mistakes(0)


def test_a_mirror_image_gets_the_same_prediction(stack):
    tuned = fine_tune(tuner_settings("linear", disturbances={"flip": True}), stack, DATA, FEW, seed=0)
    rows = FRESH.head(5)
    assert_close(tuned.predict(mirrored(rows, FRESH.layout)), tuned.predict(rows))


def test_the_ridge_solver_agrees_with_scikit_learn():
    random = Random(0)
    codes = random.normal([50, 8]) + 3
    targets = random.normal([50, 2])
    weights = random.uniform([50])
    data = Dataset.of(codes, Layout(gaussian=8))
    stretch = torch.eye(8) + 0.2  # symmetric
    penalties = torch.tensor([0.5, 20])
    found, biases = solve_ridge(data, targets, weights, penalties, passes=30, stretch=lambda v: v @ stretch, device=CPU)
    for index, penalty in enumerate([0.5, 20]):
        peer = Ridge(alpha=penalty).fit((codes @ stretch).numpy(), targets.numpy(), sample_weight=weights.numpy())
        assert_close(found[index], torch.tensor(peer.coef_).float(), atol=4e-3, rtol=0)
        assert_close(biases[index], torch.tensor(peer.intercept_).float(), atol=2e-2, rtol=0)
    options = {"passes": 1, "stretch": lambda v: v @ stretch, "device": CPU}
    again, _ = solve_ridge(data, targets, weights, penalties[:1], start=found[0], **options)
    assert_close(again[0], found[0], atol=4e-3, rtol=0)


def test_each_disturbance_can_be_turned_off():
    rows = DATA.head(40)
    assert torch.equal(Disturbances().apply(rows, DATA.layout, Random()), rows)
    flipped = Disturbances(flip=True).apply(rows, DATA.layout, Random())
    kept = (flipped - rows).abs().amax(dim=1) < 1e-4
    assert 10 < kept.sum() < 30
    assert_close(flipped[~kept], mirrored(rows, DATA.layout)[~kept], atol=1e-4, rtol=0)


def test_a_spec_shares_its_disturbances_and_an_old_one_gains_none():
    layers = [{"kind": "rbm", "units": 4}, {"kind": "contrastive", "units": 4}]
    document = {"name": "n", "data": {"train": "x.npy"}, "layers": layers, "finetune": {"kind": "backprop"}}
    assert "disturbances" not in parse_spec(document).finetune.model_dump()
    spec = parse_spec(apply_overrides(document, ["data.disturbances.flip=true"]))
    assert spec.layers[1].model_dump()["disturbances"]["flip"]
    assert spec.finetune.model_dump()["disturbances"]["flip"]
    swept = apply_overrides(spec.model_dump(mode="json", exclude_unset=True), ["data.disturbances.flip=false"])
    assert not parse_spec(swept).finetune.disturbances.flip
    with pytest.raises(InputError, match="`flip` needs rows with a shape"):
        spec.resolved_layers(Layout(gaussian=5), 100, 10)
