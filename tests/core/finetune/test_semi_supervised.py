"""The unlabelled rows must help, and must not drag the predictions towards even classes."""

import math

import pytest
import torch
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.disturbances.guided import GuidedSwap, adversarial
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.semi_supervised import settings as semi_supervised
from greedy_core.finetune.semi_supervised.step import ConsistencyStep, Teaching, is_fair_sample
from greedy_core.randomness import Random
from greedy_core.stack import untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.chain import Chain
from greedy_core.training.session import Session
from tests.support.toy import killed_and_resumed, layer_settings, random_head, random_layer, tuner_settings


def clusters(share, rows=1000, width=40, gap=5):
    """Two round clusters, `gap` standard deviations apart. The second holds that share of the rows."""
    classes = (torch.arange(rows) < share * rows).float()
    features = Random(0).normal([rows, width]) + (classes[:, None] - share) * gap / math.sqrt(width)
    return Dataset.of(features, Layout(gaussian=width)), classes


def few(classes, first, second):
    values = torch.full_like(classes, torch.nan)
    values[:second], values[-first:] = 1, 0
    return Labels(values, numbered(2))


def predictions(data, labels, session=None, **options):
    stack = untrained([layer_settings("autoencoder", 32)], data, seed=0)
    settings = tuner_settings("semi_supervised", **{"epochs": 50, "learning_rate": 0.01} | options)
    return fine_tune(settings, stack, data, labels, seed=0, session=session).predict(data.head(data.rows))


def error(probabilities, classes):
    return float((probabilities.argmax(dim=1) != classes).float().mean())


def test_the_unlabelled_rows_halve_the_error():
    data, classes = clusters(0.5)
    labels = few(classes, 3, 3)
    assert error(predictions(data, labels), classes) < error(predictions(data, labels, consistency=0), classes) / 2


@pytest.mark.parametrize("labelled", [(18, 2), (10, 10)], ids=["a fair sample", "as many labels for each class"])
def test_a_rare_class_keeps_its_share(labelled):
    data, classes = clusters(0.1)
    assert error(predictions(data, few(classes, *labelled)), classes) < 0.04


@pytest.mark.parametrize(("labels", "noise_level", "dropout"), [(100, 0.2, 0.4), (1000, 0.08, 0.16)])
def test_the_noise_tapers_as_labels_grow(labels, noise_level, dropout):
    data, classes = clusters(0.5, gap=2)
    given = few(classes, labels // 2, labels // 2)
    by_hand = predictions(data, given, epochs=2, smoother=False, noise_level=noise_level, dropout=dropout)
    assert_close(predictions(data, given, epochs=2, smoother=False), by_hand)


def test_random_draws_are_fair_and_even_classes_of_skewed_data_are_not():
    data, classes = clusters(0.1)
    sample = data.head(data.rows)
    assert sum(is_fair_sample(data.sample(20, seed), sample) for seed in range(20)) >= 19
    assert not is_fair_sample(data.take(few(classes, 10, 10).known), sample)


def test_a_table_s_values_are_not_shrunk_to_their_mean():
    features = Random(0).normal([600, 8])
    truth = (features[:, 0] + features[:, 1].abs() - 0.8) / 1.17  # standardised
    values = torch.where(torch.arange(600) < 100, truth, torch.nan)
    predicted = predictions(Dataset.of(features, Layout(gaussian=8)), Labels(values, numbered(0)), epochs=100)[:, 0]
    assert (predicted - truth).square().mean() < 0.06


def test_labels_beyond_those_kept_at_hand_still_teach(monkeypatch):
    monkeypatch.setattr(semi_supervised, "REPLAYED_CELLS", 1)  # one row, so only one class is replayed
    data, classes = clusters(0.5)
    assert error(predictions(data, Labels(classes, numbered(2)), epochs=20), classes) < 0.03


def test_a_table_resumes_with_the_relevance_of_its_columns():
    data, classes = clusters(0.5)
    labels = few(classes, 5, 5)
    resumed, _ = killed_and_resumed(lambda session: predictions(data, labels, session, epochs=6), 3)
    assert torch.equal(resumed, predictions(data, labels, Session(), epochs=6))


def test_a_single_row_with_a_single_class_trains():
    data = Dataset.of(torch.ones(1, 3), Layout(gaussian=3))
    assert predictions(data, Labels(torch.zeros(1), numbered(2)), epochs=3).argmax() == 0


def test_the_slope_is_the_gradient_of_the_rivals_lead():
    layer = random_layer("autoencoder", 6, Layout(gaussian=4))
    links, labels = [layer, random_head(6, 3)], Labels(torch.arange(3.0), numbered(3))
    settings, rows = tuner_settings("semi_supervised", learning_rate=0.1), Random(0).normal([3, 4])
    chain = Chain(links, settings, 3, torch.device("cpu"))
    step = ConsistencyStep(chain, Teaching(), labels, labels.known, rows)
    leaf = rows.clone().requires_grad_()
    ranked = links[1].encode(layer.encode(leaf)).sort(dim=1).values
    (expected,) = torch.autograd.grad((ranked[:, :-1].logsumexp(dim=1) - ranked[:, -1]).sum(), leaf)
    step.clean = chain.forward(rows)
    assert_close(step.slope(rows), expected)


def test_the_adversarial_step_has_the_given_length():
    moved = adversarial(2, lambda rows: torch.tensor([[3.0, -4]] * 3))(torch.ones(3, 2), Random())
    assert_close(moved, torch.tensor([[2.2, -0.6]] * 3))


def test_columns_are_swapped_whole_and_idle_ones_most():
    layout = Layout(gaussian=1, softmax=(2,), sources=(0, 1, 1))
    swap = GuidedSwap(0.2, layout, 0, lambda rows: torch.tensor([1.0, 0, 0]), torch.device("cpu"))
    random = Random()
    rows = torch.arange(2000.0)[:, None].repeat(1, 3)
    for _ in range(200):
        swapped = swap(rows, random)
    assert torch.equal(swapped[:, 1], swapped[:, 2])
    assert_close((swapped != rows).float().mean(dim=0), torch.tensor([0.2, 0.8, 0.8]), atol=0.03, rtol=0)
