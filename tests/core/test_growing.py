"""Choosing among trials, and what each kind of data proposes."""

import math

import numpy as np
import pytest
import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.evaluation.scored import Scored
from greedy_core.features.layout import Layout
from greedy_core.growing import choosing
from greedy_core.growing.class_shares import guessed_shares, look_evened
from greedy_core.growing.search import Search
from greedy_core.growing.trials import Candidate, Trial
from greedy_core.modalities import modality_of
from greedy_core.modalities.recipe import Survey
from greedy_core.randomness import Random
from greedy_core.spec import parse_spec
from greedy_core.stack import Stack
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from tests.support.toy import tuner_settings

TRUTH = np.arange(100, dtype=np.float32) % 2


def trial(skill, random, units=8):
    """Its true error is that of a normal variable lying below -skill."""
    second = 1 / (1 + np.exp(-skill * (2 * TRUTH - 1) - random.normal(size=len(TRUTH))))
    scored = Scored(task=numbered(2), outputs=np.stack([1 - second, second], axis=1), truth=TRUTH)
    return Trial(Candidate(({"kind": "rbm", "units": units},), {}, None), scored)


def test_no_gain_is_claimed_among_trials_that_learn_nothing():
    random = np.random.default_rng(0)
    draws = [[trial(0, random) for _ in range(15)] for _ in range(40)]
    assert sum(choosing.winner(trials) is not trials[0] for trials in draws) <= 2


def test_the_smaller_of_two_clear_winners_is_chosen():
    given = trial(0.3, np.random.default_rng(0))
    large, small = (trial(2, np.random.default_rng(1), units) for units in (64, 4))
    assert choosing.winner([given, large, small]) is small
    assert choosing.helps(small, given) and not choosing.helps(large, small)


def test_the_shown_error_is_less_flattered_than_the_winners_own():
    random = np.random.default_rng(0)
    draws = [[trial(0.2, random), *(trial(1, random) for _ in range(15))] for _ in range(20)]
    own = np.mean([choosing.winner(trials).score.error for trials in draws])
    shown = np.mean([choosing.honest_error(trials) for trials in draws])
    assert own < 0.13
    assert shown == pytest.approx(0.159, abs=0.025)


def test_more_rivals_need_more_evidence():
    random = np.random.default_rng(0)
    draws = [[trial(1, random) for _ in range(20)] for _ in range(60)]
    assert sum(choosing.winner(trials) is not trials[0] for trials in draws) <= 6


def test_even_labels_are_scored_as_the_uneven_rows_would_be():
    random = Random(0)
    classes = (torch.arange(1000) % 10 == 0).float()
    rows = Dataset.of(random.normal([1000, 3]) + 4 * classes[:, None], Layout(gaussian=3))
    even = Labels(
        torch.where((torch.arange(1000) < 200) & (torch.arange(1000) % 10 < 2), classes, torch.nan), numbered(2)
    )
    assert look_evened(even)
    assert not look_evened(Labels(torch.where(torch.arange(1000) < 100, classes, torch.nan), numbered(2)))
    shares = np.array(guessed_shares(tuner_settings("linear", guesses=0), Stack(), rows, even, seed=0))
    assert shares == pytest.approx([0.9, 0.1], abs=0.04)

    always_first = Scored(task=numbered(2), outputs=np.tile([0.9, 0.1], (100, 1)), truth=TRUTH)
    weighted = Trial(Candidate((), {}, None), always_first, class_shares=shares)
    assert choosing.honest_error([weighted]) == pytest.approx(shares[1])


@pytest.mark.parametrize(
    "layout",
    [
        Layout(gaussian=20),
        Layout(bernoulli=3072, image=(32, 32, 3)),
        Layout(bernoulli=64, image=(8, 8, 1)),
        Layout(gaussian=200, shape=(200, 1)),
        Layout(gaussian=4000, shape=(100, 40), spectrum=True),
        Layout(gaussian=440, shape=(11, 40), spectrum=True, centred=True),
    ],
)
def test_every_proposal_makes_a_valid_spec(layout):
    survey = Survey(2000, layout, [], [], [], layout.image or layout.shape or (), labelled=100, target=numbered(2))
    modality = modality_of(layout)
    first = modality.layers_to_try(survey, [])
    stacks = [[lower, *upper] for lower in first for upper in ([], *zip(modality.layers_to_try(survey, [lower])))]
    assert len(first) >= 3
    for layers in stacks:
        for tuner in modality.tuners_to_try(survey):
            spec = parse_spec({"name": "a", "data": {"train": "a.npy"}, "layers": layers, "finetune": tuner})
            assert len(spec.resolved_layers(layout, 2000, 100)) == len(layers)


def test_photos_are_never_mirrored_against_the_spec():
    random = np.random.default_rng(0)
    survey = Survey(2000, Layout(bernoulli=3072, image=(32, 32, 3)), [], [], [], (), labelled=100, target=numbered(2))
    given = Candidate((), {"kind": "backprop"}, {"shift": 0.1, "flip": False})

    def try_all(candidates, deadline):
        """The deeper, the better."""
        return [Trial(one, trial(0.2 + len(one.layers), random).scored) for one in candidates]

    growth = Search(given, survey, try_all, deadline=math.inf).run()
    assert len(growth.grown.layers) == 2
    assert {one.candidate.disturbances["flip"] for one in growth.trials} == {False}
