"""The `hub` layer. Its tensors are the model's own files, so whatever holds the layer needs no network."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ...config import is_unset
from ...datasets.dataset import Dataset
from ...errors import InputError
from ...features.layout import Layout
from ...randomness import Random
from ...readers.notes import Notes
from ...training.device import CPU, choose_device
from ..base import MAX_UNITS
from ..embedding import Embedding, EmbeddingSettings
from ..ngrams import sample_texts
from . import words
from .files import fetch
from .memory import Memory
from .network import Network, PhotoNetwork, TextNetwork, load_network

KEPT_NETWORKS = 2  # a champion's and a challenger's
LEARNED = ("/meanings", "/gain")  # the tensors that are no files of the model
WORDY_CHARACTERS = 250_000  # of the texts that meanings are learned from
_networks: dict[str, Network] = {}  # by digest: a run opens its layer many times, and building one takes seconds
_building = Lock()


class HubSettings(EmbeddingSettings):
    version: ClassVar[int] = 2
    requirements: ClassVar[tuple[str, ...]] = ("transformers",)

    kind: Literal["hub"]
    model: str = Field(min_length=1, max_length=1000)  # a name on the hub, or a folder
    revision: str | None = Field(None, pattern=r"^\w[\w./-]*$", coerce_numbers_to_str=True)  # resolved to a commit
    digest: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")  # of the model's files
    units: int = Field(0, ge=0, le=MAX_UNITS)  # the model decides, and 0 says that it has not been asked
    words: int | None = Field(None, ge=1, le=MAX_UNITS, exclude_if=is_unset)  # meanings to learn from a text's tokens

    @property
    def code_width(self) -> int:
        return self.units + (self.words or 0)

    def resolve(self, layout: Layout, rows: int) -> Self:
        """Fetch the model, and pin what was fetched."""
        given = _what_rows_hold(layout)
        if self.words and given != "text":
            raise InputError("`words` is for text. Remove it.")
        if self.digest and self.units:
            return self
        published = fetch(self.model, self.revision)
        digest = self._checked(published.digest)
        network = _network(self.model, digest, lambda: published.files)
        if network.reads != given:
            raise InputError(f"{self.model} encodes {network.reads}, but the data is {given}. Choose a model for that.")
        units = network.units()
        if self.units not in (0, units):
            raise InputError(f"{self.model} has {units:,} units, not {self.units:,}. Remove `units`.")
        return self.model_copy(update={"revision": published.revision, "digest": digest, "units": units})

    def build(self, layout: Layout, tensors: dict[str, Tensor]) -> "Hub":
        return Hub(self, layout, tensors)

    def make(self, data: Dataset, seed: int) -> "Hub":
        published = fetch(self.model, self.revision)
        self._checked(published.digest)
        files = {name: content for name, content in published.files.items() if content}
        files["version"] = str(self.version).encode()  # what is built on a layer is reused by its tensors' digest
        tensors = {name: torch.frombuffer(bytearray(content), dtype=torch.uint8) for name, content in files.items()}
        layer = self.build(data.layout, tensors)
        return layer.with_words(data, seed) if self.words else layer

    def _checked(self, digest: str) -> str:
        if self.digest not in (None, digest):
            raise InputError(
                f"The files of {self.model} have the digest {digest}, not {self.digest}. "
                "They have changed, or differ between machines. Restore them, or run again with no `digest`."
            )
        return digest


@dataclass(frozen=True, eq=False)
class Hub(Embedding):
    settings: HubSettings
    memory: Memory | None = None
    device: torch.device = CPU  # where the model runs

    @property
    def network(self) -> Network:
        assert self.settings.digest is not None

        def files() -> dict[str, memoryview]:
            return {name: content.cpu().numpy().data for name, content in self.tensors.items() if name not in LEARNED}

        return _network(self.settings.model, self.settings.digest, files)

    @property
    def identity(self) -> list[str]:
        """All that its codes depend on."""
        learned = (self.tensors[name].numpy().tobytes() for name in LEARNED if name in self.tensors)
        return [str(self.settings.digest), *(hashlib.sha256(content).hexdigest() for content in learned)]

    def running_on(self, device: torch.device) -> Self:
        return replace(self, device=device)

    def with_words(self, data: Dataset, seed: int) -> "Hub":
        """This layer, with the meanings of these rows' words."""
        network = self.network
        assert isinstance(network, TextNetwork) and self.settings.words is not None
        texts = [text for by_row in zip(*sample_texts(data, seed), strict=False) for text in by_row]
        texts = texts[: np.searchsorted(np.cumsum(list(map(len, texts))), WORDY_CHARACTERS) + 1]
        codes, tokens = zip(*network.codes_and_words([*texts, "a word"], choose_device(), torch.clone), strict=True)
        meanings = words.meanings_of(tokens, self.settings.words, Random(seed))
        gain = words.gain_for(torch.stack([words.matches(own, meanings) for own in tokens]), torch.stack(codes))
        return self.with_tensors(dict(zip(LEARNED, (meanings, gain), strict=True)))

    def encode(self, visible: Tensor) -> Tensor:
        if self.layout.texts:
            return self.beside_other_columns([self._codes(texts) for texts in self.texts(visible)], visible)
        assert self.layout.image is not None
        photos = (visible.cpu() * 255).round().to(torch.uint8).reshape(-1, *self.layout.image)
        return self._codes(list(photos.numpy())).to(visible.device)

    def patch_codes(self, visible: Tensor) -> list[Tensor]:
        """The photos' codes place by place at several depths, each as [rows, down, across, units]."""
        network = self.network
        assert self.layout.image is not None and isinstance(network, PhotoNetwork)
        by_photo = [network.patch_codes(photo, self.device) for photo in visible.unflatten(1, self.layout.image)]
        return [torch.stack(grids) for grids in zip(*by_photo, strict=True)]

    def anomaly(self, visible: Tensor) -> Tensor:
        raise InputError(
            "This model's only layer is `hub`, which has learned nothing of your data, so it can't tell what is "
            "unusual there. Add a layer above it, such as {kind: autoencoder, units: 128}."
        )

    def note(self, visible: Tensor, notes: Notes) -> None:
        for texts in self.texts(visible):
            network = self.network
            assert isinstance(network, TextNetwork)
            what = f"Texts were cut to the {network.most_tokens:,} tokens that {self.settings.model} reads"
            notes.tally(what, network.too_long(texts))

    def _codes(self, items: Sequence[Any]) -> Tensor:
        if not items:
            return torch.empty(0, self.settings.code_width)
        return self.memory.recall(items, self._encode_anew) if self.memory else self._encode_anew(items)

    def _encode_anew(self, items: Sequence[Any]) -> Tensor:
        network = self.network
        if not self.settings.words:
            return network.encode(items, self.device)
        assert isinstance(network, TextNetwork)
        meanings, gain = (self.tensors[name].cpu() for name in LEARNED)
        pairs = network.codes_and_words(items, self.device, lambda tokens: gain * words.matches(tokens, meanings))
        return torch.stack([torch.cat(pair) for pair in pairs])


def _what_rows_hold(layout: Layout) -> str:
    if layout.texts:
        return "text"
    if layout.image is None:
        raise InputError(
            "it encodes text or photos, and the data is neither. Give a column the type text in data.types, "
            "or remove the layer."
        )
    if layout.gaussian:
        raise InputError("it needs pixels from 0 to 1, or bytes (uint8) from 0 to 255. Save the photos so.")
    return "photos"


def _network(name: str, digest: str, files: Callable[[], Mapping[str, bytes | memoryview]]) -> Network:
    with _building:
        if digest not in _networks:
            if len(_networks) == KEPT_NETWORKS:
                del _networks[next(iter(_networks))]
            _networks[digest] = load_network(name, files())
        return _networks[digest]
