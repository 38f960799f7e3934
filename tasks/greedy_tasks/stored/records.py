"""What the store's manifests hold, and the small references that tasks pass to each other."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from greedy_core.config import is_unset
from greedy_infra.store import Blob, Manifest, Stored, Tree, digest_of

Json = dict[str, Any]


class DataRecord(Manifest, frozen=True):
    """A spec's data, split and preprocessed."""

    kind: ClassVar[str] = "data"
    files: Tree


class Trained(Manifest, frozen=True):
    weights: Blob
    inputs: Json  # what the key is the hash of
    history: list[Json]
    warnings: list[str]


class LayerRecord(Trained, frozen=True):
    kind: ClassVar[str] = "layers"


class TunedRecord(Trained, frozen=True):
    kind: ClassVar[str] = "tuned"


class FoldsRecord(Trained, frozen=True):
    """A cross-validation. Its `weights` are the out-of-fold predictions; the folds' models are not kept."""

    kind: ClassVar[str] = "folds"


class DetectorRecord(Trained, frozen=True):
    kind: ClassVar[str] = "detectors"


class DatasetRecord(Manifest, frozen=True):
    """The training rows as some layer outputs them. It may be evicted at any time."""

    kind: ClassVar[str] = "datasets"
    files: Tree


class ReportRecord(Manifest, frozen=True):
    kind: ClassVar[str] = "reports"
    page: Blob
    metrics: dict[str, float]


class RecentRecord(Manifest, frozen=True):
    """The inputs of the latest run of one name, so that `plan` can say what has changed."""

    kind: ClassVar[str] = "recent"
    layers: list[Json]
    finetune: Json | None = None


class HarmRecord(Manifest, frozen=True):
    """The disturbances that some labels show to be harmful, each with a phrase that says how much."""

    kind: ClassVar[str] = "harm"
    harmful: dict[str, str]


class Data(Stored, frozen=True):
    """Training data in the store. With `hidden`, a share of its labels or rows is kept back for validation."""

    key: str
    digest: str
    labels_digest: str | None
    hidden: Literal["labels", "rows"] | None = None


@dataclass(frozen=True)
class StoredRows:
    """Names the training rows as they come out of some encoders. With no encoders, they are the prepared data."""

    data: Data
    seed: int
    encoders: tuple[str, ...] = ()  # digests, from the first layer up

    def then(self, *encoders: str) -> "StoredRows":
        return replace(self, encoders=(*self.encoders, *encoders))

    @property
    def below(self) -> "StoredRows":
        """The rows that went into the top encoder."""
        return replace(self, encoders=self.encoders[:-1])

    @property
    def key(self) -> str:
        return digest_of({"data": self.data.digest, "encoders": self.encoders, "seed": self.seed})


class Job(Stored, frozen=True):
    """Training to do on top of the encoders `below`: one layer, the fine-tuning, or the folds that score it."""

    data: Data
    below: tuple[str, ...]  # digests, from the first layer up
    settings: Json
    seed: int
    version: int  # of the learner or fine-tuner
    uses_labels: bool
    start: str | None = Field(None, exclude_if=is_unset)  # the digest of the encoder that a warm start begins from

    @property
    def rows(self) -> StoredRows:
        return StoredRows(self.data, self.seed, self.below)

    @property
    def inputs(self) -> Json:
        """All that the result depends on. Names and what sits above stay out."""
        return {
            "data": self.data.digest,
            "labels": self.data.labels_digest if self.uses_labels else None,
            "below": list(self.below),
            "settings": self.settings,
            "seed": self.seed,
            "version": self.version,
            **self.model_dump(include={"start"}),
        }

    @property
    def key(self) -> str:
        return digest_of(self.inputs)


class Parts(Stored, frozen=True):
    """A model, as the things in the store that it is made of."""

    data: Data
    layers: tuple[LayerRecord, ...]
    tuned: TunedRecord | None = None
    folds: FoldsRecord | None = None
    detector: DetectorRecord | None = None

    @property
    def encoders(self) -> tuple[str, ...]:
        return tuple(layer.weights.digest for layer in self.layers)

    @property
    def trained(self) -> tuple[Trained, ...]:
        return (*self.layers, *filter(None, [self.tuned, self.detector]))

    @property
    def weights(self) -> list[str]:
        return [part.weights.digest for part in self.trained]

    @property
    def warnings(self) -> list[str]:
        return [warning for part in self.trained for warning in part.warnings]
