"""`up_down` and `dbm`: their gradients against autograd, and what they learn."""

from types import SimpleNamespace

import pytest
import torch

from greedy_core.datasets.dataset import Dataset
from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.finetune.dbm import DBMStep
from greedy_core.finetune.up_down import UpDownStep
from greedy_core.generative import exact, sample
from greedy_core.generative.dbm import Clamp, Machine
from greedy_core.generative.source import net_of
from greedy_core.randomness import Random
from greedy_core.stack import pretrain, resolve
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.kernels import Kernels
from tests.support.boltzmann import model_of, random_rbm, random_stack, random_tuned
from tests.support.toy import all_states, layer_settings, tuner_settings

CPU = torch.device("cpu")
ROWS = all_states(4)[[1, 6, 7, 12]].repeat(5000, 1)
CLASSES = torch.tensor([0.0, 1, 2, torch.nan]).repeat(5000)


def ascent(step_type, net, settings, labels, calls=1):
    """The step's gradients per row, with the weights held still."""
    settings = settings.model_copy(update={"batch_size": len(ROWS), "learning_rate": 1e-12})
    step = step_type(net.to(CPU), settings, labels, len(ROWS), CPU)
    for _ in range(calls):
        step(ROWS.clone(), torch.arange(len(ROWS)), 0.5)
    return {name: gradient / len(ROWS) for name, gradient in step.ascent.tensors().items()}


