"""The champion and the challenger, scored side by side on each one's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...readers.raw import Raw, find_all, take
from ..scored import Scored, is_clearly_positive
from . import rules
from .entrant import MOST_SCORED, Entrant
from .matching import NONE, Matching
from .rules import FEWEST_ROWS, Ruling

OWN_ROWS = "of its own scored rows"
CHAMPIONS_ROWS = "of the champion's scored rows"


@dataclass(frozen=True)
class SideBySide:
    """Both models' predictions for some of the scored rows of one. Neither prediction learned from the row's label."""

    owner: Scored
    other: Scored
    is_new: np.ndarray  # to the other, which had no label for the row

    def __len__(self) -> int:
        return len(self.is_new)


@dataclass(frozen=True)
class Comparison:
    """`matching` is None for a champion that kept no evidence."""

    champion: Entrant
    challenger: Entrant
    matching: Matching | None

    @cached_property
    def own(self) -> SideBySide:
        """On the challenger's scored rows, by its labels."""
        return _side_by_side(self.challenger, self.champion, self.matching.old_of_new if self.matching else None)

    @cached_property
    def champions(self) -> SideBySide:
        """On the champion's scored rows, by the labels that they had then."""
        assert self.matching is not None
        return _side_by_side(self.champion, self.challenger, self.matching.new_of_old, self._real_classes)

    @property
    def lacks_fair_rows(self) -> bool:
        """Whether the challenger learned from the labels that could judge it, so that only its folds can."""
        return self.matching is not None and len(self.champions) < len(self.champion.scored_rows) / 2

    def on_own_rows(self) -> Ruling | None:
        if len(self.own) < FEWEST_ROWS:
            return None
        ruling = rules.head_to_head(self.own.other, self.own.owner, OWN_ROWS, strict=self._is_same_data)
        # The champion may know these rows better than it seems to, by a near copy or by others of their group.
        is_usual = self.champion.error is not None and self.challenger.scores.error <= self.champion.error
        if not ruling.promoted and ruling.metric == self.own.owner.metric and is_usual:
            return None
        return ruling

    def on_champions_rows(self) -> Ruling | None:
        if self.matching is None or len(self.champions) < FEWEST_ROWS:
            return None
        both = self.champions
        return rules.head_to_head(both.owner, both.other, CHAMPIONS_ROWS, strict=self._is_same_data)

    def doubtful_new_labels(self) -> str | None:
        own = self.own
        is_new = own.is_new & self._champion_knows_class(own.owner)  # a new class is no surprise
        older = self.champion.scores if self.matching else own.owner.subset(~own.is_new)
        return rules.doubtful_labels(own.other.subset(is_new), own.owner.subset(is_new), older)

    def labels_contradict_champion(self) -> str | None:
        """With no evidence to go by: the cause, if the champion errs far more on today's labels than it used to."""
        usual = self.champion.error
        found = self._champion_on(np.flatnonzero(self.challenger.evidence.is_labelled))
        found = found.subset(self._champion_knows_class(found))
        if usual is None or len(found) < FEWEST_ROWS:
            return None
        tolerated = usual + 2 * rules.margin(found.metric, usual)
        if not is_clearly_positive(found.losses - (tolerated if found.has_classes else tolerated**2), found.groups):
            return None
        return f"the champion's {found.metric} on today's labels is {found.error:.4g}, where {usual:.4g} is usual"

    def leans_on_new_columns(self) -> bool:
        """Whether the challenger is worse than the champion on rows that have gaps in the columns that are new."""
        if self.matching is None or len(self.champion.scored_rows) < FEWEST_ROWS:
            return True
        champion = self.champion
        outputs = self.challenger.outputs(champion.evidence, champion.scored_rows)
        outputs = champion.in_own_order(outputs, self.challenger, self._real_classes)
        return not rules.head_to_head(
            champion.scores, champion.beside_labels(outputs, champion.scored_rows), ""
        ).promoted

    def by_reconstructions(self) -> list[Ruling]:
        """For models that don't predict: on the challenger's test rows that are new to both, and on the champion's."""
        models = (self.champion.model, self.challenger.model)
        if not all(model.stack.reconstructs and not model.preprocessor.sequence for model in models):
            return []
        own = self.challenger.evidence
        is_fresh = own.is_test & ~np.isin(own.hashes, self.champion.trained_on)
        if self.matching:
            is_fresh &= ~_holds_for_match(~self.champion.evidence.is_test, self.matching.old_of_new)
        rows = {"test rows that neither trained on": take(own.samples[-1].raw, np.flatnonzero(is_fresh[own.is_test]))}
        if self.matching:
            rows["of the champion's rows"] = self.champion.evidence.samples[-1].raw
        return [
            self._reconstructed(raw[:MOST_SCORED], name) for name, raw in rows.items() if raw.shape[0] >= FEWEST_ROWS
        ]

    def _reconstructed(self, raw: Raw, rows: str) -> Ruling:
        """Each scales its input in its own way, so errors are in the champion's scale, on the columns of both."""
        preprocessor = self.champion.model.preprocessor
        features = preprocessor.transform(raw)
        errors = []
        for entrant in (self.champion, self.challenger):
            rebuilt = entrant.rebuilt(raw)
            if preprocessor.columns:
                rebuilt = _with_columns(raw, rebuilt, self._shared_columns)
            errors.append(np.square(preprocessor.transform(rebuilt) - features).sum(axis=1, dtype=np.float64))
        old, new = errors
        figures = (float(old.mean()), float(new.mean()))
        return rules.compared("reconstruction_error", *figures, new - old, None, rows, strict=self._is_same_data)

    @property
    def _shared_columns(self) -> list[str]:
        """Those that both read, but for dates: no model can rebuild one from outside its own time."""
        coding = self.champion.model.preprocessor.coding
        assert coding.kind == "table"
        names = [column.name for column in coding.columns if column.type != "date"]
        return list(find_all(self.challenger.model.preprocessor.columns, names))

    @property
    def _is_same_data(self) -> bool:
        """With no new data, there is nothing to presume better."""
        return self.matching is not None and self.matching.is_same_data

    @cached_property
    def _real_classes(self) -> np.ndarray:
        """A mask of the challenger's classes that it can tell from the rest. Others, such as "unknown", are noise."""
        scores = self.challenger.scores
        is_new = self.champion.places_of(self.challenger) < 0 if scores.has_classes else np.zeros(0, bool)
        is_real = ~is_new
        for place in np.flatnonzero(is_new):
            chances = scores.outputs[:, place]
            one_against_rest = Scored(np.column_stack([1 - chances, chances]), (scores.truth == place).astype(int))
            is_real[place] = one_against_rest.beats_a_constant_guess()
        return is_real

    def _champion_knows_class(self, scored: Scored) -> np.ndarray:
        if not scored.has_classes:
            return np.ones(len(scored), bool)
        return self.champion.places_of(self.challenger)[scored.truth] >= 0

    def _champion_on(self, rows: np.ndarray) -> Scored:
        rows = rows[:: max(1, -(-len(rows) // MOST_SCORED))]
        outputs = self.champion.outputs(self.challenger.evidence, rows)
        return self.challenger.beside_labels(self.challenger.in_own_order(outputs, self.champion), rows)


def _side_by_side(
    owner: Entrant, other: Entrant, matches: np.ndarray | None, left_out: np.ndarray | None = None
) -> SideBySide:
    """`matches` leads from the owner's rows to the other's. The other's classes in `left_out` get no chance."""
    rows = owner.scored_rows
    was_labelled = other.learned_from(owner.evidence)[rows]
    was_scored = np.zeros(len(rows), bool)
    outputs = np.zeros((len(rows), len(other.target.classes) or 1))
    if matches is not None:
        matches = matches[rows]
        was_labelled |= _holds_for_match(other.evidence.is_labelled, matches)
        was_scored = _holds_for_match(other.evidence.is_scored, matches)
        outputs[was_scored] = other.honest_outputs(matches[was_scored])
    outputs[~was_labelled] = other.outputs(owner.evidence, rows[~was_labelled])

    is_fair = was_scored | ~was_labelled
    others = owner.beside_labels(owner.in_own_order(outputs, other, left_out), rows)
    return SideBySide(owner.scores.subset(is_fair), others.subset(is_fair), ~was_labelled[is_fair])


def _holds_for_match(mask: np.ndarray, matches: np.ndarray) -> np.ndarray:
    return (matches != NONE) & mask[matches]


def _with_columns(raw: pd.DataFrame, rebuilt: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The raw rows, with those columns as they were rebuilt. The others stay as they are, and so add no error."""
    in_raw = find_all(raw.columns, names)
    mixed = raw.reset_index(drop=True)
    for name, column in find_all(rebuilt.columns, names).items():
        mixed[in_raw[name]] = rebuilt[column]
    return mixed
