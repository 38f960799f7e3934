"""What the units of a convolutional deep belief network stand for, projected down to its input."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import conv_transpose2d

from ..drawing.parts import Picture
from ..features.preprocess import Preprocessor
from ..generative.source import convolutional_rbms, dense_rbms
from ..learners.base import Layer
from ..learners.rbm.convolutional import ConvolutionalRBM
from ..modalities import modality_of
from ..stack import Stack

SHOWN_UNITS = 48


def projection_pictures(stack: Stack, preprocessor: Preprocessor, lowest: int = 1) -> list[Picture]:
    """A picture for each RBM from the `lowest` up, if the first is convolutional."""
    convolutions = convolutional_rbms(stack.layers)
    rbms = [*convolutions, *dense_rbms(stack.layers)] if convolutions else []
    modality = modality_of(preprocessor.layout)
    pictures = []
    for depth in range(lowest, len(rbms) + 1):
        patterns = projected(rbms[:depth])
        caption = f"Layer {depth}: what {len(patterns)} of its {len(rbms[depth - 1].weight):,} units stand for"
        pictures.append(modality.show_filters(patterns, caption, preprocessor))
    return [picture for picture in pictures if picture]


def projected(layers: Sequence[Layer]) -> Tensor:
    """The top layer's strongest units, as sums of the filters below them: [units, down, across, channels]."""
    *lower, top = layers
    strongest = top.weight.norm(dim=1).argsort(descending=True, stable=True)[:SHOWN_UNITS]
    patterns = top.weight[strongest]
    if isinstance(top, ConvolutionalRBM):
        patterns = patterns.reshape(len(patterns), *top.blocks.patches.window, -1)
    for layer in reversed(lower):
        patterns = _through_filters(patterns, layer) if isinstance(layer, ConvolutionalRBM) else patterns @ layer.weight
    return patterns


def _through_filters(patterns: Tensor, layer: ConvolutionalRBM) -> Tensor:
    """Each pooling unit's weight goes to every hidden unit of its block."""
    patches = layer.blocks.patches
    if patterns.ndim == 2:
        patterns = patterns.reshape(len(patterns), *layer.blocks.pooled, -1)
    filters = layer.weight.reshape(len(layer.weight), *patches.window, -1).permute(0, 3, 1, 2)
    hidden = patterns.repeat_interleave(patches.pool[0], dim=1).repeat_interleave(patches.pool[1], dim=2)
    return conv_transpose2d(hidden.permute(0, 3, 1, 2), filters).permute(0, 2, 3, 1)