def autograd(net, objective):
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in net.tensors().items()}
    found = torch.autograd.grad(objective(net.with_tensors(leaves)), list(leaves.values()), materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


@pytest.mark.parametrize("classes", [3, 0])
def test_the_top_rbm_follows_the_hybrid_objective(classes):
    settings = tuner_settings("up_down", gibbs_steps=30, persistent=False, discriminative=0.75)
    net = net_of(random_tuned(settings, random_stack(4, 3, scale=0.7), classes, scale=0.7))
    targets = Labels(CLASSES[:3], numbered(classes)).targets

    def objective(net):
        machine = net.machine
        labelled = machine.log_weight([ROWS[:3], None, targets])
        marginal = exact.log_sum(machine, ROWS[:4])
        generative = (labelled.sum() + marginal[3]) / 4 - exact.log_sum(machine)[0]
        return generative + 0.75 * (labelled - marginal[:3]).mean()

    found = ascent(UpDownStep, net, settings, Labels(CLASSES, numbered(classes)))
    torch.testing.assert_close(found, autograd(net, objective), atol=0.03, rtol=0)


def test_wake_climbs_the_bound_and_sleep_fits_the_dreams():
    settings = tuner_settings("up_down", gibbs_steps=30)
    net = net_of(random_tuned(settings, random_stack(4, 3, 3, scale=0.7), None))
    hidden, visible, fixed = all_states(3), all_states(4)[:, None], net.directed[0]
    recognised = fixed.above.log_probability(hidden, fixed.up(ROWS[:4, None])).exp() / 4
    prior = net.machine.log_marginal(hidden).softmax(dim=0)
    dreamt = fixed.below.log_probability(visible, fixed.down(hidden)).exp() * prior

    def objective(net):
        layer, top = net.directed[0], net.machine.log_marginal(hidden).log_softmax(dim=0)
        wake = recognised * (layer.below.log_probability(ROWS[:4, None], layer.down(hidden)) + top)
        return wake.sum() + (dreamt * layer.above.log_probability(hidden, layer.up(visible))).sum()

    torch.testing.assert_close(ascent(UpDownStep, net, settings, None), autograd(net, objective), atol=0.02, rtol=0)


def test_the_dbm_climbs_its_mean_field_bound():
    settings = tuner_settings("dbm", mean_field_steps=30)
    net = net_of(random_tuned(settings, random_stack(4, 3, 3, 2, scale=0.7), None))
    log_partition = autograd(net, lambda net: exact.log_sum(net.machine)[0])
    found, machine = ascent(DBMStep, net, settings, None, calls=6), net.to(CPU, torch.float64).machine
    for name, tensor in machine.tensors().items():
        direction = Random().normal(tensor.shape).double()
        up, down = (machine.with_tensors(machine.tensors() | {name: tensor + e * direction}) for e in (1e-3, -1e-3))
        slope = (up.log_marginal(ROWS[:4].double()) - down.log_marginal(ROWS[:4].double())).mean() / 2e-3
        assert float(((found[name] + log_partition[name]) * direction).sum()) == pytest.approx(float(slope), abs=0.03)


def test_mean_field_holds_known_targets_and_infers_the_rest():
    machine = net_of(random_tuned(tuner_settings("dbm"), random_stack(4, 3, 3), 3)).machine
    target = Clamp(torch.eye(3)[[0, 0]], torch.tensor([[True], [False]]))
    means, free = (machine.mean_field(ROWS[:2], 10, Kernels(), clamp) for clamp in (target, None))
    torch.testing.assert_close(means[3], torch.stack([torch.eye(3)[0], free[3][1]]))


def test_joining_doubled_rbms_averages_their_inputs_to_each_shared_layer():
    doublings = {"up": (4, 3), "both": (3, 5), "down": (5, 2)}
    rbms = [random_rbm(Layout(bernoulli=n), m, seed=n, doubling=how) for how, (n, m) in doublings.items()]
    machine, states = Machine.joined(rbms), [Random(width).uniform((6, width)) for width in (4, 3, 5, 2)]
    for layer in range(4):
        inputs = [rbms[layer - 1].hidden_input(states[layer - 1])] if layer else []
        inputs += [rbms[layer].visible_input(states[layer + 1])] if layer < 3 else []
        torch.testing.assert_close(machine.field(layer, states) + machine.biases[layer], sum(inputs) / len(inputs))


def mixed_table(seed):
    """Three clusters, in Gaussian, Bernoulli and one-of-K features."""
    layout, classes = Layout(gaussian=3, bernoulli=4, softmax=(3,)), torch.arange(300) % 3
    centres = torch.cat([torch.eye(3) * 4 - 4 / 3, Random(5).normal((3, 4)) * 3, torch.eye(3) * 4], dim=1)
    return Dataset.of(layout.sample(centres[classes], Random(seed)), layout), classes


@pytest.fixture(params=["up_down", "dbm"], scope="module")
def pretrained(request):
    extra = {"predictor": {"epochs": 30}} if request.param == "dbm" else {}
    settings, data = tuner_settings(request.param, epochs=30, batch_size=30, **extra), mixed_table(0)[0]
    layers = [layer_settings("rbm", units, epochs=30, batch_size=30) for units in (8, 6)]
    return settings, pretrain(resolve(layers, settings, data.layout, data.rows), data, seed=0)


def test_without_labels_it_raises_the_likelihood_and_does_not_predict(pretrained):
    (settings, stack), rows = pretrained, mixed_table(1)[0].head(300)
    tuned = fine_tune(settings, stack, mixed_table(0)[0], Labels(torch.full((300,), torch.nan), numbered(3)), seed=0)
    before, after = (exact.log_likelihood(net, rows).mean() for net in (net_of(model_of(*stack.layers)), tuned.net))
    assert after > before
    with pytest.raises(InputError, match="can't predict"):
        tuned.predict(rows)


def test_it_classifies_and_samples_by_class_from_a_few_labels(pretrained):
    (settings, stack), (data, classes), (fresh, _) = pretrained, mixed_table(0), mixed_table(1)
    labels = Labels(torch.where(torch.arange(300) < 60, classes, torch.nan), numbered(3))
    tuned = fine_tune(settings, stack, data, labels, seed=0)
    assert (tuned.predict(fresh.head(300)).argmax(dim=1) != classes).float().mean() < 0.05
    samples = sample(SimpleNamespace(stack=stack, tuned=tuned), 200, label=1, steps=100)
    assert (samples[:, :3].argmax(dim=1) == 1).float().mean() > 0.5


def test_up_down_keeps_the_class_shares_of_all_rows_and_not_of_the_labelled_ones():
    table, classes = mixed_table(0)
    rows = torch.cat([torch.arange(300), torch.arange(0, 300, 3).repeat(2)])  # 60% are in the first class
    data = table.subset(rows)
    labels = Labels(torch.where(torch.arange(500) < 60, classes[rows], torch.nan), numbered(3))
    settings = tuner_settings("up_down", epochs=30, batch_size=30)
    layers = [layer_settings("rbm", units, epochs=30, batch_size=30) for units in (8, 6)]
    stack = pretrain(resolve(layers, settings, data.layout, data.rows), data, seed=0)
    tuned = fine_tune(settings, stack, data, labels, seed=0)
    assert tuned.class_shares.tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


def test_it_regresses(pretrained):
    (settings, stack), (data, classes), (fresh, _) = pretrained, mixed_table(0), mixed_table(1)
    tuned = fine_tune(settings, stack, data, Labels(classes - 1.0, numbered(0)), seed=0)
    assert (tuned.predict(fresh.head(300))[:, 0] - (classes - 1)).square().mean() < 0.1


@pytest.mark.parametrize("binarize", [False, True])
def test_dreams_are_grey_only_when_the_data_stays_grey(binarize, monkeypatch):
    dreams, data = [], Dataset.of(Random().uniform((20, 4)), Layout(bernoulli=4))
    monkeypatch.setattr(UpDownStep, "sleep", lambda step, states: dreams.append(states[0]))
    stack = pretrain([layer_settings("rbm", 3, epochs=1, binarize=binarize)] * 2, data, seed=0)
    fine_tune(tuner_settings("up_down", epochs=1), stack, data, None, seed=0)
    assert bool(dreams[0].frac().any()) != binarize


@pytest.mark.parametrize(
    ("kind", "layers", "message"),
    [
        ("dbm", [("rbm", {})], "two or more layers"),
        ("dbm", [("rbm", {}), ("autoencoder", {})], "layer 2 is `autoencoder`"),
        ("up_down", [("rbm", {"hidden": "rectified"})], "layer 1 has rectified hidden units"),
        ("up_down", [("rbm", {}), ("rbm", {"visible": "gaussian"})], "layer 2 has Gaussian visible units"),
    ],
)
def test_a_stack_that_is_no_binary_belief_net_is_refused(kind, layers, message):
    with pytest.raises(InputError, match=message):
        resolve(
            [layer_settings(k, 4, **options) for k, options in layers], tuner_settings(kind), Layout(bernoulli=4), 9
        )
