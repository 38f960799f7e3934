"""Changes to the data that hold a challenger back, whatever it scores. Each check gives its cause, or None."""

import numpy as np
import torch

from ...datasets.leaks import explained_share
from ...readers.hashes import array_hashes
from ...readers.raw import find_all, listed
from ..worth_labelling import narrowed
from .entrant import Entrant
from .matching import FEWEST_MOVED, MOVED, NONE, Matching

MOSTLY = 0.5
CORRECTIONS = 0.15  # of the labels; more than this are not a few
SHARED_LABELS = 0.25  # of the champion's; fewer may be other rows that happen to be alike
RARE_CLASS = 0.02  # of the labels; such a class may drop out of a rolling window
REPLACED = 0.25  # the share of the champion's rows that must have gone before their replacements are looked at
COMPARED_ROWS = range(20, 401)  # on each side
UNLIKE = 0.7  # the share of the new rows that a forest tells from nearly all the old
OTHER_UNITS = 5  # a factor; a count that runs on from one window to the next grows by 3 at most
RECOGNISED = 0.2  # of the labels of a champion that kept no evidence


def missing_column(champion: Entrant, challenger: Entrant) -> str | None:
    names = champion.columns_missing_from(challenger.evidence.samples[0].raw)
    return f"the data no longer has the column {listed(names, 5)}, which the champion reads" if names else None


def rows_gone(champion: Entrant, challenger: Entrant) -> str | None:
    kept = champion.kept
    counts = {}
    if not _have_the_same_layers(champion, challenger):  # a fine-tuning needs only the labelled rows
        counts["rows"] = (kept.rows if kept else len(champion.trained_on), challenger.evidence.rows)
        if champion.model.preprocessor.columns == challenger.model.preprocessor.columns:
            counts["distinct rows"] = (len(np.unique(champion.trained_on)), len(np.unique(challenger.trained_on)))
    if champion.model.predicts:
        counts["labels"] = (kept.labelled if kept else len(champion.spent.rows), challenger.evidence.labelled)
    for noun, (before, after) in counts.items():
        if after < MOSTLY * before:
            return f"most of the {noun} have gone: it trained on {after:,}, and the champion on {before:,}"
    return None


def classes_gone(champion: Entrant, challenger: Entrant) -> str | None:
    is_gone = challenger.target.places_of(champion.target) < 0
    if champion.kept and is_gone.any():
        labels = champion.kept.labels[champion.kept.is_labelled].astype(int)
        counts = np.bincount(labels, minlength=len(is_gone))
        is_gone &= counts >= max(FEWEST_MOVED, RARE_CLASS * len(labels))
    names = [champion.target.classes[place] for place in np.flatnonzero(is_gone)]
    return f"no row is labelled {listed(names, 5)} any more, and the champion predicts that" if names else None


def labels_rewritten(matching: Matching) -> str | None:
    champion = matching.champion
    old_rows, new_rows = matching.pairs
    old = champion.evidence.labels[old_rows]
    new = champion.labels_of(matching.challenger)[new_rows]
    in_both = ~np.isnan(old) & ~np.isnan(new)
    if in_both.sum() < SHARED_LABELS * champion.evidence.is_labelled.sum():
        return None
    old = old[in_both]
    new = new[in_both]

    # A class that is new may take rows from the others. Values are standardised.
    changed = (champion.target.distances(old, new) > (MOVED / 2) ** 2) & champion.target.knows(new)
    if changed.sum() >= FEWEST_MOVED and changed.mean() > CORRECTIONS:
        return f"the labels of {changed.mean():.0%} of the rows that the champion knew have been rewritten"
    for place, name in enumerate(champion.target.classes):
        of_class = changed[old == place]
        if of_class.sum() >= FEWEST_MOVED and of_class.mean() > MOSTLY:
            return f'{of_class.mean():.0%} of the rows that the champion knew as "{name}" now have another label'
    return None


def cells_rewritten(matching: Matching) -> str | None:
    if matching.champion.model.preprocessor.photos:  # resizing moves pixels too; `rows_replaced` judges photos
        return None
    for is_old, is_new in _labelled_and_not(matching):
        old_rows, new_rows = _pairs_among(matching, is_old, is_new)
        columns = matching.rewritten(old_rows, new_rows)
        if columns and not matching.are_other_rows(columns):
            share = max(columns.values())
            return (
                f"the column {listed(columns, 5)} has been rewritten in {share:.0%} of the rows that the champion knew"
            )
    return None


def numbers_changed(champion: Entrant, challenger: Entrant) -> str | None:
    """A column that is in other units, or has lost its values. This shows even where all the rows are new."""
    from scipy import stats

    new_sizes = champion.sizes(challenger.evidence)
    for name, old in champion.sizes(champion.evidence).items():
        new = new_sizes[name]
        varied = len(np.unique(old)) >= COMPARED_ROWS[0] and len(old) > MOSTLY * len(champion.evidence)
        if varied and len(np.unique(new)) <= 1:
            return f'the column "{name}" has lost its values: it is now empty, or the same in every row'
        if min(len(old), len(new)) < COMPARED_ROWS[0]:
            continue
        before, after = (np.quantile(side, [0.9, 0.99]) for side in (old, new))  # in a sparse column, one may leap
        has_grown = ((after > OTHER_UNITS * before) & (before > 0)).all()
        has_shrunk = ((before > OTHER_UNITS * after) & (after > 0)).all()
        if (has_grown or has_shrunk) and stats.mannwhitneyu(old[old > 0], new[new > 0]).pvalue < 1e-6:
            sizes = f"it ran to {before[1]:.3g}, and now to {after[1]:.3g}"
            return f'the column "{name}" seems to be in other units: {sizes}'
    return None


