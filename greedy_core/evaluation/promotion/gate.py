"""The gate: a challenger must hold up on the champion's evidence as well as on its own."""

from collections.abc import Callable, Iterator

from ...errors import InputError
from ...model import Model
from ...readers.raw import listed, name_key
from . import changes, rules
from .alarms import by_alarms
from .comparison import Comparison
from .entrant import Entrant
from .matching import Matching
from .rules import Ruling, held_back

GIVES_AWAY = 0.9  # a new column that explains this share of the target is taken to leak it
SUSPECT = 0.55  # and so is one that explains this share, if the challenger fails without it
TELLS_SOMETHING = 0.1  # or this share, if rows with no label lack it
FIRST_ALARMS = "its task is anomaly, and the champion has none"


def rule(champion: Entrant, challenger: Entrant, with_folds: Callable[[], Entrant | None]) -> Ruling:
    """Decide between the two. `with_folds` gives the challenger cross-validated, if its spec allows that."""
    if obstacle := _obstacle_between(champion.model, challenger.model):
        return held_back(f"the two can't be compared: {obstacle}")
    if champion.model.raises_alarms and not challenger.model.raises_alarms:
        return held_back("the champion's task is anomaly, and its own is not")
    if champion.model.predicts and not challenger.model.predicts:
        return held_back("the champion predicts, and it doesn't")
    if challenger.model.predicts and not len(challenger.scored_rows):
        return held_back("it has no score", "Give it test rows, or more labels with data.folds above 0")

    try:
        comparison = _comparison(champion, challenger)
        is_first = challenger.model.predicts and not champion.model.predicts
        checks = _rewritings(comparison) if is_first else _changes_to_data(comparison)
        if cause := next(filter(None, checks), None):
            return held_back(cause, "Check the data")
        if challenger.model.raises_alarms:
            return by_alarms(comparison) if champion.model.raises_alarms else Ruling(True, FIRST_ALARMS)
        if not challenger.model.predicts:
            unjudged = "neither predicts, the new rows agree with the old, and newer is presumed better"
            return _strictest(comparison.by_reconstructions()) or Ruling(True, unjudged)
        if cause := _leak(comparison):
            return held_back(cause, "If it isn't known when predicting, give it the type ignore in data.types")
        if is_first:
            first = Ruling(True, "it predicts clearly better than a constant guess, and the champion doesn't predict")
            return _unless_it_learned_nothing(first, challenger)
        if comparison.lacks_fair_rows and (cross_validated := with_folds()):
            comparison = _comparison(champion, cross_validated)
        ruling = _by_predictions(comparison)
        return _unless_it_learned_nothing(ruling, challenger) if comparison.must_prove_itself else ruling
    except InputError as error:
        return held_back(f"the two can't be compared: {str(error).rstrip('.')}")


def _comparison(champion: Entrant, challenger: Entrant) -> Comparison:
    return Comparison(champion, challenger, Matching(champion, challenger) if champion.kept else None)


def _obstacle_between(champion: Model, challenger: Model) -> str | None:
    def inputs(model: Model) -> object:
        """Tables may differ in their columns, and photos in their size, as long as both can read the rows."""
        if model.preprocessor.sequence:
            return "a sequence"
        if model.preprocessor.photos:
            return "photos"
        return "a table" if model.preprocessor.columns else model.preprocessor.layout.width

    if inputs(champion) != inputs(challenger):
        return "they take other inputs"
    if champion.target is None or challenger.target is None:
        return None
    if champion.target.task != challenger.target.task:
        return f"the task was {champion.target.name}, and is now {challenger.target.name}"
    old_column = champion.preprocessor.target
    new_column = challenger.preprocessor.target
    if old_column and new_column and name_key(old_column) != name_key(new_column):
        return "they predict other columns"
    return None


def _changes_to_data(comparison: Comparison) -> Iterator[str | None]:
    """What each check finds, the quickest first."""
    champion = comparison.champion
    challenger = comparison.challenger
    matching = comparison.matching
    predicts = champion.model.predicts
    yield changes.missing_column(champion, challenger)
    yield changes.rows_gone(champion, challenger)
    if predicts:
        yield changes.classes_gone(champion, challenger)
        yield changes.labels_rewritten(matching) if matching else comparison.labels_contradict_champion()
    yield from _rewritings(comparison)
    yield changes.rows_replaced(matching) if matching else changes.rows_unrecognised(champion, challenger)


def _rewritings(comparison: Comparison) -> Iterator[str | None]:
    """The checks that also suit a first fine-tuning, whose few labelled rows may come in a file of their own."""
    if comparison.matching:
        yield changes.cells_rewritten(comparison.matching)
        yield changes.numbers_changed(comparison.champion, comparison.challenger)


def _leak(comparison: Comparison) -> str | None:
    shares = changes.telling_columns(comparison.champion, comparison.challenger)
    for name, share in shares.items():
        if share > TELLS_SOMETHING and changes.filled_with_the_label(comparison.challenger, name):
            return f'the new column "{name}" gives the target away: it is filled in only where the label is'
    suspects = [name for name, share in shares.items() if share > SUSPECT]
    if not suspects:
        return None
    share = max(shares.values())
    if share < GIVES_AWAY and not comparison.leans_on_new_columns():
        return None
    return (
        f"the new column {listed(suspects, 5)} gives the target away: by itself it explains {min(share, 1):.0%} of it"
    )


def _by_predictions(comparison: Comparison) -> Ruling:
    ruling = _strictest([comparison.on_own_rows(), comparison.on_champions_rows()])
    ruling = ruling or _against_the_record(comparison)
    cause = comparison.new_labels_disagree()
    return ruling.held_back(cause, "Check the new rows, and that their labels line up with them") if cause else ruling


def _against_the_record(comparison: Comparison) -> Ruling:
    """With no row to score both on, all that is left is the figure that the champion's own run reported."""
    usual = comparison.champion.error
    scores = comparison.challenger.scores
    if usual is None:
        return Ruling(True, "it predicts clearly better than a constant guess, and the champion has no score")
    change = scores.losses - scores.task.mean_loss(usual)
    rows = "rows, where the champion's figure is from its own run"
    margin = scores.task.margin(usual)
    return rules.compared(
        scores.metric, usual, scores.error, change, margin, groups=scores.groups, rows=rows, strict=False
    )


def _strictest(rulings: list[Ruling | None]) -> Ruling | None:
    """The first ruling that holds the challenger back, or else the first of all."""
    return min(filter(None, rulings), key=lambda ruling: ruling.promoted, default=None)


def _unless_it_learned_nothing(ruling: Ruling, challenger: Entrant) -> Ruling:
    cause = rules.learned_nothing(challenger.scores, out_of_fold=bool(challenger.evidence.is_in_a_fold.any()))
    return ruling.held_back(cause, "Check that the labels line up with their rows, or label more") if cause else ruling
