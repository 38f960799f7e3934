"""The champion and the challenger, scored side by side on each one's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...readers.raw import Raw, find_all, take
from ...task import numbered
from ...task.classification import auc
from ..scored import CLEAR_OUT_OF_FOLD, Scored, is_clearly_larger, is_clearly_positive
from . import rules
from .entrant import MOST_SCORED, Entrant, thinned
from .matching import NONE, Matching
from .rules import FEWEST_ROWS, Ruling

DOUBTFUL = 0.3  # the share of its own scored rows that a model counts as unsure of
REAL = 0.7  # the AUC with which a new class must be told from the rest
RECONSTRUCTION_MARGIN = 0.3  # as a share of the error; models of equally good data differ by about so much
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
        return _side_by_side(self.challenger, self.champion, self._old_of_new)

    @cached_property
    def champions(self) -> SideBySide:
        """On the champion's scored rows, by the labels that they had then."""
        assert self.matching is not None
        return _side_by_side(self.champion, self.challenger, self.matching.new_of_old, self._real_classes)

    @property
    def lacks_fair_rows(self) -> bool:
        """Whether the challenger learned from the labels that could judge it, so that only its folds can."""
        return self.matching is not None and len(self.champions) < len(self.champion.scored_rows) / 2

    @property
    def must_prove_itself(self) -> bool:
        """Whether the challenger has to beat a constant guess on its own rows.

        Where the signal is weak, an honest one often can't. So it needn't if it does on the champion's rows, or if the
        champion's own score didn't.
        """
        if self.matching is None or not len(self.champion.scored_rows):
            return True
        if self._has_champions_rows and self.champions.other.beats_a_constant_guess():
            return False
        return self.champion.scores.beats_a_constant_guess(CLEAR_OUT_OF_FOLD)

    def on_own_rows(self) -> Ruling | None:
        if len(self.own) < FEWEST_ROWS:
            return None
        ruling = rules.head_to_head(self.own.other, self.own.owner, OWN_ROWS, strict=self._is_same_data)
        is_an_artefact = not ruling.promoted and ruling.metric == self.own.owner.metric and self._holds_up_elsewhere
        return None if is_an_artefact else ruling

    def on_champions_rows(self) -> Ruling | None:
        if not self._has_champions_rows:
            return None
        both = self.champions
        return rules.head_to_head(both.owner, both.other, CHAMPIONS_ROWS, strict=self._is_same_data)

    def new_labels_disagree(self) -> str | None:
        """The cause, if the champion errs far more on the new labels than it expects to, and that seems no drift.

        Rows that were labelled because it was in doubt are hard too, so only those that it is sure of can surprise.
        """
        evidence = self.challenger.evidence
        is_new = evidence.is_labelled & ~_was_labelled(self.challenger, self.champion, self._old_of_new)
        found = self._champion_on(np.flatnonzero(is_new))
        usual = self.champion.scores if self.matching else self.own.owner.subset(~self.own.is_new)
        if len(usual) < FEWEST_ROWS:
            return None
        sure = np.quantile(usual.confidence, DOUBTFUL)
        now, before = (scored.surprises[scored.confidence >= sure] for scored in (found, usual))
        if len(now) < FEWEST_ROWS or not is_clearly_larger(now, before):
            return None
        if found.error <= usual.error + self.champion.target.margin(usual.error):
            return None
        cause = (
            f"on the {len(found):,} labels that are new since the champion, its {found.metric} is {found.error:.4g} "
            f"where {usual.error:.4g} is usual"
        )
        learned = self.own.owner.subset(self.own.is_new)
        is_learned = len(learned) >= FEWEST_ROWS and learned.beats_a_constant_guess()
        if len(np.unique(found.truth)) > 1 and not (found.beats_a_constant_guess() or is_learned):
            return f"{cause}, and neither model clearly beats a constant guess"
        return None if self._holds_up_elsewhere else f"{cause}, and the new version does worse than it did"

    def labels_contradict_champion(self) -> str | None:
        """With no evidence to go by: the cause, if the champion errs far more on today's labels than it used to."""
        usual = self.champion.error
        found = self._champion_on(np.flatnonzero(self.challenger.evidence.is_labelled))
        if usual is None or len(found) < FEWEST_ROWS:
            return None
        tolerated = usual + 2 * self.champion.target.margin(usual)
        if not is_clearly_positive(found.losses - found.task.mean_loss(tolerated), found.groups):
            return None
        return f"the champion's {found.metric} on today's labels is {found.error:.4g}, where {usual:.4g} is usual"

    def leans_on_new_columns(self) -> bool:
        """Whether the challenger is worse than the champion on the old rows, which have gaps in the new columns.

        Both may have trained on those rows, so the margin comes from the champion's honest score.
        """
        champion = self.champion
        if self.matching is None or champion.error is None:
            return True
        rows = thinned(np.flatnonzero(champion.evidence.is_labelled))
        outputs = champion.target.aligned(self.challenger.outputs(champion.evidence, rows), self.challenger.target)
        without = champion.beside_labels(outputs, rows)
        before = champion.beside_labels(champion.outputs(champion.evidence, rows), rows)
        return without.error > before.error + self.champion.target.margin(champion.error)

    def by_reconstructions(self) -> list[Ruling | None]:
        """For models that don't predict: on the challenger's test rows that are new to both, and on the champion's."""
        models = (self.champion.model, self.challenger.model)
        if not all(model.stack.reconstructs and not model.preprocessor.sequence for model in models):
            return []
        if models[0].preprocessor.layout.image != models[1].preprocessor.layout.image:
            return []
        own = self.challenger.evidence
        is_fresh = ~np.isin(own.hashes, self.champion.trained_on)
        if self.matching:
            is_fresh &= ~_holds_for_match(~self.champion.evidence.is_test, self.matching.old_of_new)
        fresh = take(own.samples[-1].raw, np.flatnonzero(is_fresh[own.is_test]))
        rulings = [self._reconstructed(fresh, "test rows that neither trained on")]
        if self.matching:
            rulings.append(self._reconstructed(self.champion.evidence.samples[-1].raw, "of the champion's rows"))
        return rulings

    def _reconstructed(self, raw: Raw, rows: str) -> Ruling | None:
        """Each scales its input in its own way, so errors are in the champion's scale, on the columns of both."""
        if raw.shape[0] < FEWEST_ROWS:
            return None
        raw = raw[:MOST_SCORED]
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
        margin = RECONSTRUCTION_MARGIN * figures[0]
        return rules.compared(
            "reconstruction_error", *figures, new - old, margin, groups=None, rows=rows, strict=self._is_same_data
        )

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
        is_new = self.champion.target.places_of(self.challenger.target) < 0
        is_real = ~is_new
        for place in np.flatnonzero(is_new):
            chances = scores.outputs[:, place]
            is_of_class = scores.truth == place
            one_against_rest = Scored(numbered(2), np.column_stack([1 - chances, chances]), is_of_class.astype(int))
            is_real[place] = one_against_rest.beats_a_constant_guess() and auc(chances, is_of_class) > REAL
        return is_real

    @property
    def _holds_up_elsewhere(self) -> bool:
        """Whether the challenger is as good on the champion's rows, or else as good as the champion's own score.

        Its own rows favour the champion, which may know them by a near copy or by their group, and lacks no fold.
        """
        old, new = self.champion.error, self.challenger.scores.error
        if self._has_champions_rows:
            old, new = self.champions.owner.error, self.champions.other.error
        if old is None:
            return False
        return new <= old + (0 if self._is_same_data else self.champion.target.margin(old))

    @property
    def _has_champions_rows(self) -> bool:
        return self.matching is not None and len(self.champions) >= FEWEST_ROWS

    @property
    def _old_of_new(self) -> np.ndarray | None:
        return self.matching.old_of_new if self.matching else None

    def _champion_on(self, rows: np.ndarray) -> Scored:
        """On these labelled rows of the challenger's, less those of a class that is new, which are no surprise."""
        rows = thinned(rows[self.champion.target.knows(self.champion.labels_of(self.challenger)[rows])])
        outputs = self.champion.outputs(self.challenger.evidence, rows)
        return self.challenger.beside_labels(self.challenger.target.aligned(outputs, self.champion.target), rows)


