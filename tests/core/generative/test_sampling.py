"""Samples against the enumerated distribution."""

from types import SimpleNamespace

import pytest
import torch

from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.generative import can_sample, sample, sample_by_class
from greedy_core.generative.source import net_of
from greedy_core.stack import pretrain
from greedy_core.task import numbered
from tests.support.boltzmann import (
    joint,
    model_of,
    numbers,
    random_rbm,
    random_stack,
    random_tuned,
)
from tests.support.toy import all_states, layer_settings, prototypes, tuner_settings

N, STEPS = 4000, 60
MODELS = {
    "rbm": model_of(*random_stack(4, 3).layers),
    "dbn": model_of(*random_stack(4, 3, 3, 4).layers),
    "up_down": random_tuned(tuner_settings("up_down"), random_stack(4, 3, 4), None),
    "up_down with labels": random_tuned(tuner_settings("up_down"), random_stack(4, 3, 4), 3),
    "dbm": random_tuned(tuner_settings("dbm"), random_stack(4, 3, 3, 2), None),
    "dbm with labels": random_tuned(tuner_settings("dbm"), random_stack(4, 3, 4), 3),
}
LABELLED = [name for name in MODELS if "labels" in name]
GIVEN = torch.tensor([[1.0, 0, 0, 0]]), torch.tensor([[True, False, True, False]])
AGREES = (all_states(4)[:, [0, 2]] == torch.tensor([1, 0])).all(dim=1)


def assert_drawn_from(samples, weights):
    """Every state's count is within four standard deviations of what its weight implies."""
    expected = weights / weights.sum() * len(samples)
    counts = numbers(samples).bincount(minlength=len(weights))
    assert ((counts - expected).abs() <= 4 * expected.sqrt() + (expected > 0)).all(), (counts, expected.round())


@pytest.mark.parametrize("name", MODELS)
def test_samples_match_the_exact_distribution(name):
    assert_drawn_from(sample(MODELS[name], N, steps=STEPS), joint(net_of(MODELS[name])).sum(dim=1))


@pytest.mark.parametrize("name", MODELS)
def test_given_inputs_stay_and_the_rest_follow_their_conditional(name):
    samples = sample(MODELS[name], N, given=GIVEN, steps=600 if net_of(MODELS[name]).directed else STEPS)
    assert_drawn_from(samples, joint(net_of(MODELS[name])).sum(dim=1) * AGREES)


@pytest.mark.parametrize("name", LABELLED)
def test_samples_for_a_label_follow_its_conditional(name):
    model, table = MODELS[name], joint(net_of(MODELS[name]))
    assert_drawn_from(sample(model, N, label=2, steps=STEPS), table[:, 2])
    assert_drawn_from(sample(model, 2000, label=1, given=GIVEN, steps=600), table[:, 1] * AGREES)
    for label, samples in enumerate(sample_by_class(model, 1500, steps=STEPS)):
        assert_drawn_from(samples, table[:, label])


def test_annealing_weighs_modes_that_a_plain_chain_would_never_leave():
    rbm = random_rbm(Layout(bernoulli=6), 6)
    bias = torch.full((6,), -6.0)
    model = model_of(rbm.with_tensors({"weight": torch.full((6, 6), 2.0), "bias": bias + 0.1, "visible_bias": bias}))
    assert_drawn_from(sample(model, 2000, steps=1000), joint(net_of(model))[:, 0])


def test_a_large_machine_is_sampled_too_with_a_warning_about_cd_1(caplog):
    model = model_of(random_rbm(Layout(bernoulli=4), 6000, scale=0.03))
    rbm, states = model.stack.top, all_states(4)
    assert_drawn_from(sample(model, 400, steps=30), (-rbm.free_energy(states)).softmax(dim=0))
    assert "set `persistent: true`" in caplog.text


def with_class_shares(model, shares):
    tuned = model.tuned
    tensors = tuned.tensors() | {"class_shares": shares}
    return SimpleNamespace(stack=model.stack, tuned=tuned.settings.restore(model.stack, tuned.task, tensors))


def test_a_large_machine_draws_each_class_by_its_share_of_the_training_rows(monkeypatch):
    monkeypatch.setattr("greedy_core.generative.sampling.SMALL", 0)
    shares = torch.tensor([0.2, 0, 0.8])
    model = with_class_shares(MODELS["up_down with labels"], shares)
    table = joint(model.tuned.net)
    assert_drawn_from(sample(model, N, steps=STEPS), (table / table.sum(dim=0)) @ shares)
    assert_drawn_from(sample(model, N, given=GIVEN, steps=600), table.sum(dim=1) * AGREES)


def test_a_small_machine_chooses_its_own_classes():
    model = with_class_shares(MODELS["up_down with labels"], torch.tensor([0.2, 0, 0.8]))
    assert_drawn_from(sample(model, N, steps=STEPS), joint(model.tuned.net).sum(dim=1))


