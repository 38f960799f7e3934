"""The convolutional RBM and its belief net, against enumeration of an energy that is written out with loops."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import conv_transpose2d
from torch.testing import assert_close

from greedy_core import generative
from greedy_core.datasets.dataset import Dataset
from greedy_core.errors import InputError
from greedy_core.features.layout import Layout
from greedy_core.finetune import fine_tune
from greedy_core.learners import load_layer
from greedy_core.learners.convolution import as_applied
from greedy_core.learners.rbm.convolutional import ConvolutionalStep
from greedy_core.randomness import Random
from greedy_core.report.projections import projected
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain, resolve, train_layer
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training import native
from greedy_core.training.kernels import Kernels, KeyedKernels
from tests.support.boltzmann import model_of, numbers, random_rbm
from tests.support.toy import all_states, killed_and_resumed, layer_settings, tuner_settings

LINE = Layout(bernoulli=4, shape=(4, 1))  # three positions, so that pools of two need a margin
SQUARE = Layout(bernoulli=9, shape=(3, 3, 1))
CHANNELS = Layout(bernoulli=6, shape=(3, 2))


def settings_of(units, patch, pool, **options):
    return layer_settings("rbm", units, patch=patch, pool=pool, pooling="probabilistic", **options)


def tiny(layout, units=2, pool=2, seed=0, **options):
    random = Random(seed)
    applied = as_applied(as_applied(settings_of(units, 2, pool, **options)).resolve(layout, 100))
    layer = applied.initial(layout, torch.full([2, layout.width], 0.5), random, None)
    return layer.with_tensors({name: random.normal(tensor.shape) for name, tensor in layer.tensors.items()})


def hidden_states(layer):
    """Every state with at most one unit on in each block, as [states, down, pool, across, pool, maps]."""
    (down, across), (tall, wide) = layer.blocks.pooled, layer.blocks.patches.pool
    options = torch.cat([torch.zeros(1, tall * wide), torch.eye(tall * wide)])
    choices = torch.tensor(list(itertools.product(range(len(options)), repeat=down * across * len(layer.bias))))
    return options[choices].reshape(-1, down, across, len(layer.bias), tall, wide).permute(0, 1, 4, 2, 5, 3)


def log_weights(layer, visible, hidden):
    """−E(v, h) for every pair, as [visible, hidden]. These inputs' margins are all at the far end."""
    height, width, channels = layer.layout.grid
    pictures = visible.reshape(-1, height, width, channels)
    maps = hidden.reshape(len(hidden), *layer.blocks.positions, -1)
    filters = layer.weight.reshape(len(layer.bias), *layer.blocks.patches.window, channels)
    total = (visible @ layer.visible_bias - layer.layout.base_energy(visible))[:, None]
    total = total + maps.sum(dim=(1, 2)) @ layer.bias
    for y, x, dy, dx in itertools.product(*map(range, (*maps.shape[1:3], *filters.shape[1:3]))):
        if y + dy < height and x + dx < width:
            total = total + pictures[:, y + dy, x + dx] @ filters[:, dy, dx].T @ maps[:, y, x].T
    return total


def joint(layer):
    visible, hidden = all_states(layer.layout.width), hidden_states(layer)
    table = log_weights(layer, visible, hidden)
    return visible, hidden, (table - table.logsumexp(dim=(0, 1))).exp()


def below_given_pools(layer):
    """P(visible state | pooling units' state), as [visible, pools]."""
    _, hidden, table = joint(layer)
    pools = numbers(hidden.sum(dim=(2, 4)).flatten(1))
    by_pools = torch.zeros(len(table), 2**layer.output_layout.width).index_add(1, pools, table)
    return by_pools / by_pools.sum(dim=0)


def distance(samples, expected):
    seen = numbers(samples).bincount(minlength=len(expected)) / len(samples)
    return float((seen - expected).abs().sum() / 2)


@pytest.mark.parametrize("layout", [LINE, SQUARE, CHANNELS], ids=str)
def test_conditionals_and_free_energy_match_enumeration(layout):
    layer = tiny(layout)
    visible, hidden, table = joint(layer)
    assert_close(layer.free_energy(visible), -log_weights(layer, visible, hidden).logsumexp(dim=1))
    posterior = table / table.sum(dim=1, keepdim=True)
    assert_close(layer.hidden_mean(layer.hidden_input(visible)).flatten(1), posterior @ hidden.flatten(1))
    assert_close(layer.encode(visible), posterior @ hidden.sum(dim=(2, 4)).flatten(1))
    assert_close(layer.visible_input(hidden).sigmoid(), (table / table.sum(dim=0)).T @ visible)