def _side_by_side(
    owner: Entrant, other: Entrant, matches: np.ndarray | None, left_out: np.ndarray | None = None
) -> SideBySide:
    """`matches` leads from the owner's rows to the other's. The other's classes in `left_out` get no chance."""
    rows = owner.scored_rows
    was_labelled = _was_labelled(owner, other, matches)[rows]
    was_scored = np.zeros(len(rows), bool)
    outputs = np.zeros((len(rows), other.target.outputs))
    if matches is not None:
        was_scored = _holds_for_match(other.evidence.is_scored, matches[rows])
        outputs[was_scored] = other.honest_outputs(matches[rows][was_scored])
    outputs[~was_labelled] = other.outputs(owner.evidence, rows[~was_labelled])

    is_fair = was_scored | ~was_labelled
    others = owner.beside_labels(owner.target.aligned(outputs, other.target, left_out), rows)
    return SideBySide(owner.scores.subset(is_fair), others.subset(is_fair), ~was_labelled[is_fair])


def _was_labelled(owner: Entrant, other: Entrant, matches: np.ndarray | None) -> np.ndarray:
    """A mask of the owner's rows for which the other had a label."""
    by_hash = other.learned_from(owner.evidence)
    return by_hash if matches is None else by_hash | _holds_for_match(other.evidence.is_labelled, matches)


def _holds_for_match(mask: np.ndarray, matches: np.ndarray) -> np.ndarray:
    return (matches != NONE) & mask[matches]


def _with_columns(raw: pd.DataFrame, rebuilt: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The raw rows, with those columns as they were rebuilt. The others stay as they are, and so add no error."""
    in_raw = find_all(raw.columns, names)
    mixed = raw.reset_index(drop=True)
    for name, column in find_all(rebuilt.columns, names).items():
        mixed[in_raw[name]] = rebuilt[column]
    return mixed
