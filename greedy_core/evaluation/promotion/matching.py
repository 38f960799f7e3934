"""Finding the champion's rows again among the challenger's: by id, by content, or by all but a few of their cells."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...readers.hashes import array_hashes
from ..scored import CLEAR_OUT_OF_FOLD
from .entrant import Entrant

NONE = -1
MOVED = 0.5  # standard deviations; less than this is drift, or rounding
REWRITTEN = 0.3  # the share of a column's cells that moved, over the share that would if it were shuffled
FEWEST_MOVED = 5
LEAST_MOVED = 0.03  # of the cells; fewer are corrections
MOST_SOUGHT = 300  # rows whose near copies are looked for
MOST_COLUMNS = 1000  # with more, a few rewritten ones don't matter
LEAD = 3  # a near copy shares so many nats more of a row than any other row does
COMMON = 0.15  # the share of rows that must have a near copy, beyond those that do by chance


@dataclass(frozen=True)
class Matching:
    """The two versions' evidence, as the champion's preprocessing has it. "Old" rows are the champion's."""

    champion: Entrant
    challenger: Entrant

    @cached_property
    def old(self) -> np.ndarray:
        evidence = self.champion.evidence
        if self.champion.model.preprocessor.photos:  # the new ones come by way of the challenger's size, so these do
            resized = [replace(sample, raw=self.challenger.readable(sample.raw)) for sample in evidence.samples]
            evidence = replace(evidence, samples=tuple(resized))
        return self.champion.features(evidence)

    @cached_property
    def new(self) -> np.ndarray:
        return self.champion.features(self.challenger.evidence)

    @cached_property
    def new_of_old(self) -> np.ndarray:
        """For each old row, the same one among the new, or NONE."""
        return _look_up(self._keys, self.challenger.evidence.is_labelled)

    @cached_property
    def old_of_new(self) -> np.ndarray:
        return _look_up([(new, old) for old, new in self._keys], self.champion.evidence.is_labelled)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The old rows that can't be mistaken for others, and the new row that each one is."""
        unmistakable = np.zeros(len(self.old), bool)
        for old, new in self._keys:
            unmistakable |= np.isin(old, _once(old)) & np.isin(old, _once(new))
        rows = np.flatnonzero(unmistakable)
        return rows, self.new_of_old[rows]

    @property
    def is_same_data(self) -> bool:
        old = self.champion.evidence
        new = self.challenger.evidence
        return (old.rows, old.labelled) == (new.rows, new.labelled) and bool((self.new_of_old != NONE).all())

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """Where each column's features are. Dates are left out, as they move on by themselves."""
        coding = self.champion.model.preprocessor.coding
        if coding.kind == "array":
            return {name: [position] for position, name in enumerate(coding.feature_names)}
        placed = zip(coding.columns, coding.positions, strict=True)
        return {column.name: positions for column, positions in placed if column.type != "date"}

    def rewritten(self, old_rows: np.ndarray, new_rows: np.ndarray) -> dict[str, float]:
        """The columns that hold other values in these pairs of rows, each with the share of its cells that do."""
        if len(old_rows) < FEWEST_MOVED:
            return {}
        old = self.old[old_rows]
        least = MOVED * self.old.std(axis=0) + 1e-6
        moved = np.abs(self.new[new_rows] - old) > least
        moved_if_shuffled = np.abs(np.random.default_rng(0).permutation(old) - old) > least
        found = {}
        for name, positions in self.columns.items():
            cells = moved[:, positions].any(axis=1)
            if name in self._had_value:
                cells &= self._had_value[name][old_rows]  # to fill in a gap rewrites nothing
            by_chance = moved_if_shuffled[:, positions].any(axis=1).mean()
            if cells.sum() >= FEWEST_MOVED and cells.mean() > max(LEAST_MOVED, REWRITTEN * by_chance):
                found[name] = float(cells.mean())
        return found

    def are_other_rows(self, rewritten: dict[str, float]) -> bool:
        """Whether so much differs that the pairs were none, as when ids start again in each week's file."""
        return len(rewritten) > len(self.columns) / 2

    def near_copies(self, old_rows: np.ndarray, new_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Pairs of these rows that share all but a few cells, and the share of the old ones that have such a copy.

        Unrelated rows may be that alike too. So none is given unless the new rows are clearly less like each other.
        """
        nothing = (old_rows[:0], new_rows[:0], 0.0)
        if min(len(old_rows), len(new_rows)) < 2 * FEWEST_MOVED or len(self.columns) > MOST_COLUMNS:
            return nothing
        new_rows = new_rows[np.unique(array_hashes(self.new[new_rows]), return_index=True)[1]]
        random = np.random.default_rng(0)
        sought = random.permutation(old_rows)[:MOST_SOUGHT]
        controls = random.permutation(len(new_rows))[:MOST_SOUGHT]
        candidates = self._cells(self.new[new_rows])

        copies = _clear_best(_likeness(self._cells(self.old[sought]), candidates))
        among_themselves = _likeness(candidates[:, controls], candidates)
        among_themselves[np.arange(len(controls)), controls] = 0
        is_found = copies != NONE
        share = is_found.mean()
        by_chance = (_clear_best(among_themselves) != NONE).mean()
        noise = np.sqrt(share * (1 - share) / len(sought) + by_chance * (1 - by_chance) / len(controls))
        if share - by_chance < max(COMMON, CLEAR_OUT_OF_FOLD * noise):
            return nothing
        return sought[is_found], new_rows[copies[is_found]], float(share)

    @cached_property
    def _keys(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The ways of knowing a row, as its old and new hashes, the surest first."""
        hashes = (self.champion.evidence.hashes, self.challenger.evidence.hashes)
        if self.champion.model.preprocessor.sequence:  # single readings are often alike
            return [hashes]
        contents = (array_hashes(self.old), array_hashes(self.new))
        found = _look_up([hashes], self.challenger.evidence.is_labelled)
        rows = np.flatnonzero(found != NONE)
        return [contents] if self.are_other_rows(self.rewritten(rows, found[rows])) else [hashes, contents]

    @cached_property
    def _had_value(self) -> dict[str, np.ndarray]:
        return self.champion.has_values(self.champion.evidence)

    def _cells(self, features: np.ndarray) -> np.ndarray:
        """A hash of each cell, as [columns, rows]."""
        return np.stack([array_hashes(features[:, positions]) for positions in self.columns.values()])


def _look_up(keys: list[tuple[np.ndarray, np.ndarray]], is_labelled: np.ndarray) -> np.ndarray:
    """For each row, the first of the others that has one of its keys, or NONE. Labelled ones come first."""
    found = np.full(len(keys[0][0]), NONE)
    for own, others in keys:
        order = np.lexsort((~is_labelled, others))
        rows = np.flatnonzero((found == NONE) & np.isin(own, others))
        found[rows] = order[np.searchsorted(others[order], own[rows])]
    return found


def _once(keys: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[counts == 1]


def _likeness(sought: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The information in the cells that two rows share, as [sought, candidates]. A rare value says more."""
    likeness = np.zeros((sought.shape[1], candidates.shape[1]), np.float32)
    for cells, others in zip(sought, candidates, strict=True):
        same = cells[:, None] == others
        information = np.log(len(others) / same.sum(axis=1).clip(min=1), dtype=np.float32)
        likeness += same * information[:, None]
    return likeness


def _clear_best(likeness: np.ndarray) -> np.ndarray:
    """For each row, the candidate that is far more like it than any other is, or NONE."""
    if likeness.shape[1] < 2:
        return np.full(len(likeness), NONE)
    second, first = np.partition(likeness, -2, axis=1)[:, -2:].T
    return np.where(first - second >= LEAD, likeness.argmax(axis=1), NONE)
