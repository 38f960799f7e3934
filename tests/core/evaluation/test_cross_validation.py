import numpy as np
import pytest
import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.folds import Fold, deal
from greedy_core.evaluation.cross_validation import MODEL, CrossValidation
from greedy_core.evaluation.effort import Effort, choose_effort
from greedy_core.features.layout import Layout
from greedy_core.stack import Output, Stack, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Epoch, Session
from tests.support.toy import layer_settings, tuner_settings

DATA = Dataset.of(torch.randn(80, 6, generator=torch.Generator().manual_seed(0)), Layout(gaussian=6))
VALUES = (DATA.head(80)[:, 0] > 0).float().where(torch.arange(80) < 40, torch.nan)
HELD = [fold.held for fold in deal(Labels(VALUES, numbered(2)), 2, seed=0)]


def out_of_fold(values, **effort):
    upper = [layer_settings(kind="supervised", units=8, epochs=5), layer_settings(kind="rbm", units=4, epochs=2)]
    validation = CrossValidation(
        data=DATA,
        folds=[Fold(Labels(values, numbered(2)), held) for held in HELD],
        shared=Output(Stack(), lambda: DATA),
        upper=upper,
        tuner=tuner_settings(kind="semi_supervised", epochs=3),
        effort=Effort(folds=2, **effort),
        rivals=["linear"],
        seed=0,
    )
    return validation.run(Session())


def test_no_prediction_depends_on_a_label_of_its_own_fold():
    in_first = HELD[0].numpy()
    flipped = VALUES.clone()
    flipped[in_first] = 1 - flipped[in_first]
    before = out_of_fold(VALUES)
    after = out_of_fold(flipped)

    assert before.rows.tolist() == list(range(40))
    for method in before.outputs:
        np.testing.assert_array_equal(before.outputs[method][in_first], after.outputs[method][in_first])
    assert not np.array_equal(before.outputs[MODEL], after.outputs[MODEL])


def test_a_cheaper_estimate_scores_fewer_rows_or_trains_less():
    full = out_of_fold(VALUES)
    one = out_of_fold(VALUES, one_fold=True)
    np.testing.assert_array_equal(one.outputs[MODEL], full.outputs[MODEL][HELD[0].numpy()])
    short = out_of_fold(VALUES, epochs=1, unlabelled_stride=4)
    assert short.rows.tolist() == full.rows.tolist()
    assert not np.array_equal(short.outputs[MODEL], full.outputs[MODEL])


@pytest.mark.parametrize(
    ("width", "rows", "labelled", "epochs", "expected"),
    [
        (30, 3000, 150, 30, Effort(folds=5)),
        (784, 60_000, 100, 20, Effort(folds=5, epochs=4)),
        (784, 600_000, 100, 2, Effort(folds=5, epochs=1, unlabelled_stride=3)),
        (784, 60_000, 10_000, 20, Effort(folds=5, one_fold=True)),
    ],
)
def test_the_effort_follows_the_size_of_the_job_and_not_its_seconds(width, rows, labelled, epochs, expected):
    data = Dataset.of(torch.randn(20, width), Layout(gaussian=width))
    stack = untrained([layer_settings(kind="autoencoder", units=512, epochs=2)], data, seed=0)
    tuner = tuner_settings(kind="semi_supervised")
    for seconds in (0.001, 1000):
        history = [Epoch(stage="fine-tune", epoch=n, epochs=epochs, seconds=seconds, metrics={}) for n in range(epochs)]
        assert choose_effort(stack, tuner, history, rows=rows, labelled=labelled, folds=5) == expected