def test_the_free_energy_of_gaussian_input_matches_enumeration():
    layer, rows = tiny(Layout(gaussian=4, shape=(4, 1))), Random(3).normal([20, 4])
    assert_close(layer.free_energy(rows), -log_weights(layer, rows, hidden_states(layer)).logsumexp(dim=1))


@pytest.mark.parametrize("layout", [LINE, SQUARE, CHANNELS], ids=str)
def test_persistent_chains_give_the_gradient_of_the_likelihood(layout):
    layer, count = tiny(layout, persistent=True, gibbs_steps=40, sparsity_cost=0, batch_size=20_000), 20_000
    data = Random(4).bernoulli(torch.full([count, layout.width], 0.3))
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in layer.tensors.items()}
    marginal = log_weights(layer.with_tensors(leaves), all_states(layout.width), hidden_states(layer)).logsumexp(dim=1)
    marginal.log_softmax(dim=0)[numbers(data)].mean().backward()

    step = ConvolutionalStep(layer, Kernels(), count)
    step(data, torch.arange(count), 0)
    found = {name: gradient / count for name, gradient in step.optimiser.gradients.items()}
    found["visible_bias"] /= torch.tensor(layer.blocks.positions).prod()
    assert_close(found, {name: leaf.grad for name, leaf in leaves.items()}, atol=0.03, rtol=0)


def test_the_compiled_pass_equals_the_plain_one():
    library = native.build(torch.float32)
    total, bias = 20 * Random(0).normal([5, 2, 3, 4, 2, 19]), Random(1).normal([19])
    plain, fused = total.clone(), total.clone()
    drawn = KeyedKernels(torch.float32).block_sample(plain, bias)
    assert torch.equal(native.NativeKernels(library, torch.float32).block_sample(fused, bias), drawn)
    assert_close(fused, plain)


@pytest.mark.parametrize("channels", [1, 3, 9])
def test_the_way_down_is_a_transposed_convolution(channels):
    layer = tiny(Layout(gaussian=35 * channels, shape=(5, 7, channels)), units=3)
    hidden = Random(1).normal([2, 2, 2, 3, 2, 3])
    kernel = layer.weight.reshape(3, 2, 2, channels).permute(0, 3, 1, 2)
    expected = conv_transpose2d(hidden.reshape(2, 4, 6, 3).permute(0, 3, 1, 2), kernel).permute(0, 2, 3, 1)
    assert_close(layer.blocks.down(hidden, layer.weight), expected.flatten(1))


def test_one_layers_samples_and_fillings_have_its_frequencies():
    layer = tiny(LINE)
    visible, _, table = joint(layer)
    assert distance(generative.sample(model_of(layer), 6000, steps=60), table.sum(dim=1)) < 0.03
    given = torch.tensor([[1.0, 0, 0, 0]]), torch.tensor([[True, False, False, False]])
    posterior = table.sum(dim=1) * visible[:, 0]
    assert distance(generative.sample(model_of(layer), 6000, given=given, steps=60), posterior / posterior.sum()) < 0.03


@pytest.mark.parametrize("top_is_dense", [False, True])
def test_a_stacks_samples_have_its_frequencies(top_is_dense):
    first = tiny(LINE)
    top = random_rbm(first.output_layout, 3) if top_is_dense else tiny(first.output_layout, pool=1, seed=1)
    expected = below_given_pools(first) @ (-top.free_energy(all_states(4))).softmax(dim=0)
    assert (expected - joint(first)[2].sum(dim=1)).abs().sum() / 2 > 0.1  # so the top is seen to matter
    assert distance(generative.sample(model_of(first, top), 6000, steps=100), expected) < 0.03


