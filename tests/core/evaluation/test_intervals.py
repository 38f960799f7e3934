import numpy as np
import pytest
from scipy import stats

from greedy_core.task.intervals import error_rate, estimate
from greedy_core.task.regression import Regression


@pytest.mark.parametrize(("repeat_noise", "row_noise"), [(1, 0), (0, 5), (0.5, 5), (0, 0)])
def test_the_interval_covers_the_truth_whichever_noise_dominates(repeat_noise, row_noise):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(500):
        noise = random.normal(0, repeat_noise, (5, 1)) + random.normal(0, row_noise, 100) + random.normal(size=(5, 100))
        _, low, high = estimate(3 + noise)
        covered += low < 3 < high
    assert covered / 500 > 0.93


def test_identical_repeats_give_students_interval_over_the_rows():
    rows = np.random.default_rng(0).normal(size=40)
    assert estimate(np.tile(rows, (3, 1)))[1:] == pytest.approx(tuple(stats.ttest_1samp(rows, 0).confidence_interval()))


def test_no_mistakes_gives_wilsons_interval():
    wilson = stats.binomtest(0, 30).proportion_ci(method="wilson")
    assert error_rate(np.zeros((3, 30))) == pytest.approx((0, 0, wilson.high))


def test_a_difference_of_rmses_is_in_the_targets_units():
    first, second = np.random.default_rng(0).normal(0, [[[3]], [[1]]], (2, 4, 50)) ** 2
    mean, low, high = Regression().difference(first, second)
    assert mean == pytest.approx(first.mean() ** 0.5 - second.mean() ** 0.5)
    assert low < 2 < high


def test_rows_that_share_their_luck_count_as_one():
    people = np.random.default_rng(0).normal(size=8)
    windows = np.tile(people.repeat(50), (3, 1))
    over_people = stats.ttest_1samp(people, 0).confidence_interval()
    assert estimate(windows, groups=np.arange(8).repeat(50))[1:] == pytest.approx(tuple(over_people))
