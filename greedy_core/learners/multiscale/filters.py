"""Short filters whose taps lie some steps apart, and the k-means that learns them."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, normalize

from ...features.whitening import Whitening
from ...randomness import Random

TAPS = 9
PATCHES = 4000  # at each scale


def responses_of(signal: Tensor, filters: Tensor, dilation: int) -> Tensor:
    """Each filter's response at every step, as [rows, filters, steps]. Beyond its ends, a signal keeps its value."""
    steps = signal.shape[2]
    reach = dilation * (TAPS // 2)
    padded = signal[:, :, torch.arange(-reach, steps + reach, device=signal.device).clamp(0, steps - 1)]
    kernel = filters.reshape(len(filters), -1, 1, TAPS)
    return conv2d(padded.unsqueeze(2), kernel, dilation=(1, dilation)).flatten(2)


def patches_of(signal: Tensor, dilation: int, random: Random) -> Tensor:
    """Random patches, as [patches, channels × taps], with no level and with their contrast nearly evened out."""
    rows = random.integers(len(signal), [PATCHES, 1])
    steps = random.integers(signal.shape[2] - dilation * (TAPS - 1), [PATCHES, 1]) + dilation * torch.arange(TAPS)
    patches = signal[rows, :, steps].transpose(1, 2)
    patches = (patches - patches.mean(dim=2, keepdim=True)).flatten(1)
    contrast = patches.norm(dim=1, keepdim=True)
    return patches / (contrast + 0.3 * contrast.mean() + 1e-12)


def centroids(patches: Tensor, count: int, iterations: int, random: Random) -> Tensor:
    """Spherical k-means on the whitened patches. The filters have the whitening folded in, and ignore any level."""
    whitening = Whitening.fit(patches, floor=0.1)
    whitened = whitening.stretch(patches)
    centroids = normalize(random.normal([count, patches.shape[1]]))
    for _ in range(iterations):
        matches = whitened @ centroids.T
        nearest = matches.abs().argmax(dim=1)
        centroids = normalize((1e-3 * centroids).index_add(0, nearest, whitened * matches.gather(1, nearest[:, None])))
    filters = (whitening.stretch(centroids) if iterations else centroids).unflatten(1, (-1, TAPS))
    return normalize((filters - filters.mean(dim=2, keepdim=True)).flatten(1))
