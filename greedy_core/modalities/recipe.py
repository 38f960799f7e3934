"""What `greedy init` finds in some data, and what a modality proposes for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ..disturbances.named import Disturbances
from ..features.layout import Layout
from ..task.base import Task
from ..task.labels import Labels

Settings = dict[str, Any]  # as a spec has them


@dataclass(frozen=True)
class Survey:
    """What one look at the data found."""

    rows: int
    layout: Layout
    ids: list[str]  # columns that look like ids, the likeliest first
    texts: list[str]  # columns that look like free text
    notes: list[str]
    shape: tuple[int, ...]  # of a row, if it came in an array or is a whole series
    left_out: Sequence[str] = ()  # columns that are no part of a series
    labelled: int = 0
    target: Task | None = None
    group: str | None = None  # a column that data.group should name
    stretches: int | None = None  # of a sequence, the runs of readings with one label
    clock: str | None = None  # a column that data.sequence.time should name
    window: int | None = None  # of a sequence, if the user has set it
    whole: int | None = None  # the window that holds any recording, if each has one label
    labelled_rows: Callable[[], tuple[Tensor, Labels]] | None = None  # reads the features of a few hundred
    harmful_among: Callable[[Disturbances], Sequence[str]] = lambda disturbances: ()  # those that change the labels

    @property
    def mostly_unlabelled(self) -> bool:
        return self.labelled <= self.rows / 2


@dataclass(frozen=True)
class Proposal:
    """A value for the spec, and the comment that is written beside it."""

    value: Any
    reason: str = ""


@dataclass(frozen=True)
class Recipe:
    layers: Proposal
    finetune: Proposal
    data: dict[str, Proposal] = field(default_factory=dict)  # more keys of `data`
    suits_hub: bool = False  # whether to mention `--hub`


HEAD = Proposal({"kind": "self_training"}, "a linear head, which also learns from any rows that have no label")
BACKPROP = Proposal({"kind": "backprop"})
LINEAR = {"kind": "linear"}
WIDEST = 2048
RESTORES_MASKED = "each learns to restore masked values"


def network_tuner(survey: Survey) -> Proposal:
    """The fine-tuner for dense layers."""
    if survey.mostly_unlabelled:
        return Proposal({"kind": "semi_supervised"}, "keeps learning from the rows that have no label")
    return BACKPROP


def dense_units(survey: Survey) -> int:
    if survey.rows < 1_000:
        return 128
    return 256 if survey.rows < 10_000 or survey.layout.width < 200 else 512


def dense_layers(survey: Survey, below: Sequence[Settings]) -> list[Settings]:
    """A wide layer of centroids, which suits a linear head, and layers that a network can tune."""
    if below and below[-1]["kind"] == "kmeans":
        return []
    units = dense_units(survey)
    centroids = {"kind": "kmeans", "units": min(WIDEST, max(16, survey.rows // 2)), "epochs": 10}
    noise = {"noise": "swap"} if survey.layout.sources and not below else {}
    return [centroids, {"kind": "autoencoder", "units": units, **noise}, {"kind": "rbm", "units": units}]


def variations(usual: Sequence[Settings], below: Sequence[Settings], changes: Sequence[Settings]) -> list[Settings]:
    """The recipe's layer for the next depth, with twice its units, and with each of the changes."""
    if len(below) >= len(usual) or any(layer["kind"] == "hub" for layer in below):
        return []
    layer = usual[len(below)]
    wider = [{"units": 2 * layer["units"]}] if "units" in layer else []
    return [layer | change for change in ({}, *changes, *wider)]


def harmless(disturbances: Disturbances, survey: Survey, **stated: Any) -> Proposal:
    """Those of the disturbances that the labels don't rule out. The `stated` keys are written even when off."""
    harmful = survey.harmful_among(disturbances)
    reason = "changes that keep a label: remove any that don't"
    if harmful:
        reason += f". The labels rule out {', '.join(harmful)}"
    return Proposal(stated | disturbances.without(harmful).model_dump(exclude_defaults=True), reason)
