"""The one-layer learners, L."""

import json
from typing import Annotated

import safetensors.torch
from pydantic import Field, TypeAdapter

from ..errors import InputError
from ..features.layout import Layout
from .autoencoder import AutoencoderSettings
from .base import FORMAT, Layer
from .contrastive import ContrastiveSettings
from .convolution import as_applied
from .hub import HubSettings
from .kmeans import KMeansSettings
from .multiscale import MultiscaleSettings
from .ngrams import NGramSettings
from .rbm import RBMSettings
from .sparse_coding import SparseCodingSettings
from .supervised import SupervisedSettings

LayerSpec = Annotated[
    RBMSettings
    | AutoencoderSettings
    | SparseCodingSettings
    | SupervisedSettings
    | KMeansSettings
    | ContrastiveSettings
    | MultiscaleSettings
    | NGramSettings
    | HubSettings,
    Field(discriminator="kind"),
]
_SETTINGS: TypeAdapter[LayerSpec] = TypeAdapter(LayerSpec)


def load_layer(content: bytes) -> Layer:
    """The layer that `Layer.to_bytes` wrote."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])  # the library reads it only from files
    description = json.loads(header["__metadata__"]["greedy"])
    if description["format"] > FORMAT:
        raise InputError(f"This layer has format {description['format']}, from a newer release. Upgrade Greedy.")
    settings = _SETTINGS.validate_python(description["settings"])
    return as_applied(settings).build(Layout.model_validate(description["layout"]), safetensors.torch.load(content))