def bars(count=600):
    """Pictures of 8 × 8 with a thick bar, which lies across in class 0 and down in class 1."""
    random = Random(0)
    classes, places = torch.arange(count) % 2, 2 * random.integers(4, [count])
    lines = (torch.arange(8) // 2 * 2 == places[:, None]).float()
    pictures = torch.where(classes[:, None, None] == 0, lines[:, :, None], lines[:, None, :])
    return Dataset.of(pictures.flatten(1), Layout(bernoulli=64, image=(8, 8, 1))), Labels(classes.float(), numbered(2))


@pytest.fixture(scope="module")
def trained():
    data, labels = bars()
    dense = [layer_settings("rbm", units, epochs=30, persistent=units > 100) for units in (48, 500)]
    stack = pretrain([settings_of(8, 3, 2, epochs=30), *dense], data, seed=0)
    return SimpleNamespace(
        stack=stack,
        tuned=fine_tune(tuner_settings("up_down", epochs=100, learning_rate=0.01), stack, data, labels, seed=0),
    )


def test_a_trained_net_draws_the_class_that_is_asked_for(trained):
    data, labels = bars()
    rows = data.head(600)
    for label in (0, 1):
        nearest = torch.cdist(generative.sample(trained, 100, label=label, steps=50), rows).argmin(dim=1)
        assert (labels.values[nearest] == label).float().mean() > 0.7


@pytest.mark.parametrize("depth", [2, 3])
def test_a_trained_net_mends_and_reconstructs_pictures(trained, depth):
    model = trained if depth == 3 else model_of(*trained.stack.layers[:depth])
    rows = bars()[0].head(40)
    known = torch.ones(8, 8, dtype=torch.bool)
    known[2:6, 2:6] = False
    known = known.flatten()
    filled = generative.sample(model, 40, given=(rows * known, known[None]), notes=[])
    assert torch.equal(filled[:, known], rows[:, known])
    assert (filled - rows)[:, ~known].square().mean() < 0.4 * rows.var()
    assert ((model.tuned or model.stack).reconstruct(rows) - rows).square().mean() < 0.4 * rows.var()


def test_the_sparsity_target_pulls_at_the_biases_alone():
    def gradients(cost):
        layer = tiny(SQUARE, sparsity=0.05, sparsity_cost=cost)
        step = ConvolutionalStep(layer, Kernels(), 512)
        excess = (layer.hidden_mean(layer.hidden_input(all_states(9))) - 0.05).reshape(-1, 2).sum(dim=0)
        step(all_states(9), torch.arange(512), 0)
        return step.optimiser.gradients, excess

    (free, excess), (pulled, _) = gradients(0), gradients(2)
    assert_close(pulled, free | {"bias": free["bias"] - 2 * excess}, atol=1e-2, rtol=0)


def test_an_upper_unit_is_projected_as_the_filter_that_it_listens_to():
    first = tiny(Layout(bernoulli=49, image=(7, 7, 1)))
    top = tiny(first.output_layout, units=1)
    weight = torch.zeros(1, 2, 2, 2)
    weight[0, 1, 0, 1] = 1  # the second map, one block down
    expected = torch.zeros(5, 5)
    for down, across in itertools.product([2, 3], [0, 1]):
        expected[down : down + 2, across : across + 2] += first.weight[1].reshape(2, 2)
    assert_close(projected([first, top.with_tensors({"weight": weight.flatten(1)})])[0, :, :, 0], expected)


def test_it_resumes_bit_for_bit_and_is_stored_whole():
    data = bars(100)[0]

    def fit(session=None):
        return train_layer(settings_of(4, 3, 4, epochs=3, persistent=True), data, seed=0, session=session)

    layer, _ = killed_and_resumed(fit, fatal=2)
    assert layer.to_bytes() == fit().to_bytes()
    assert torch.equal(load_layer(layer.to_bytes()).encode(data.head(5)), layer.encode(data.head(5)))


@pytest.mark.parametrize(
    ("layer", "tuner", "cause"),
    [
        ({"patch": None}, "linear", "`pooling` needs `patch`"),
        ({"hidden": "linear"}, "linear", "`hidden` can't go with"),
        ({"pool": 2, "sparsity": 0.3}, "linear", "out of reach"),
        ({}, "up_down", "Add one with no `patch`"),
        ({}, "dbm", "is convolutional"),
    ],
)
def test_what_cannot_work_is_refused_before_training(layer, tuner, cause):
    layers = [{"kind": "rbm", "units": 2, "patch": 2, "pooling": "probabilistic"} | layer]
    with pytest.raises(InputError, match=cause):
        spec = parse_spec({"name": "a", "data": {"train": "a.npy"}, "layers": layers, "finetune": {"kind": tuner}})
        resolve(spec.layers, spec.finetune, SQUARE, 100, 100)


def test_it_has_no_likelihood():
    with pytest.raises(InputError, match="no estimate of its likelihood"):
        generative.log_likelihood(model_of(tiny(LINE)), all_states(4))
