"""Fitting a detector. Each normal row is first scored by one that never saw it, and those scores set the alarms."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.folds import deal, later_stretches
from ..datasets.windows import Windows
from ..errors import InputError
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..modalities import modality_of
from ..randomness import Random, derive_seed
from ..stack import Stack
from ..task.anomaly import Anomaly
from ..task.labels import Labels
from ..training.device import CPU
from . import gaussians
from .alarms import USUAL_RATE
from .centres import Centres
from .detector import MAP, Checks, Detector, Scale, combined, distances_of, heat
from .gaussians import Gaussians
from .views import INPUT, StoredViews, Viewer

VERSION = 1  # raise it when the same rows would give another detector
FEWEST_ROWS = 10
FEWEST_GROUPS = 5  # with fewer recordings, later stretches are held out
FENCE = 3  # how far beyond the 90th percentile a score is a bad row's, in steps from the median to there
FAR = 10  # times the distance at that percentile, which a table's bad row must reach too
POINT_CELLS = 8_000_000  # of the points among which centres are found
PLANTED_CELLS = 2_000_000
PLANTED_ROWS = range(12, 101)
MOST_BAD_ROWS = 2000


class TooFewRows(InputError):
    """There is too little data to tell what is normal."""


@dataclass(frozen=True)
class Effort:
    most_rows: int
    most_cells: int  # of all the views of those rows
    most_cost: float  # the multiplications that encode them
    folds: int
    rows_a_centre: int
    members: int  # of each centre
    most_centres: int
    centre_cells: int


# Every model gets the quick detector. Its centres are coarse, so that it holds nothing close to any one row.
QUICK = Effort(2000, 2_000_000, 3e10, folds=1, rows_a_centre=4, members=10, most_centres=250, centre_cells=250_000)
THOROUGH = Effort(
    20_000, 2_000_000_000, 1e13, folds=5, rows_a_centre=1, members=4, most_centres=5000, centre_cells=2_000_000
)


@torch.no_grad()
def fit_detector(
    stack: Stack,
    data: Dataset,
    preprocessor: Preprocessor,
    *,
    seed: int,
    thorough: bool,
    labels: Labels | None = None,
    groups: Tensor | None = None,
    notes: list[str] | None = None,
    device: torch.device = CPU,
) -> Detector:
    """`labels` are of the task `anomaly`. Rows that they call bad are scored, and otherwise left out."""
    effort = THOROUGH if thorough else QUICK
    viewer = Viewer(stack, data.layout, by_place=thorough and modality_of(data.layout).has_places, device=device)
    heeded = _heeded(preprocessor)
    is_bad = torch.zeros(data.rows, dtype=torch.bool) if labels is None else labels.values == 1
    rows = _chosen((~is_bad).nonzero().flatten(), data, viewer, effort, seed)
    in_time = isinstance(data, Windows) and not (preprocessor.sequence and preprocessor.sequence.whole)
    splits = _splits(rows, data, groups, in_time, effort, seed)

    with TemporaryDirectory() as folder:
        viewed = StoredViews(data.subset(rows), viewer, heeded, Path(folder))
        fitter = _Fitter(viewed, data.layout, effort, in_time, seed)
        by_split = []
        for seen, held in splits:
            normals = fitter.fit(seen)
            by_split += [distances_of(views, normals) for views in viewed.chunks(held, normals)]
        distances = {name: torch.cat([part[name] for part in by_split]) for name in normals}
        scales = _scales(distances)
        scores = combined(distances, scales).scores
        scored = torch.cat([held for _, held in splits])
        is_stray = _strays(scores, distances, data.layout)
        if thorough:
            everything = torch.arange(len(rows))
            normals = fitter.fit(everything[~torch.isin(everything, scored[is_stray])])

    checks = Checks(rows[scored], scores, bad_scores=torch.empty(0))
    detector = Detector(viewer, heeded, normals, scales, scores[~is_stray].sort().values, checks, planted={})
    if not thorough:
        return detector
    clean = data.subset(rows[scored[~is_stray]])
    detector = _tried(detector, clean, data.subset(is_bad.nonzero().flatten()), viewed.width, seed)
    if notes is not None:
        notes += _notes(detector, int(is_stray.sum()), unused=int((~is_bad).sum()) - len(rows))
    return detector


def _tried(detector: Detector, clean: Dataset, bad: Dataset, width: int, seed: int) -> Detector:
    """The detector, with its scores for rows that are labelled bad, and for faults that are planted in clean ones."""
    count = min(max(PLANTED_CELLS // width, PLANTED_ROWS[0]), PLANTED_ROWS[-1])
    random = Random(derive_seed(seed, "faults"))
    faults = modality_of(clean.layout).planted_faults(clean.sample(count), clean.layout, random)
    planted = {fault: detector.score(spoilt) for fault, spoilt in sorted(faults.items())}
    some_bad = bad.subset(torch.arange(0, bad.rows, bad.rows // MOST_BAD_ROWS + 1))
    bad_scores = torch.cat([torch.empty(0), *map(detector.score, some_bad.chunks())])
    return replace(detector, planted=planted, checks=replace(detector.checks, bad_scores=bad_scores))


def _heeded(preprocessor: Preprocessor) -> Tensor:
    coding = preprocessor.coding
    if coding.kind != "table":
        return torch.ones(1)
    heeded = torch.ones(coding.layout.width)
    for column, positions in zip(coding.columns, coding.positions, strict=True):
        heeded[positions] = float(column.type != "date")
    return heeded.repeat(preprocessor.layout.width // len(heeded))


def _chosen(normal: Tensor, data: Dataset, viewer: Viewer, effort: Effort, seed: int) -> Tensor:
    """As many of the normal rows as the effort allows, in their order."""
    if len(normal) < FEWEST_ROWS:
        raise TooFewRows(f"Finding anomalies takes {FEWEST_ROWS} normal rows or windows, and there are {len(normal)}.")
    width = sum(view.numel() for view in viewer(data.head(1)).values())
    affordable = min(effort.most_cells // width, int(effort.most_cost / max(1, viewer.stack.cost)))
    count = min(effort.most_rows, max(200, affordable))
    return normal[Random(derive_seed(seed, "normal")).uniform([len(normal)]).argsort()[:count]].sort().values


def _splits(
    rows: Tensor, data: Dataset, groups: Tensor | None, in_time: bool, effort: Effort, seed: int
) -> list[tuple[Tensor, Tensor]]:
    """Places among the rows: those that a detector is fitted to, and those that it then scores."""
    groups = None if groups is None or len(groups[rows].unique()) < FEWEST_GROUPS else groups[rows]
    if in_time and groups is None:
        assert isinstance(data, Windows)
        splits = later_stretches(torch.from_numpy(data.cut.answers_from)[rows], data.cut.window, min(effort.folds, 2))
        if not all(len(seen) > 1 for seen, _ in splits):
            raise TooFewRows("The recording is too short to set alarms on. Give more, or lower data.sequence.window.")
        return splits
    everything = torch.arange(len(rows))
    folds = deal(Labels(torch.zeros(len(rows)), Anomaly(), groups), max(2, effort.folds), seed)
    return [(everything[~torch.isin(everything, fold.held)], fold.held) for fold in folds[: effort.folds]]


@dataclass(frozen=True)
class _Fitter:
    viewed: StoredViews
    layout: Layout  # of the rows
    effort: Effort
    in_time: bool
    seed: int

    def fit(self, rows: Tensor) -> dict[str, Centres | Gaussians]:
        """What is normal in each view of these rows."""
        return {name: self._normal(name, rows) for name in sorted(self.viewed.shapes)}

    def _normal(self, name: str, rows: Tensor) -> Centres | Gaussians:
        *places, features = self.viewed.shapes[name]
        chunks = (views[name] for views in self.viewed.chunks(rows, [name]))
        if places and features <= gaussians.MOST_FEATURES:
            return Gaussians.fit(chunks)
        random = Random(derive_seed(self.seed, name))
        share = POINT_CELLS / (len(rows) * math.prod(places) * features)
        flat = (chunk.reshape(-1, features) for chunk in chunks)
        points = torch.cat([part[random.uniform([len(part)]) < share] for part in flat])

        scale = torch.ones(features)
        if name == INPUT:
            scale = 1 / modality_of(self.layout).tolerances(points, self.layout, self.in_time)
        effort = self.effort
        count = min(len(points) // effort.rows_a_centre, effort.most_centres, effort.centre_cells // features)
        return Centres.fit(points, scale, max(1, count), effort.members, random)


def _scales(distances: dict[str, Tensor]) -> dict[str, Scale]:
    scales = {name: Scale.fit(values) for name, values in distances.items()}
    maps = heat(distances, scales)
    return scales if maps is None else scales | {MAP: Scale.fit(maps.exp().amax(dim=(1, 2)))}


def _strays(scores: Tensor, distances: dict[str, Tensor], layout: Layout) -> Tensor:
    """A mask of the rows that are so far out that they must be bad. They would raise the threshold past real faults."""
    high = scores.quantile(0.9)
    is_stray = scores > high + FENCE * (high - scores.median()).clamp(min=1)
    if modality_of(layout).is_tabular:  # a rare category or a sparse column puts honest rows beyond that fence
        first = next(iter(distances.values()))
        is_stray &= first > FAR * first.quantile(0.9).clamp(min=first.mean())
    return is_stray


def _notes(detector: Detector, strays: int, unused: int) -> list[str]:
    alarms = detector.alarms
    notes = []
    if alarms.usual_rate > USUAL_RATE:
        notes.append(
            f"Alarms are set for {alarms.usual_rate:.1%} false ones, since only {len(alarms.normal):,} normal "
            f"{alarms.unit} could be scored unseen. More would allow {USUAL_RATE:.0%}."
        )
    if unused:
        notes.append(f"What is normal was learned from a random sample, which leaves out {unused:,} {alarms.unit}.")
    if strays:
        notes.append(
            f"Training {alarms.unit} that lie far from all the others were taken to be bad, and left out: {strays:,}. "
            "The report shows the worst."
        )
    if missed := [fault for fault, share in detector.caught.items() if share < 0.5]:
        notes.append(f"Of the faults that the run planted, these mostly raised no alarm: {', '.join(missed)}.")
    return notes
