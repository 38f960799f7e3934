"""The common meanings of a data set's words, and how nearly each occurs in a text.

A text's mean token blurs what its single words say, and a tag often rests on one word.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...randomness import Random

MOST_TOKENS = 60_000
ITERATIONS = 10
THRESHOLD = 0.4  # of the cosine, below which a word is taken to mean something else
SHARE = 2.5  # of the variance, beside that of the text's own code


def meanings_of(tokens: Sequence[Tensor], count: int, random: Random) -> Tensor:
    """Spherical k-means on the tokens of some texts. With fewer tokens than `count`, some meanings repeat."""
    points = normalize(torch.cat(list(tokens)))
    points = points[random.uniform([len(points)]).argsort()[:MOST_TOKENS]]
    centroids = points[torch.arange(count) % len(points)]
    for _ in range(ITERATIONS):
        nearest = torch.cat([(part @ centroids.T).argmax(dim=1) for part in points.split(4096)])
        centroids = normalize((1e-3 * centroids).index_add(0, nearest, points))
    return centroids


def matches(tokens: Tensor, meanings: Tensor) -> Tensor:
    """For a text's [tokens, units], how well its best token matches each meaning."""
    if not len(tokens):
        return torch.zeros(len(meanings))
    return ((normalize(tokens) @ meanings.T).amax(dim=0) - THRESHOLD).relu()


def gain_for(found: Tensor, codes: Tensor) -> Tensor:
    """The factor that gives some texts' matches their share beside those texts' codes."""
    wanted, variance = (part.var(dim=0, correction=0).sum() for part in (codes, found))
    return (SHARE * (wanted + 1e-6) / (variance + 1e-6)).sqrt()
