import numpy as np
import pytest
from greedy_core.evaluation.contest import doubtful_labels, head_to_head, learned_nothing
from scipy import stats

from greedy_core.evaluation.scored import Scored


def scored(chances, truth):
    return Scored(np.column_stack([1 - chances, chances]), truth.astype(int))


def calibrated(rows, spread, seed):
    """Chances, and labels that are drawn from them. A larger spread makes the rows easier."""
    random = np.random.default_rng(seed)
    chances = 1 / (1 + np.exp(-spread * random.normal(size=rows)))
    return chances, random.random(rows) < chances


def test_beating_a_constant_guess_is_the_mann_whitney_test():
    chances, truth = calibrated(60, spread=1, seed=0)
    chances = chances.round(1)  # with ties
    test = stats.mannwhitneyu(chances[truth], chances[~truth], alternative="greater", use_continuity=False)
    z = stats.norm.isf(test.pvalue)
    assert scored(chances, truth).beats_a_constant_guess(z - 1e-6)
    assert not scored(chances, truth).beats_a_constant_guess(z + 1e-6)


def test_finding_a_rare_class_counts_even_if_it_is_never_predicted():
    truth = np.arange(200) < 8
    chances = np.where(truth, 0.3, 0.02)
    assert learned_nothing(scored(chances, truth), out_of_fold=True) is None
    assert not learned_nothing(scored(np.full(200, 0.04), truth), out_of_fold=True).promoted


def test_values_must_be_near_as_well_as_in_order():
    truth = np.arange(50.0)
    assert Scored(truth[:, None] + 3, truth).beats_a_constant_guess()
    assert not Scored(truth[:, None] + 30, truth).beats_a_constant_guess()


@pytest.mark.parametrize(("mistakes", "promoted", "words"), [(2, True, "not worse"), (12, False, "is worse")])
def test_only_a_loss_beyond_noise_keeps_the_champion(mistakes, promoted, words):
    truth = np.arange(100) % 2 == 0
    answers = truth ^ (np.arange(100) < mistakes)
    ruling = head_to_head(scored(truth * 1.0, truth), scored(answers * 1.0, truth), "rows")
    assert (ruling.promoted, ruling.champion, ruling.challenger, ruling.rows) == (promoted, 0, mistakes / 100, 100)
    assert f"{words} beyond noise" in ruling.reason


def test_giving_up_a_rare_class_is_worse_even_with_fewer_mistakes():
    truth = np.arange(300) < 15
    finds_them = np.arange(300) < 35
    ruling = head_to_head(scored(finds_them * 1.0, truth), scored(np.zeros(300), truth), "rows")
    assert (ruling.promoted, ruling.metric) == (False, "balanced_error")


def test_shuffled_new_labels_are_told_from_those_of_doubtful_rows():
    older = scored(*calibrated(150, spread=6, seed=0))
    chances, truth = calibrated(50, spread=6, seed=1)
    shuffled = scored(chances, np.random.default_rng(0).permutation(truth))
    assert "new labels line up" in doubtful_labels(shuffled, shuffled, older).reason

    hard = scored(*calibrated(50, spread=0.2, seed=1))
    assert not hard.beats_a_constant_guess()
    assert doubtful_labels(hard, hard, older) is None
