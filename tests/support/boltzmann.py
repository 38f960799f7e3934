"""Tiny random models, and their exact distributions written out from the energies alone."""

from itertools import pairwise
from types import SimpleNamespace

import torch
from torch.nn.functional import logsigmoid

from greedy_core.features.layout import Layout
from greedy_core.learners.rbm import RBM, RBMSettings
from greedy_core.randomness import Random
from greedy_core.stack import Stack
from greedy_core.task import numbered
from tests.support.toy import all_states


def random_rbm(layout, units, seed=0, scale=1.5, **options):
    random = Random(seed)
    shapes = {"weight": (units, layout.width), "bias": (units,), "visible_bias": (layout.width,)}
    tensors = {name: random.normal(shape) * (scale if name == "weight" else 0.5) for name, shape in shapes.items()}
    return RBM(RBMSettings(kind="rbm", units=units, **options), layout, tensors)


def random_stack(*widths, scale=1.5):
    pairs = enumerate(pairwise(widths))
    return Stack(tuple(random_rbm(Layout(bernoulli=below), above, seed, scale) for seed, (below, above) in pairs))


def model_of(*layers):
    return SimpleNamespace(stack=Stack(layers), tuned=None)


def random_tuned(settings, stack, classes, scale=1.0):
    """A fine-tuned model with random weights, so that recognition and generation disagree."""
    task = None if classes is None else numbered(classes)
    random, start = Random(7), settings.net(stack, task).tensors()
    tensors = {name: tensor + scale * random.normal(tensor.shape) / 2 for name, tensor in start.items()}
    return SimpleNamespace(stack=stack, tuned=settings.restore(stack, task, tensors))


def joint(net):
    """P(visible state, target) of an all-binary net, as [states, targets], by multiplying out every table."""
    machine = net.machine
    states = [all_states(len(bias)) for bias in machine.biases]
    if machine.labelled:
        states[-1] = torch.eye(len(machine.biases[-1]))
    table = torch.diag((states[-1] @ machine.biases[-1]).exp())
    for layer in reversed(range(len(machine.weights))):
        pair = states[layer] @ machine.weights[layer].T @ states[layer + 1].T
        table = (pair + (states[layer] @ machine.biases[layer])[:, None]).exp() @ table
    for layer in reversed(net.directed):
        above, below = (all_states(width) for width in layer.decoder.shape)
        logits = above @ layer.decoder + layer.visible_bias
        table = (below @ logsigmoid(logits).T + (1 - below) @ logsigmoid(-logits).T).exp() @ table
    return (table if machine.labelled else table.sum(dim=1, keepdim=True)) / table.sum()


def numbers(rows):
    """Each binary row's place in `all_states`."""
    return (rows @ 2.0 ** torch.arange(rows.shape[1]).flip(0)).long()


def draw_rows(net, count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    chosen = torch.multinomial(joint(net).sum(dim=1), count, replacement=True, generator=generator)
    return all_states(net.visible.layout.width)[chosen]
