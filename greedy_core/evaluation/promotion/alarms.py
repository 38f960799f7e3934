"""The gate for models that raise alarms. Neither learned from a row that is labelled bad, so those are fair."""

import numpy as np
import pandas as pd

from ...readers.notes import Notes
from ...readers.raw import take
from ..scored import is_clearly_positive
from . import rules
from .comparison import Comparison
from .entrant import Entrant
from .evidence import Evidence
from .matching import NONE
from .rules import FEWEST_ROWS, Ruling, held_back

FORGOTTEN = 0.1  # the share of the champion's normal rows on which a challenger may raise the alarm
SURPRISING = 0.2  # and that of the new rows on which the champion may
FEWER_CAUGHT = 0.2  # of the planted faults
MARGINS = {"missed share": 0.1, "share of normal rows that outscore a bad one": 0.03}
FEWEST_BAD_ROWS = 3
MOST_ROWS = 5000
MOST_CELLS = 10_000_000  # of the rows that are scored for one check


def by_alarms(comparison: Comparison) -> Ruling:
    champion = comparison.champion
    challenger = comparison.challenger
    if cause := _normal_forgotten(champion, challenger) or _faults_learned(comparison):
        return held_back(cause, "Check whether the new rows are really normal")
    ruling = _on_bad_rows(champion, challenger)
    if ruling is None and (cause := _catches_less(champion, challenger)):
        return held_back(cause, "Check what changed in the data or the spec")
    return ruling or Ruling(True, "the two agree on what is normal, and newer is presumed better")


def _normal_forgotten(champion: Entrant, challenger: Entrant) -> str | None:
    if champion.kept is None:
        return None
    rows = _few(np.flatnonzero(champion.kept.labels != 1), champion)
    old, new = (_scores(entrant, champion.kept, rows)["alarm"].to_numpy() for entrant in (champion, challenger))
    if _is_clearly_over(new[~old], FORGOTTEN, champion.kept.groups[rows][~old]):
        return f"it raises the alarm on {new[~old].mean():.0%} of the rows that the champion knew as normal"
    return None


def _faults_learned(comparison: Comparison) -> str | None:
    """A week in which the machine was broken would otherwise become normal. Labels that say "normal" are believed."""
    evidence = comparison.challenger.evidence
    is_new = ~np.isin(evidence.hashes, comparison.champion.trained_on)
    if comparison.matching:
        is_new &= comparison.matching.old_of_new == NONE
    rows = _few(np.flatnonzero(is_new & ~evidence.is_labelled & ~evidence.is_test), comparison.challenger)
    alarms = _scores(comparison.champion, evidence, rows)["alarm"].to_numpy()
    if _is_clearly_over(alarms, SURPRISING, evidence.groups[rows]):
        return f"the champion raises the alarm on {alarms.mean():.0%} of the new rows, which it has learned as normal"
    return None


def _on_bad_rows(champion: Entrant, challenger: Entrant) -> Ruling | None:
    """A bad row's p-value is the share of normal rows that outscore it, so their mean is 1 − AUC."""
    sides = [(challenger.evidence, np.flatnonzero(challenger.evidence.labels == 1))]
    if champion.kept:
        is_gone = ~np.isin(champion.kept.hashes, challenger.evidence.hashes)
        sides.append((champion.kept, np.flatnonzero((champion.kept.labels == 1) & is_gone)))
    sides = [(evidence, _few(rows, challenger)) for evidence, rows in sides]
    groups = np.concatenate([evidence.groups[rows] for evidence, rows in sides])
    if len(groups) < FEWEST_BAD_ROWS:
        return None
    old, new = (pd.concat([_scores(entrant, *side) for side in sides]) for entrant in (champion, challenger))
    losses = [(1.0 - table["alarm"].to_numpy(), table["p_value"].to_numpy()) for table in (old, new)]
    rulings = [
        rules.compared(
            metric, before.mean(), after.mean(), after - before, margin, groups=groups, rows="bad rows", strict=False
        )
        for (metric, margin), before, after in zip(MARGINS.items(), *losses, strict=True)
    ]
    return min(rulings, key=lambda ruling: ruling.promoted)


def _catches_less(champion: Entrant, challenger: Entrant) -> str | None:
    assert champion.model.detector is not None and challenger.model.detector is not None
    old, new = champion.model.detector.caught, challenger.model.detector.caught
    before, after = (np.mean([caught[fault] for fault in old.keys() & new.keys()] or [0]) for caught in (old, new))
    if after < before - FEWER_CAUGHT:
        return f"it catches {after:.0%} of the faults that its run planted, and the champion caught {before:.0%}"
    return None


def _few(rows: np.ndarray, entrant: Entrant) -> np.ndarray:
    most = max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // entrant.model.preprocessor.coding.layout.width))
    return rows[:: -(-len(rows) // most) or 1]


def _scores(entrant: Entrant, evidence: Evidence, rows: np.ndarray) -> pd.DataFrame:
    """For these rows of anyone's evidence, which are in order."""
    model = entrant.model
    parts = [pd.DataFrame({"p_value": np.empty(0), "alarm": np.empty(0, bool)})]
    for sample, wanted in evidence.by_sample(rows):
        raw = entrant.readable(sample.raw)
        if model.preprocessor.sequence:  # a reading needs its neighbours
            parts.append(model.score(raw, notes=Notes()).iloc[wanted])
        else:
            parts.append(model.score(take(raw, wanted), notes=Notes()))
    return pd.concat([part[["p_value", "alarm"]] for part in parts])


def _is_clearly_over(alarms: np.ndarray, share: float, groups: np.ndarray) -> bool:
    return len(alarms) >= FEWEST_ROWS and is_clearly_positive(alarms - share, groups)
