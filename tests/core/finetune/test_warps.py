"""Warps are learned from the rows alone, help where a class survives a shift, and are dropped where it doesn't."""

import pytest
import torch
from sklearn.datasets import load_digits

from greedy_core.datasets.dataset import Dataset
from greedy_core.datasets.split import draw_labels
from greedy_core.disturbances.warps import FEWEST_ROWS, TRIAL_ROWS, Warps, find_neighbours
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.randomness import Random
from greedy_core.stack import untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from tests.support.pretend_gpu import CPU, pretend_gpu
from tests.support.toy import killed_and_resumed, layer_settings, tuner_settings

ROWS = 1500
WIDTH = 60
PLACES = torch.randperm(WIDTH, generator=torch.Generator().manual_seed(0))  # of each column, along a spectrum


def peaks(centres, width):
    return (-((PLACES - centres[:, None]) ** 2) / (2 * width**2)).exp()


def spectra():
    """Smooth bumps at random places, and some noise. The columns are out of order."""
    random = Random(0)
    bumps = [0.15 * random.uniform([ROWS, 1]) * peaks(WIDTH * random.uniform([ROWS]), 3) for _ in range(8)]
    return 0.2 + sum(bumps) + 0.02 * random.normal([ROWS, WIDTH])


def fine_patterns():
    """The class is a faint pattern from column to column, which any warp destroys."""
    classes = Random(1).integers(3, [ROWS])
    return spectra() + 0.02 * Random(2).normal([3, WIDTH])[classes], classes


def wandering_peaks():
    """The class is the number of peaks, wherever they are."""
    random = Random(1)
    classes = random.integers(2, [ROWS])
    centres = 10 + 30 * random.uniform([ROWS])
    return spectra() / 2 + 0.5 * peaks(centres, 1.5) + 0.5 * classes[:, None] * peaks(centres + 7, 1.5), classes


def tune(problem, session=None, labels=100, **options):
    features, classes = problem
    data = Dataset.of(features.clamp(0, 1), Layout(bernoulli=features.shape[1]))
    stack = untrained([layer_settings("autoencoder", 64, activation="relu")], data, seed=0)
    given = draw_labels(Labels(classes.float(), numbered(int(classes.max()) + 1)), labels, seed=0)
    settings = tuner_settings("semi_supervised", **{"epochs": 40} | options)
    return fine_tune(settings, stack, data, given, seed=0, session=session)


def error(problem, session=None, **options):
    features, classes = problem
    return float((tune(problem, session, **options).predict(features).argmax(dim=1) != classes).float().mean())


def test_neighbours_are_found_among_shuffled_columns():
    neighbours = find_neighbours(spectra())
    gaps = (PLACES - PLACES[:, None]).abs()
    assert neighbours[gaps == 1].all()
    assert not neighbours[(gaps == 0) | (gaps > 4)].any()


def test_adjacent_columns_take_their_values_from_the_same_side():
    warps = Warps.learn(spectra(), 1, Random(0))
    shifts = (PLACES[warps.sources] - PLACES)[:, PLACES.argsort()].float()
    adjacent = torch.stack([shifts[:, 1:].flatten(), shifts[:, :-1].flatten()])
    assert torch.corrcoef(adjacent)[0, 1] > 0.7


@pytest.mark.parametrize("size", [0.5, 1])
def test_a_warp_moves_a_row_nearly_that_share_of_the_way_to_its_nearest(size):
    pixels = torch.tensor(load_digits().data).float() / 16
    rows = pixels[:TRIAL_ROWS]
    nearest = torch.cdist(rows, pixels[TRIAL_ROWS:]).amin(dim=1).mean()
    moved = (Warps.learn(pixels, size, Random(0))(rows, Random(1)) - rows).norm(dim=1).mean()
    assert 0.7 * size < moved / nearest < 1.1 * size


@pytest.mark.parametrize(
    "rows",
    [
        Random(0).uniform([ROWS, WIDTH]),
        torch.zeros(ROWS, WIDTH),
        spectra()[:, :1],
        spectra()[: FEWEST_ROWS - 1],
        spectra()[:, :3].repeat(1, 8),
    ],
    ids=["independent", "constant", "one column", "few rows", "repeated columns"],
)
def test_nothing_is_learned_without_neighbours_or_past_the_limits(rows):
    assert Warps.learn(rows, 1, Random(0)) is None


def test_rows_that_are_too_wide_are_not_warped(monkeypatch):
    monkeypatch.setattr("greedy_core.disturbances.warps.MOST_COLUMNS", WIDTH - 1)
    assert Warps.learn(spectra(), 1, Random(0)) is None


def test_twins_do_not_shrink_the_warps():
    pixels = torch.tensor(load_digits().data).float()[:900] / 16

    def moved(sample):
        warps = Warps.learn(sample, 1, Random(0))
        return float((warps(pixels, Random(1)) - pixels).norm(dim=1).mean())

    assert moved(pixels.repeat(2, 1)) == pytest.approx(moved(pixels), rel=0.15)


def test_warps_change_only_with_the_version():
    """The rows of tests/core/test_pins.py are too few to be warped. Raise the version along with this figure."""
    sources = Warps.learn(spectra(), 1, Random(0)).sources
    distance = float((PLACES[sources] - PLACES).abs().float().mean())
    assert (tuner_settings("semi_supervised").version, distance) == (8, pytest.approx(1.7196, rel=0.005))


def test_warps_help_where_the_class_survives_a_shift():
    session = Session()
    assert error(wandering_peaks(), session, labels=20) < error(wandering_peaks(), labels=20, warp=0) - 0.03
    assert "rows were warped" in session.warnings[1]


def test_warps_that_destroy_the_class_are_dropped():
    session = Session()
    found = error(fine_patterns(), session)
    assert "rows were not warped" in session.warnings[1]
    assert found == error(fine_patterns(), warp=0)
    assert found < error(fine_patterns(), warp=1) - 0.05


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"warp": 0.01}, "`warp` was not used"),
        ({"warp": 1, "frozen": True}, "`warp` was not used"),
        ({"warp": 1, "disturbances": {}}, "`warp` was not used"),
        ({"labels": 6}, "too few labels"),
    ],
)
def test_warps_that_are_left_out_are_noted(options, note):
    session = Session()
    tune(wandering_peaks(), session, epochs=1, **options)
    assert sum(note in warning for warning in session.warnings) == 1


def test_a_resumed_run_warps_alike():
    def weights(session):
        return tune(wandering_peaks(), session, warp=1, epochs=2).tensors()

    resumed, _ = killed_and_resumed(weights, 1)
    torch.testing.assert_close(resumed, weights(Session()), rtol=0, atol=0)


def test_a_gpu_warps_alike():
    expected = tune(wandering_peaks(), Session(CPU), warp=1, epochs=1).tensors()
    with pretend_gpu():
        found = tune(wandering_peaks(), Session(), warp=1, epochs=1).tensors()
    torch.testing.assert_close(found, expected)
