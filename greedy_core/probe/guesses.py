"""Guesses at unlabelled rows, and how far the labels' class shares may steer them."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

PRIOR_LABELS = 10  # added to each class's count: a few labels say little of a class's share
MOST_MOVED = 0.2  # of the rows; a head on few labels may be that far from the true shares of many classes
FEWER_TAGS = 0.95  # a wrong tag does more harm than a missing one
TAG_SHARPNESS = 2.5
MOST_LIFT = 3.0  # evening out multiplies or divides a class's probability by at most this


def sharpened(probabilities: Tensor) -> Tensor:
    return normalize(probabilities.square() + 1e-12, p=1)


def likely_tags(logits: Tensor, targets: Tensor) -> Tensor:
    """Nearly firm guesses at tags, cut off so that rows get about as many as the labelled rows have."""
    values = logits.flatten()
    middle = values.kthvalue(max(1, round(len(values) * (1 - FEWER_TAGS * float(targets.mean()))))).values
    return (TAG_SHARPNESS * (logits - middle)).sigmoid()


def class_shares(targets: Tensor, outputs: Tensor) -> Tensor:
    """The classes' shares of the unlabelled rows, given the labels' `targets` and a first head's `outputs` there.

    The labels' own shares are the better guide, unless the head clearly disagrees: people often label as many rows of
    each class, however rare it is.
    """
    classes = targets.shape[1]
    labelled = normalize(targets.sum(dim=0) + PRIOR_LABELS, p=1, dim=0)
    predicted = normalize(outputs.argmax(dim=1).bincount(minlength=classes) + 1.0, p=1, dim=0)
    rows_to_move = (labelled - predicted).abs().sum() / 2
    return labelled if rows_to_move <= MOST_MOVED * (1 - 1 / classes) else predicted


def evened(guesses: Tensor, shares: Tensor) -> Tensor:
    """Move the guesses towards these shares. Left alone, a class that gets ahead takes its neighbour's rows."""
    lift = torch.ones_like(shares)
    for _ in range(5):
        lift = (lift * shares / normalize(guesses * lift, p=1).mean(dim=0)).clamp(1 / MOST_LIFT, MOST_LIFT)
    return normalize(guesses * lift, p=1)
