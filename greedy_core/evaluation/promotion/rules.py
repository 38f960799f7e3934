"""Rulings on scores. New data is presumed better, unless a challenger is clearly and materially worse."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..scored import CLEAR, CLEAR_OUT_OF_FOLD, Scored, is_clearly_positive

FEWEST_ROWS = 10  # fewer can hardly show that anything is worse


@dataclass(frozen=True)
class Ruling:
    """Whether the challenger is promoted, and why. The figures are those that were compared, if any were."""

    promoted: bool
    reason: str
    metric: str | None = None
    champion: float | None = None
    challenger: float | None = None
    rows: int = 0

    def held_back(self, cause: str, advice: str = "") -> "Ruling":
        """The same figures, for a challenger that is held back by something else."""
        return replace(self, promoted=False, reason=held_back(cause, advice).reason)


def held_back(cause: str, advice: str = "") -> Ruling:
    return Ruling(promoted=False, reason=". ".join(filter(None, [cause, advice])))


def learned_nothing(challenger: Scored, *, out_of_fold: bool) -> str | None:
    """The cause, if the challenger doesn't clearly beat a constant guess."""
    if challenger.beats_a_constant_guess(CLEAR_OUT_OF_FOLD if out_of_fold else CLEAR):
        return None
    rows = "cross-validated rows" if out_of_fold else "test rows"
    return f"it doesn't clearly beat a constant guess on {len(challenger):,} {rows}"


def head_to_head(champion: Scored, challenger: Scored, rows: str, *, strict: bool = False) -> Ruling:
    """Compare the two on the same rows, which `rows` names. With `strict`, any loss beyond noise counts."""
    change = challenger.losses - champion.losses
    margin = champion.task.margin
    judge = partial(compared, groups=champion.groups, rows=rows, strict=strict)
    ruling = judge(champion.metric, champion.error, challenger.error, change, margin(champion.error))
    if not ruling.promoted or np.ptp(champion.balance) == 0:
        return ruling
    old = champion.balanced_error
    wider = 2 * margin(old)  # a rare class's few rows swing it
    balanced = judge(f"balanced_{champion.metric}", old, challenger.balanced_error, change * champion.balance, wider)
    return ruling if balanced.promoted else balanced


def compared(
    metric: str,
    old: float,
    new: float,
    change: np.ndarray,
    margin: float,
    *,
    groups: np.ndarray | None,
    rows: str,
    strict: bool,
) -> Ruling:
    """The ruling on two figures. `change` is each row's loss under the challenger, less that under the champion."""
    figures = f"its {metric} is {new:.4g} against the champion's {old:.4g}, on {len(change):,} {rows}"
    ruling = Ruling(
        True, f"it is not clearly worse, and newer is presumed better: {figures}", metric, old, new, len(change)
    )
    if _is_clear(-change, groups):
        return replace(ruling, reason=f"it is better beyond noise: {figures}")
    matters = strict or new > old + margin
    if matters and _is_clear(change, groups):
        return ruling.held_back(f"it is worse beyond noise: {figures}", "Check what changed in the data or the spec")
    return ruling


def _is_clear(change: np.ndarray, groups: np.ndarray | None) -> bool:
    """Whether the mean is above zero even without the largest change. An interval overrates a handful of rows."""
    without_largest = change.copy()
    without_largest[change.argmax()] = 0
    return is_clearly_positive(without_largest, groups)
