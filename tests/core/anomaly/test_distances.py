"""The maths of a detector, against SciPy, scikit-learn and counting."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import uniform_filter
from scipy.spatial.distance import mahalanobis
from sklearn.metrics import roc_auc_score
from torch.nn.functional import interpolate
from torch.testing import assert_close

from greedy_core.anomaly import gaussians
from greedy_core.anomaly.alarms import Alarms
from greedy_core.anomaly.centres import Centres
from greedy_core.anomaly.gaussians import Gaussians
from greedy_core.anomaly.grids import resized
from greedy_core.datasets.folds import later_stretches
from greedy_core.errors import InputError
from greedy_core.randomness import Random
from greedy_core.task.anomaly import Anomaly


def around(values, axes):
    """The mean of each place and its neighbours inside the grid."""
    return uniform_filter(values, 3, mode="constant", axes=axes) / uniform_filter(
        values * 0 + 1, 3, mode="constant", axes=axes
    )


def test_each_place_has_the_mahalanobis_distance_of_its_own_gaussian():
    grids = Random().normal((60, 4, 5, 3)) * torch.arange(1, 6)[:, None] + torch.arange(4)[:, None, None]
    local = around(grids.double().numpy(), (1, 2))
    mean = local.mean(axis=0)
    covariances = np.einsum("nhwa,nhwb->hwab", local - mean, local - mean) / len(local)
    overall = covariances.mean(axis=(0, 1))
    overall += gaussians.FAINT * overall.diagonal().mean() * np.eye(3)
    precisions = np.linalg.inv(around(covariances, (0, 1)) + gaussians.SHRINKAGE * overall)
    expected = [mahalanobis(local[0][place], mean[place], precisions[place]) for place in np.ndindex(4, 5)]
    np.testing.assert_allclose(Gaussians.fit(grids.split(7)).distances(grids[:1])[0], expected, rtol=1e-3)


def test_regions_of_several_places_leave_each_place_its_own_seat(monkeypatch):
    monkeypatch.setattr(gaussians, "REGIONS", 3)
    normal = Gaussians.fit([Random().normal((50, 7, 11, 2))])
    for place in ((1, 1), (5, 9), (3, 4)):
        odd = torch.zeros(1, 7, 11, 2)
        odd[0, place[0] - 1 : place[0] + 2, place[1] - 1 : place[1] + 2] = 1
        odd[0, [0, -1]] = 0
        odd[0, :, [0, -1]] = 0
        peak = np.unravel_index(int(normal.distances(odd).argmax()), (7, 11))
        assert np.abs(np.subtract(peak, place)).max() <= 1


def test_resizing_is_bilinear():
    grids = Random().normal((2, 3, 5))
    assert_close(resized(grids, (7, 9)), interpolate(grids[None], (7, 9), mode="bilinear")[0])


def test_centres_see_between_clusters_and_forget_a_far_huddle():
    random = Random()
    clusters = torch.cat([random.normal((250, 2)) - 10, random.normal((250, 2)) + 10, torch.full((8, 2), 60.0)])
    normal = Centres.fit(clusters, torch.ones(2), count=1000, members=4, random=random)
    inside, between, huddle = normal.distances(torch.tensor([[10.0, 10], [0, 0], [60, 60]]))
    assert 10 * inside < between < huddle


def test_no_centre_is_a_row():
    rows = Random().normal((200, 6))
    normal = Centres.fit(rows, torch.ones(6), count=200, members=4, random=Random())
    assert normal.blame(rows).sum(dim=1).min() > 0.05


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.26, 0.99])
def test_a_new_score_is_an_alarm_at_no_more_than_that_share_of_its_ranks(rate):
    alarms = Alarms(torch.arange(19.0))
    every_rank = np.arange(20) - 0.5
    is_alarm = every_rank > alarms.threshold(rate)
    assert is_alarm.sum() == int(20 * rate)
    assert (is_alarm == (alarms.p_values(every_rank) <= rate)).all()


def test_a_tie_is_no_alarm():
    alarms = Alarms(torch.zeros(500))
    assert alarms.p_values(np.zeros(1)) == 1
    assert alarms.threshold() == 0


def test_a_rate_that_is_too_small_names_the_rows_that_it_needs():
    with pytest.raises(InputError, match=r"needs 999 normal rows .* had 400\. Ask for 0\.0025 or more"):
        Alarms(torch.arange(400.0)).threshold(0.001)
    with pytest.raises(InputError, match="between 0 and 1"):
        Alarms(torch.arange(400.0)).threshold(5)
    assert Alarms(torch.arange(19.0)).usual_rate == 0.05


def test_later_stretches_share_no_reading_with_what_came_before():
    starts = torch.arange(0, 400, 10)
    for seen, held in later_stretches(starts, window=40, count=2):
        assert starts[seen].max() + 40 <= starts[held].min()


def test_labels_are_faults_unless_they_are_a_word_for_none():
    written = ["Good", "OK", "no_defect", "0", "false", "crack", "1", "yes", None]
    values = Anomaly().encode(pd.Series(written)).values
    assert_close(values, torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, torch.nan]), equal_nan=True)
    with pytest.raises(InputError, match="-1 could mean"):
        Anomaly().encode(pd.Series([1, -1]))


def test_unlabelled_rows_count_as_normal_only_if_none_is_labelled_so():
    scores = np.random.default_rng(0).normal(size=50)
    outputs = np.column_stack([scores, scores > 1])
    truth = np.where(np.arange(50) < 10, 1, np.nan)
    assert Anomaly().metrics(outputs, truth)["auc"] == pytest.approx(roc_auc_score(truth == 1, scores))
    truth[10:30] = 0
    found = Anomaly().metrics(outputs, truth)
    assert found["auc"] == pytest.approx(roc_auc_score(truth[:30], scores[:30]))
    assert found["false_alarms"] == pytest.approx((scores[10:30] > 1).mean())