def rows_replaced(matching: Matching) -> str | None:
    """Photos, clips, texts and arrays have no columns to check, so a forest is asked whether new ones are like the old.

    In a table or a sequence, a date or a new person would tell them apart.
    """
    model = matching.champion.model
    layout = model.preprocessor.layout
    if model.preprocessor.columns and layout.width > sum(layout.texts):
        return None
    for is_old, is_new in _labelled_and_not(matching):
        has_gone = matching.new_of_old[is_old] == NONE
        old = matching.old[is_old]
        new = matching.new[is_new & (matching.old_of_new == NONE)]
        if min(len(old), len(new)) < COMPARED_ROWS[0]:
            continue
        is_flooded = not model.predicts and len(new) > len(old)  # no score would show the harm
        if (is_flooded or has_gone.mean() > REPLACED) and (share := _unlike(matching.champion, old, new)) > UNLIKE:
            return (
                f"rows that the champion knew have been replaced or outnumbered by others, and {share:.0%} of those "
                "are unlike them"
            )
    return None


def rows_unrecognised(champion: Entrant, challenger: Entrant) -> str | None:
    """For a champion that kept no evidence, of whose rows only hashes are left."""
    evidence = challenger.evidence
    known, found = champion.trained_on, evidence.hashes
    if champion.spent.features is not None:  # an id stays when its row is rewritten
        known, found = champion.spent.features, array_hashes(champion.features(evidence))
    most = min(len(np.unique(known)), len(evidence.samples[0]) * len(known) / evidence.rows)
    if len(np.intersect1d(known, found)) >= RECOGNISED * most:
        return None
    return "the champion's rows have gone or been rewritten, and the store no longer has them to tell which"


def telling_columns(champion: Entrant, challenger: Entrant) -> dict[str, float]:
    """The columns that are new, each with the share of the target that it explains by itself."""
    coding = challenger.model.preprocessor.coding
    if coding.kind != "table":
        return {}
    known = find_all(champion.model.preprocessor.columns, challenger.model.preprocessor.columns)
    placed = zip(coding.columns, coding.positions, strict=True)
    new = {column.name: positions for column, positions in placed if column.name not in known}
    if not new:
        return {}
    rows = np.random.default_rng(0).permutation(np.flatnonzero(challenger.evidence.is_labelled))
    features = challenger.features(challenger.evidence)[rows]
    labels = challenger.evidence.labels[rows]
    task = challenger.target
    shares = {name: explained_share(features[:, positions], labels, task) for name, positions in new.items()}
    # A class may be spread over several columns, as a flag in each.
    together = explained_share(features[:, np.concatenate(list(new.values()))], labels, task)
    return dict.fromkeys(new, together) if together > max(shares.values()) + 0.1 else shares


def filled_with_the_label(challenger: Entrant, name: str) -> bool:
    """Whether most rows that have a label have a value in this column, and most others don't."""
    is_labelled = challenger.evidence.is_labelled
    if (~is_labelled).sum() < COMPARED_ROWS[0]:
        return False
    has_value = challenger.has_values(challenger.evidence)[name]
    return bool(has_value[is_labelled].mean() - has_value[~is_labelled].mean() > MOSTLY)


def _have_the_same_layers(champion: Entrant, challenger: Entrant) -> bool:
    def weights(entrant: Entrant) -> list[torch.Tensor]:
        return [tensor for layer in entrant.model.stack.layers for _, tensor in sorted(layer.tensors.items())]

    old = weights(champion)
    new = weights(challenger)
    is_trained = any(layer.settings.epochs for layer in champion.model.stack.layers)
    return is_trained and len(old) == len(new) and all(map(torch.equal, old, new))


def _labelled_and_not(matching: Matching) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of old and new rows. The few labelled ones are checked apart, since they are easily lost among the rest."""
    old = matching.champion.evidence.is_labelled
    new = matching.challenger.evidence.is_labelled
    return [(old, new), (~old, ~new)]


def _pairs_among(matching: Matching, is_old: np.ndarray, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fair sample of those old rows that are still there, and the new rows that they have become."""
    same = np.flatnonzero(is_old & (matching.new_of_old != NONE))
    lost = np.flatnonzero(is_old & (matching.new_of_old == NONE))
    unknown = np.flatnonzero(is_new & (matching.old_of_new == NONE))
    old_copies, new_copies, share = matching.near_copies(lost, unknown)
    if share:  # only some near copies were looked for, so the other rows are thinned as much
        thinning = len(old_copies) / (share * len(lost))
        same = np.random.default_rng(0).permutation(same)[: round(thinning * len(same))]
    return np.concatenate([same, old_copies]), np.concatenate([matching.new_of_old[same], new_copies])


@torch.no_grad()
def _unlike(champion: Entrant, old: np.ndarray, new: np.ndarray) -> float:
    """The share of the new rows that a forest, out of bag, takes for newer than 99% of the old, by their codes."""
    from sklearn.ensemble import RandomForestClassifier

    random = np.random.default_rng(0)
    sides = [torch.from_numpy(random.permutation(side)[: COMPARED_ROWS[-1]]) for side in (old, new)]
    codes = narrowed(champion.model.network.encode(torch.cat(sides)).float()).numpy()
    is_new = np.arange(len(codes)) >= len(sides[0])
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(codes, is_new)
    votes = forest.oob_decision_function_[:, 1]
    return float((votes[is_new] > np.quantile(votes[~is_new], 0.99)).mean())