def two_mode_net():
    """A DBN whose top RBM has nearly all its mass with its units on, but biases that point to a trap with all off."""
    below = random_rbm(Layout(bernoulli=4), 150)
    lower = {
        "weight": torch.full((150, 4), 0.1),
        "bias": torch.full((150,), 2.0),
        "visible_bias": torch.full((4,), -7.0),
    }
    top = random_rbm(Layout(bernoulli=150), 150)
    bias = torch.full((150,), -6.0)
    upper = {"weight": torch.full((150, 150), 0.1), "bias": bias, "visible_bias": bias}
    return model_of(below.with_tensors(lower), top.with_tensors(upper))


def test_a_large_machines_chains_start_where_it_has_mass(caplog):
    model = two_mode_net()
    all_off, all_on = model.stack.top.free_energy(torch.tensor([[0.0], [1.0]]).expand(2, 150))
    assert all_on < all_off - 100
    assert sample(model, 50, steps=200).mean() > 0.99
    assert "settled" not in caplog.text


def test_chains_that_are_still_moving_get_a_note(caplog):
    model, notes = model_of(random_rbm(Layout(bernoulli=150), 150, scale=0.3, persistent=True)), []
    sample(model, 200, steps=4, notes=notes)
    assert "had not settled after 4 steps" in notes[0]
    sample(model, 200, steps=4)
    assert caplog.messages == notes


@pytest.mark.parametrize("name", MODELS)
def test_settled_chains_get_no_note(name):
    notes = []
    sample(MODELS[name], 500, steps=STEPS, notes=notes)
    assert not notes


def test_mixed_units_have_the_moments_of_their_mixture():
    layout = Layout(gaussian=2, bernoulli=1, softmax=(3,))
    rbm = random_rbm(layout, 3, scale=0.7)
    hidden = all_states(3)
    prior = (hidden @ rbm.bias + layout.log_partition(rbm.visible_input(hidden))).softmax(dim=0)
    samples = sample(model_of(rbm), N, steps=STEPS)
    torch.testing.assert_close(samples.mean(dim=0), prior @ rbm.decode(hidden), atol=0.06, rtol=0)
    square = prior @ rbm.decode(hidden)[:, :2].square() + 1
    torch.testing.assert_close(samples[:, :2].square().mean(dim=0), square, atol=0, rtol=0.06)
    assert (samples[:, 3:].sum(dim=1) == 1).all()


def test_each_row_can_have_its_own_given_inputs():
    values, known = all_states(4).repeat(130, 1), all_states(4).flip(0).repeat(130, 1).roll(3, 0).bool()
    samples = sample(MODELS["dbn"], len(values), given=(values, known), steps=10)
    assert torch.equal(samples[known], values[known])


def test_images_are_pixel_means_and_a_seed_fixes_them():
    model = model_of(random_rbm(Layout(bernoulli=4, image=(2, 2, 1)), 3))
    images = sample(model, 20, steps=10)
    assert ((images > 0) & (images < 1)).all()
    assert torch.equal(sample(model, 20, steps=10), images)
    assert not torch.equal(sample(model, 20, steps=10, seed=1), images)


def test_without_label_units_the_classifier_picks_the_samples():
    def predict(rows):
        return torch.stack([1 - rows[:, 0], rows[:, 0], torch.zeros(len(rows))], dim=1)

    model = SimpleNamespace(
        stack=random_stack(4, 3, 3), tuned=SimpleNamespace(task=numbered(3), predict=predict, class_means=None)
    )
    assert_drawn_from(sample(model, 2000, label=1, steps=STEPS), joint(net_of(model))[:, 0] * all_states(4)[:, 0])
    assert [len(samples) for samples in sample_by_class(model, 10, steps=STEPS)] == [10, 10, 0]
    with pytest.raises(InputError, match="Only 0 of 500 samples"):
        sample(model, 5, label=2, steps=10)
    with pytest.raises(InputError, match="need label units"):
        sample(model, 5, label=1, given=GIVEN)


def test_what_cannot_be_sampled_is_refused():
    stack = pretrain([layer_settings(kind, 4, epochs=1) for kind in ("rbm", "autoencoder")], prototypes()[0], seed=0)
    assert can_sample(MODELS["dbn"])
    assert not can_sample(model_of(*stack.layers))
    with pytest.raises(InputError, match="layer 2 is `autoencoder`"):
        sample(model_of(*stack.layers), 1)
    with pytest.raises(InputError, match="no classes"):
        sample(MODELS["dbm"], 1, label=0)
    with pytest.raises(InputError, match="no class 3"):
        sample(MODELS["dbm with labels"], 1, label=3)
    with pytest.raises(InputError, match="run off to infinity"):
        sample(model_of(random_rbm(Layout(gaussian=4), 3, hidden="linear")), 1, steps=STEPS)
