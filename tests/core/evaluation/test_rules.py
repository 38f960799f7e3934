import numpy as np
import pytest
from scipy import stats

from greedy_core.evaluation.promotion.rules import head_to_head, learned_nothing
from greedy_core.evaluation.scored import Scored
from greedy_core.task import numbered


def scored(chances, truth):
    return Scored(numbered(2), np.column_stack([1 - chances, chances]), truth.astype(int))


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
    assert "constant guess" in learned_nothing(scored(np.full(200, 0.04), truth), out_of_fold=True)


def test_values_must_be_near_as_well_as_in_order():
    truth = np.arange(50.0)
    assert Scored(numbered(0), truth[:, None] + 3, truth).beats_a_constant_guess()
    assert not Scored(numbered(0), truth[:, None] + 30, truth).beats_a_constant_guess()


@pytest.mark.parametrize(
    ("mistakes", "promoted", "words"), [(4, True, "not clearly worse"), (12, False, "is worse beyond noise")]
)
def test_only_a_loss_beyond_noise_keeps_the_champion(mistakes, promoted, words):
    truth = np.arange(100) % 2 == 0
    answers = truth ^ (np.arange(100) < mistakes)
    ruling = head_to_head(scored(truth * 1.0, truth), scored(answers * 1.0, truth), "rows")
    assert (ruling.promoted, ruling.champion, ruling.challenger, ruling.rows) == (promoted, 0, mistakes / 100, 100)
    assert words in ruling.reason


def test_giving_up_a_rare_class_is_worse_even_with_fewer_mistakes():
    truth = np.arange(300) < 15
    finds_them = np.arange(300) < 35
    ruling = head_to_head(scored(finds_them * 1.0, truth), scored(np.zeros(300), truth), "rows")
    assert (ruling.promoted, ruling.metric) == (False, "balanced_error")


def test_a_clear_but_slight_loss_counts_only_on_the_same_data():
    truth = np.arange(10_000) % 2 == 0
    champion, challenger = (scored((truth ^ (np.arange(10_000) < mistakes)) * 1.0, truth) for mistakes in (2000, 2100))
    assert head_to_head(champion, challenger, "rows").promoted
    assert not head_to_head(champion, challenger, "rows", strict=True).promoted
