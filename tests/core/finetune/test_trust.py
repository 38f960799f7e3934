"""Unlabelled rows are trusted where gaps part the classes, and where they mislead the labels decide."""

import torch
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.split import draw_labels
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.semi_supervised.label_spreading import PENALTY, Fallback, neighbours_error, trust_from
from greedy_core.randomness import Random
from greedy_core.stack import untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from tests.support.toy import layer_settings, tuner_settings


def test_the_fallbacks_error_is_that_of_refitting_without_each_row():
    features = Random(0).uniform([30, 5])
    labels = Labels((features[:, 0] + 0.5 * Random(1).uniform([30]) > 0.75).float(), numbered(2))
    fallback = Fallback.fit(features, labels)
    kernel = (-torch.cdist(features.sqrt(), features.sqrt()) / fallback.reach).exp()
    centred = labels.targets - fallback.prior
    wrong = []
    for row in range(30):
        rest = torch.arange(30) != row
        peer = KernelRidge(alpha=PENALTY, kernel="precomputed").fit(kernel[rest][:, rest], centred[rest])
        scores = torch.tensor(peer.predict(kernel[row, rest][None])) + fallback.prior
        wrong.append(scores.argmax() != labels.values[row])
    assert fallback.error > 0
    assert_close(fallback.error, float(torch.tensor(wrong).float().mean()))


def test_digits_are_trusted():
    pixels, digits = (torch.tensor(values).float() for values in load_digits(return_X_y=True))
    labels = draw_labels(Labels(digits, numbered(10)), 100, seed=0)
    features = pixels[labels.known] / 16
    given = labels.subset(labels.known)
    neighbours = neighbours_error(features, given, pixels / 16)
    assert trust_from(neighbours, Fallback.fit(features, given).error, given) == 1


def test_where_the_classes_cut_through_the_clusters_the_labels_decide():
    random = Random(0)
    centres = random.uniform([6, 30])
    features = 0.25 + 0.5 * centres[random.integers(6, [1200])] + 0.08 * random.normal([1200, 30])
    features[:, :3] = 0.5 + 0.1 * random.normal([1200, 3])
    classes = (features[:, :3].sum(dim=1) > 1.5).float()
    data = Dataset.of(features.clamp(0, 1), Layout(bernoulli=30))
    labels = draw_labels(Labels(classes, numbered(2)), 200, seed=0)
    stack = untrained([layer_settings("autoencoder", 32)], data, seed=0)

    def error(session=None, **options):
        settings = tuner_settings("semi_supervised", epochs=60, learning_rate=0.02, **options)
        tuned = fine_tune(settings, stack, data, labels, seed=0, session=session)
        return float((tuned.predict(data.head(data.rows)).argmax(dim=1) != classes).float().mean())

    session = Session()
    assert error(session) < error(trust=1) - 0.05
    assert "`trust` in the unlabelled rows is 0.30" in session.warnings[0]
