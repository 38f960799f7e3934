"""`linear` and `self_training` are one head, and unlabelled rows improve it."""

import numpy as np
import pytest
import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.stack import Stack
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from tests.support.toy import prototypes, tuner_settings

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(2000) % 5
ROWS = torch.tensor(0.45 * RANDOM.normal(size=(5, 60))[CLASSES] + RANDOM.normal(size=(2000, 60))).float()


def test_unlabelled_rows_lower_the_error():
    values = torch.tensor(CLASSES[:1000]).float()
    values[15:] = torch.nan

    def error(rounds):
        settings = tuner_settings("self_training", rounds=rounds)
        tuned = fine_tune(
            settings, Stack(), Dataset.of(ROWS[:1000], Layout(gaussian=60)), Labels(values, numbered(5)), seed=0
        )
        return (tuned.predict(ROWS[1000:]).argmax(dim=1).numpy() != CLASSES[1000:]).mean()

    assert error(2) < 0.6 * error(0)


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ({}, []),
        ({"epochs": 3}, ["fine-tune: a `linear` head is fitted exactly, so `epochs` had no effect."]),
    ],
)
def test_linear_is_the_same_head_and_notes_the_keys_that_it_has_no_use_for(options, notes):
    data, labels = prototypes()
    labels = labels.without(torch.arange(30, 300))
    session = Session()
    linear = fine_tune(tuner_settings("linear", **options), Stack(), data, labels, seed=0, session=session)
    expected = fine_tune(tuner_settings("self_training"), Stack(), data, labels, seed=0)
    torch.testing.assert_close(linear.tensors(), expected.tensors(), rtol=0, atol=0)
    assert session.warnings == notes
