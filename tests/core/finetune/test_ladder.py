"""The Ladder costs reach every layer through the chain's handwritten gradients."""

import pytest
import torch
from torch.nn.functional import linear
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.semi_supervised.ladder import Ladder
from greedy_core.randomness import Random
from greedy_core.stack import untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.chain import Chain
from greedy_core.training.session import Session
from tests.support.toy import killed_and_resumed, layer_settings, random_head, random_layer, tuner_settings


def test_the_layers_gradients_are_autograds():
    layer = random_layer("autoencoder", 6, Layout(gaussian=4))
    head = random_head(6, 3)
    rows = Random(0).normal([9, 4])
    settings = tuner_settings("semi_supervised", learning_rate=0.1)
    chain = Chain([layer, head], settings, 9, torch.device("cpu"))
    ladder = Ladder(chain, [layer], head, rows, settings)
    for weight in ladder.optimiser.weights.values():
        weight += Random(1).normal(weight.shape)  # the gates start shut, and would pass no gradient
    decoder = {name: weight.clone() for name, weight in ladder.optimiser.weights.items()}
    chain.forward(rows, tap=ladder.watch(rows))
    outputs = chain.forward(ladder.corrupt(rows), tap=ladder)
    ladder.learn(2.0, progress=0.5)
    chain.backward(torch.zeros_like(outputs))

    def with_the_noise(total, level):
        return total + (ladder.noisy[level] - total).detach()

    bias = layer.bias.clone().requires_grad_()
    first = with_the_noise(linear(ladder.noisy[0], layer.weight, bias), 1)
    second = with_the_noise(head.encode(layer.activate(first)), 2)
    (expected,) = torch.autograd.grad(2 * ladder.cost(decoder, [ladder.noisy[0], first, second]), bias)
    assert expected.abs().max() > 1e-3
    assert_close(chain.optimiser.gradients["0.bias"], expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("kind", "classes"), [("autoencoder", 2), ("rbm", 0), ("sparse_coding", 2)])
def test_it_changes_the_training_and_resumes_to_the_same_bits(kind, classes):
    features = Random(0).uniform([60, 8])
    data = Dataset.of(features, Layout(bernoulli=8))
    labels = Labels(torch.where(torch.arange(60) < 20, features[:, 0].round(), torch.nan), numbered(classes))
    stack = untrained([layer_settings(kind, 6)], data, seed=0)

    def predictions(session, denoising=1):
        settings = tuner_settings("semi_supervised", epochs=6, denoising=denoising)
        return fine_tune(settings, stack, data, labels, seed=0, session=session).predict(features)

    resumed, _ = killed_and_resumed(predictions, 3)
    assert torch.equal(resumed, predictions(Session()))
    assert not torch.equal(resumed, predictions(Session(), denoising=0))


def test_convolutional_layers_are_refused():
    with pytest.raises(InputError, match="needs dense layers"):
        tuner_settings("semi_supervised", denoising=1).adapt([layer_settings("kmeans", 4, patch=3)])
